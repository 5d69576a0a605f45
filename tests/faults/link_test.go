package faults

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
)

var errLost = errors.New("lost on the way")

// timeout is how long a call that gets no answer takes to fail.
const timeout = 250 * time.Millisecond

// weather is what a link does to calls. The shares of the three faults add up to 1 at most.
type weather struct {
	// latency is the most that a call takes each way, and least the least.
	least, latency time.Duration
	// A late call fails, and takes effect up to 3 s afterwards.
	lostCalls, lostReplies, lateCalls float64
	// lostPolls makes every poll of the database fail, whatever becomes of other calls.
	lostPolls bool
}

var cut = weather{lostCalls: 1}

// A link is the network between one limiter and one store.
type link struct {
	mu      sync.Mutex
	weather weather
	random  *rand.Rand
	// late counts the calls that have yet to arrive.
	late sync.WaitGroup
}

func (l *link) set(w weather) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.weather = w
}

// carry makes a call, which must work on copies, and reports whether its answer came back.
func (l *link) carry(call func() error) error {
	l.mu.Lock()
	w, roll, lateness := l.weather, l.random.Float64(), time.Duration(l.random.Int64N(int64(3*time.Second)))
	there := w.least + time.Duration(l.random.Int64N(int64(max(w.latency-w.least, 0))+1))
	back := w.least + time.Duration(l.random.Int64N(int64(max(w.latency-w.least, 0))+1))
	l.mu.Unlock()
	switch {
	case roll < w.lostCalls:
	case roll < w.lostCalls+w.lostReplies:
		_ = call() // nobody hears how it went
	case roll < w.lostCalls+w.lostReplies+w.lateCalls:
		l.late.Go(func() {
			time.Sleep(timeout + lateness)
			_ = call() // nobody hears how it went
		})
	default:
		time.Sleep(there)
		err := call()
		time.Sleep(back)
		return err
	}
	time.Sleep(timeout)
	return errLost
}

// A farCounter is a backend behind a link.
type farCounter struct {
	count.Backend
	link *link
}

func (c farCounter) Probe() error { return c.link.carry(c.Backend.Probe) }

func (c farCounter) Take(op *count.Op) error { return c.carryOp(op, c.Backend.Take) }

func (c farCounter) Adjust(op *count.Op) error { return c.carryOp(op, c.Backend.Adjust) }

func (c farCounter) carryOp(op *count.Op, call func(*count.Op) error) error {
	sent := *op
	sent.Charges = slices.Clone(op.Charges)
	err := c.link.carry(func() error { return call(&sent) })
	if err == nil {
		copy(op.Charges, sent.Charges)
		op.Allowed, op.Time = sent.Allowed, sent.Time
	}
	return err
}

func (c farCounter) Reconcile(statements []count.Statement) error {
	return carryAll(c.link, statements, c.Backend.Reconcile)
}

func (c farCounter) Reset(resets []count.Reset) error {
	return carryAll(c.link, resets, c.Backend.Reset)
}

func carryAll[T count.Statement | count.Reset](l *link, items []T, call func([]T) error) error {
	sent := slices.Clone(items)
	err := l.carry(func() error { return call(sent) })
	if err == nil {
		copy(items, sent)
	}
	return err
}

// A farDatabase is a feed behind a link. Its calls are never late: a transaction
// whose client has gone does not commit.
type farDatabase struct {
	feed.Feed
	link *link
}

func (d farDatabase) Record(ctx context.Context, batch feed.Batch) (totals feed.Totals, err error) {
	err = d.link.carry(func() (err error) {
		totals, err = d.Feed.Record(ctx, batch)
		return err
	})
	return totals, err
}

func (d farDatabase) Watch() feed.Watcher { return farWatcher{d.Feed.Watch(), d.link} }

type farWatcher struct {
	feed.Watcher
	link *link
}

// Poll crosses the link before it reads, since a poll that fails takes nothing in.
func (w farWatcher) Poll(ctx context.Context) (feed.Update, error) {
	w.link.mu.Lock()
	lost := w.link.weather.lostPolls
	w.link.mu.Unlock()
	if lost {
		return feed.Update{}, errLost
	}
	if err := w.link.carry(func() error { return nil }); err != nil {
		return feed.Update{}, err
	}
	return w.Watcher.Poll(ctx)
}
