// Package engine is one request's life, in order and without Gin: find its limits,
// charge them, wait, settle and record. It owns the clock and the background
// work, and hands both to the packages below it.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/activity"
	"github.com/ratelimit/ratelimit/internal/balance"
	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/failover"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/observe"
	"github.com/ratelimit/ratelimit/internal/queue"
	"github.com/ratelimit/ratelimit/internal/reload"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/internal/usage"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

const (
	closeTimeout = 5 * time.Second
	// saveTimeout leaves Close the time to hear why usage could not be saved.
	saveTimeout = closeTimeout - 250*time.Millisecond
	// releaseTimeout bounds giving estimates back, which would happen anyway when they lapse.
	releaseTimeout = time.Second
)

// An Instant is one reading of the engine's clock.
type Instant = count.Instant

// An Engine decides requests. It is safe for concurrent use.
type Engine struct {
	clock          count.Clock
	log            *slog.Logger
	counter        *failover.Counter
	queues         queue.Queues
	balances       balance.Table
	observers      observe.Observers
	onDecision     func(limiter.Event)
	onQuota        func(limiter.QuotaAlert)
	onQuotaRefused func(limiter.QuotaAlert)
	onFinished     func(limiter.Receipt)

	// With a fixed catalog, fixed is set, and reloader and recorder are nil.
	fixed    *rules.Snapshot
	reloader *reload.Reloader
	recorder *usage.Recorder
	// activity is nil while nobody wants to know of callers and refusals.
	activity atomic.Pointer[activity.Recorder]

	// permits holds, by limit name, an *atomic.Int64 of those that requests hold.
	permits sync.Map
	// missingPolicies holds, by name, the *tiers.Catalog that was logged as lacking a policy.
	missingPolicies sync.Map
	uncountedMeters loggedNames
	refusalAlerts   refusalAlerts
	tickets         sync.Pool
	delayed         delayedTickets

	draining   chan struct{}
	drain      func()
	close      func() error
	stop       context.CancelFunc
	background sync.WaitGroup
}

// New loads the catalog and starts the background work. The context bounds
// start-up only.
func New(ctx context.Context, cfg Config) (*Engine, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	e := &Engine{
		clock: cfg.Clock, log: cmp.Or(cfg.Logger, slog.Default()), draining: make(chan struct{}),
		onDecision: cfg.OnDecision, onQuota: cfg.OnQuota, onQuotaRefused: cfg.OnQuotaRefused, onFinished: cfg.OnFinished,
	}
	if e.clock == nil {
		e.clock = clock.NewSystem()
	}
	e.drain = sync.OnceFunc(func() { close(e.draining) })
	e.close = sync.OnceValue(e.shutDown)

	var err error
	host := count.Host{Log: e.log, Clock: e.clock}
	if e.counter, err = failover.Open(cfg.Counter, cfg.WhenCounterFails, host, &e.observers); err != nil {
		return nil, err
	}
	e.shareQueues()
	if err := e.load(ctx, cfg.Tiers, host); err != nil {
		e.counter.Close()
		return nil, err
	}

	lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
	e.stop = stop
	e.background.Go(func() { e.counter.Watch(lifetime) })
	if e.reloader != nil {
		e.background.Go(func() { e.reloader.Run(lifetime) })
		e.background.Go(func() { e.recorder.KeepSaving(lifetime) })
		e.background.Go(func() { e.recorder.KeepReconciling(lifetime) })
		e.background.Go(func() { e.recorder.KeepPruning(lifetime) })
		e.startActivity(lifetime, feed.ActivityOf(cfg.Tiers), host)
	}
	return e, nil
}

