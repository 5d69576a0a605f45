// Package usage keeps the record of quota usage in the database, and keeps the
// counters true to it. No request waits for either.
//
// Requests tell a Recorder what they charge, as [Step]s. Two loops do the rest, and
// neither waits for the other's store: one saves finished use and reads the record
// back (save.go), and one sends the counters statements of what they should hold
// (reconcile.go). docs/architecture.md explains why that repairs every fault.
package usage

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/balance"
	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/observe"
)

const (
	// tick is how often usage is saved, and due statements are looked for.
	tick          = time.Second
	pruneInterval = time.Hour
	// maxUnsaved bounds the tallies that wait for the database.
	maxUnsaved = 500_000
	// maxRecordedName is the longest subject or account that the database holds.
	maxRecordedName = feed.MaxCustomerName
)

// Counter is what a Recorder needs of the limiter's counter.
type Counter interface {
	// Reconcile sets the answers of the statements that arrive, and reports
	// whether the counter is down, in whole or in part.
	Reconcile(statements []count.Statement) (down bool)
	// Reset sets Done for the resets that arrive.
	Reset(resets []count.Reset)
	// ReconcileLocal and ResetLocal reach only this process's memory, and never wait.
	ReconcileLocal(statements []count.Statement)
	ResetLocal(resets []count.Reset)
}

// A Recorder keeps one limiter's part of the record. It is safe for concurrent use.
type Recorder struct {
	host      count.Host
	observers *observe.Observers
	database  feed.Feed
	counter   Counter
	balances  *balance.Table

	quotas quotaTable
	epochs epochs
	// generation is the newest reset of usage that this instance knows of.
	generation atomic.Int64
	// released is set once the limiter has given up its running estimates.
	released atomic.Bool

	// dropped counts the units that will never be recorded.
	dropped              atomic.Int64
	backlogLogged        atomic.Bool
	logLongName, logLate sync.Once

	saver      saver
	reconciler reconciler
}

// New returns a Recorder that has nothing to save yet.
func New(database feed.Feed, counter Counter, balances *balance.Table, host count.Host, observers *observe.Observers) *Recorder {
	r := &Recorder{database: database, counter: counter, balances: balances, host: host, observers: observers}
	r.epochs.init()
	r.saver.busy, r.saver.writer = newLock(), feed.NewWriter()
	r.reconciler.busy, r.reconciler.wake = newLock(), make(chan struct{}, 1)
	return r
}

// Backlog returns how many tallies wait for the database, and how many units
// will never be recorded.
func (r *Recorder) Backlog() (unsaved, dropped int64) {
	return r.quotas.unsaved.Load(), r.dropped.Load()
}

func (r *Recorder) steadyNow() int64 { return r.host.Clock.Now().Steady }

// Preload puts the running periods in memory. A remote counter has them already,
// or gets each back after its owner's next request. It is called after the first
// [Recorder.Apply], and before the loops start.
func (r *Recorder) Preload(ctx context.Context) error {
	c, ids := &r.reconciler, feed.RuleIDs{}
	c.preloaded, c.preloadedAt = map[count.Owner][]count.Statement{}, r.steadyNow()
	for _, reset := range c.newResets {
		c.preloaded[reset.Owner] = nil
	}
	return r.database.Running(ctx, r.host.Clock.Now().Wall, func(totals []feed.Total) {
		statements := make([]count.Statement, len(totals))
		for i, total := range totals {
			statements[i] = count.Statement{
				RuleID: count.RestartedID(ids.Of(total.Quota), total.RestartedAt), Owner: feed.OwnerOf(total.Quota.Customer),
				End: total.Period.End, Generation: r.generation.Load(),
				HasReading: true, Reading: count.Reading{HasRow: true, Start: total.Period.Start, Used: total.Period.Used},
			}
			if earlier, wasReset := c.preloaded[statements[i].Owner]; wasReset {
				c.preloaded[statements[i].Owner] = append(earlier, statements[i])
			}
		}
		r.counter.ReconcileLocal(statements)
	})
}

// KeepPruning deletes old usage each hour, until the context ends. It starts after
// a minute, so that instances which live less than an hour do it too.
func (r *Recorder) KeepPruning(ctx context.Context) {
	for pause := time.Minute; clock.Sleep(ctx, r.host.Clock, pause); pause = pruneInterval {
		r.balances.Sweep(r.host.Clock.Now().Wall)
		bounded, cancel := context.WithTimeout(ctx, pruneInterval)
		err := r.observers.Call("database", "prune", func() error { return r.database.Prune(bounded, r.host.Clock.Now().Wall) })
		cancel()
		if err != nil && ctx.Err() == nil {
			r.host.Log.Warn("ratelimit: cannot delete old usage; the next try is in an hour", "error", err)
		}
	}
}

// A lock is a mutex that a caller can give up waiting for.
type lock chan struct{}

func newLock() lock { return make(lock, 1) }

func (l lock) acquire(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l lock) release() { <-l }

// signal wakes whoever waits on a channel with room for one, now or next.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