// load makes the first snapshot and, with a database, loads the running periods.
func (e *Engine) load(ctx context.Context, source tiers.Source, host count.Host) error {
	if catalog, ok := source.(*tiers.Catalog); ok {
		if e.fixed = rules.Fixed(catalog); rules.HasOverage(catalog) {
			e.log.Warn("ratelimit: max_overage is enforced, but a fixed catalog records no usage to bill it by; " +
				"set Config.Tiers to a store from gormstore.Open")
		}
		return nil
	}
	database := feed.Of(source)
	if database == nil {
		return fmt.Errorf("ratelimit: Config.Tiers is a %T that was never opened; get it from gormstore.Open", source)
	}
	e.recorder = usage.New(database, e.counter, &e.balances, host, &e.observers)
	e.reloader = reload.New(reload.Config{
		Host: host, Watcher: database.Watch(), Applied: e.follow, Observers: &e.observers,
	})
	if err := e.reloader.Poll(ctx); err != nil {
		e.reloader.Close()
		return fmt.Errorf("ratelimit: loading the catalog: %w", err)
	}
	if err := e.recorder.Preload(ctx); err != nil {
		e.reloader.Close()
		return fmt.Errorf("ratelimit: loading quota usage: %w", err)
	}
	return nil
}

// snapshot returns the catalog that is in force.
func (e *Engine) snapshot() *rules.Snapshot {
	if e.fixed != nil {
		return e.fixed
	}
	return e.reloader.Snapshot()
}

// Now reads the engine's clock.
func (e *Engine) Now() Instant { return e.clock.Now() }

// Log returns the limiter's logger.
func (e *Engine) Log() *slog.Logger { return e.log }

// HasPolicy reports whether the catalog has the policy.
func (e *Engine) HasPolicy(name string) bool {
	_, ok := e.snapshot().Catalog().Policies[name]
	return ok
}

// HasFixedCatalog reports whether the engine reads no database.
func (e *Engine) HasFixedCatalog() bool { return e.fixed != nil }

// Refresh reads the database now, so that a page shown after an edit has it.
func (e *Engine) Refresh(ctx context.Context) error {
	if e.reloader == nil {
		return nil
	}
	if err := e.reloader.Poll(ctx); err != nil {
		return err
	}
	return e.recorder.FinishResets(ctx)
}

// Sync does now what the background work would: it saves usage, reads the catalog,
// holds the counters to the record, and saves activity.
func (e *Engine) Sync(ctx context.Context) error {
	if e.reloader == nil {
		return nil
	}
	saveErr := e.recorder.Save(ctx, true)
	if err := e.reloader.Poll(ctx); err != nil && saveErr == nil {
		return fmt.Errorf("ratelimit: reading the catalog: %w", err)
	}
	return cmp.Or(saveErr, e.recorder.Reconcile(ctx), e.activity.Load().Save(ctx))
}

// Drain turns away every waiter, now and later.
func (e *Engine) Drain() { e.drain() }

// Close drains, saves usage and ends every goroutine. Requests that come later
// are still decided, by the last catalog, but their usage is not saved.
func (e *Engine) Close() error { return e.close() }

// shutDown does the work of Close within closeTimeout, even if a store ignores its
// context, as SQLite does while it waits for a lock.
func (e *Engine) shutDown() error {
	e.drain()
	e.stop()
	saved, done := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(done)
		defer e.saveLastActivity(time.Now().Add(saveTimeout))
		saved <- e.saveLast()
		e.releaseStores()
	}()
	timeUp := time.After(closeTimeout)
	select {
	case err := <-saved:
		select {
		case <-done:
		case <-timeUp:
		}
		return err
	case <-timeUp:
		return fmt.Errorf("ratelimit: a store did not answer within %v, so quota usage was perhaps not saved", closeTimeout)
	}
}

func (e *Engine) saveLast() error {
	if e.recorder == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), saveTimeout)
	defer cancel()
	return e.recorder.Save(ctx, false)
}

// releaseStores gives back the estimates of requests that still run, and lets go of both stores.
func (e *Engine) releaseStores() {
	e.delayed.flushCaller(nil)
	if e.recorder != nil {
		ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
		defer cancel()
		e.recorder.Release(ctx)
	}
	e.background.Wait()
	if e.reloader != nil {
		e.reloader.Close()
	}
	e.counter.Close()
}

// A Handle lets this module's packages reach the engine of the type that
// embeds it, without giving that type an exported method.
type Handle struct{ e *Engine }

// NewHandle returns the Handle to embed.
func NewHandle(e *Engine) Handle { return Handle{e} }

func (h Handle) engine() *Engine { return h.e }

// Of returns the engine of a *ratelimit.Limiter.
func Of(holder interface{ engine() *Engine }) *Engine { return holder.engine() }
