// Package engine is one request's life without Gin: resolve its limits, charge
// them, wait, fall back, settle and record. It owns the background work.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

const (
	closeTimeout = 5 * time.Second
	// saveTimeout leaves Close the time to hear why usage could not be saved.
	saveTimeout = closeTimeout - 250*time.Millisecond
)

// Config is what an Engine needs. Only Tiers is required.
type Config struct {
	Tiers            tiers.Source
	Counter          limiter.Counter
	WhenCounterFails FailureMode
	Logger           *slog.Logger
	OnDecision       func(limiter.Event)
	OnQuota          func(limiter.QuotaAlert)
}

// An Engine is safe for concurrent use.
type Engine struct {
	clock     *count.Clock
	snapshot  atomic.Pointer[snapshot]
	counters  *counters
	observers observers
	onQuota   func(limiter.QuotaAlert)
	compiler  compiler
	queues    queues
	log       *slog.Logger

	// reloader and ledger are nil with a fixed catalog.
	reloader *reloader
	ledger   *ledger
	// generation is the newest reset of usage that this instance knows of.
	generation atomic.Int64

	tickets sync.Pool

	draining   chan struct{}
	drain      func()
	close      func() error
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Validate reports every fault that shows without touching a store.
func (cfg Config) Validate() error {
	var faults []error
	if cfg.Tiers == nil || reflect.ValueOf(cfg.Tiers).IsNil() {
		faults = append(faults, errors.New("ratelimit: Config.Tiers is nil; "+
			"set it to a store from gormstore.Open, or to a catalog from tiers.Parse"))
	} else if catalog, ok := cfg.Tiers.(*tiers.Catalog); ok {
		if err := catalog.Validate(); err != nil {
			faults = append(faults, fmt.Errorf("ratelimit: Config.Tiers: %w", err))
		}
	}
	if v := reflect.ValueOf(cfg.Counter); v.Kind() == reflect.Pointer && v.IsNil() {
		faults = append(faults, fmt.Errorf("ratelimit: Config.Counter is a nil %T; leave it unset to count in memory", cfg.Counter))
	}
	if cfg.WhenCounterFails < FailLocal || cfg.WhenCounterFails > FailClosed {
		faults = append(faults, fmt.Errorf("ratelimit: Config.WhenCounterFails is %d; want FailLocal, FailOpen or FailClosed",
			cfg.WhenCounterFails))
	}
	return errors.Join(faults...)
}

// New loads the catalog and starts the background work. The context bounds
// start-up only.
func New(ctx context.Context, cfg Config) (*Engine, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	e := &Engine{
		log:      cmp.Or(cfg.Logger, slog.Default()),
		onQuota:  cfg.OnQuota,
		draining: make(chan struct{}),
	}
	e.drain = sync.OnceFunc(func() { close(e.draining) })
	e.close = sync.OnceValue(e.shutDown)
	if cfg.OnDecision != nil {
		e.Observe(Observer{Decided: cfg.OnDecision})
	}

	var err error
	if e.counters, err = openCounters(cfg, e.log, &e.observers); err != nil {
		return nil, err
	}
	e.clock = e.counters.clock
	if err := e.load(ctx, cfg.Tiers); err != nil {
		e.counters.close()
		return nil, err
	}

	lifetime, stop := context.WithCancel(context.WithoutCancel(ctx))
	e.stop = stop
	if e.reloader != nil {
		e.background.Go(func() { e.reloader.run(lifetime) })
		e.background.Go(func() { e.ledger.run(lifetime) })
		e.background.Go(func() { e.ledger.prune(lifetime) })
	}
	if e.counters.remote != nil {
		e.background.Go(func() { e.counters.health.watch(lifetime, e.counters.remote) })
	}
	return e, nil
}

func (e *Engine) load(ctx context.Context, source tiers.Source) error {
	if catalog, ok := source.(*tiers.Catalog); ok {
		e.snapshot.Store(fixedSnapshot(catalog))
		return nil
	}
	database := feed.Of(source)
	if database == nil {
		return fmt.Errorf("ratelimit: Config.Tiers is a %T that was never opened; get it from gormstore.Open", source)
	}
	e.reloader, e.ledger = newReloader(e, database), newLedger(e, database)
	if err := e.reloader.poll(ctx); err != nil {
		e.reloader.watcher.Close()
		return fmt.Errorf("ratelimit: loading the catalog: %w", err)
	}
	if err := e.ledger.restore(ctx); err != nil {
		e.reloader.watcher.Close()
		return fmt.Errorf("ratelimit: loading quota usage: %w", err)
	}
	return nil
}

// Now reads the engine's clock.
func (e *Engine) Now() count.Instant { return e.clock.Now() }

// Log returns the limiter's logger.
func (e *Engine) Log() *slog.Logger { return e.log }

// Refresh reads the database now, so that a page shown after an edit has it.
func (e *Engine) Refresh(ctx context.Context) error {
	if e.reloader == nil {
		return nil
	}
	return e.reloader.poll(ctx)
}

// Drain turns away every waiter, now and later.
func (e *Engine) Drain() { e.drain() }

// Close drains, saves usage and ends every goroutine. Requests that come later
// are still decided, by the last catalog, but their usage is not saved.
func (e *Engine) Close() error { return e.close() }

// shutDown does not outwait a driver that ignores its context, as SQLite's does
// while it waits for a lock.
func (e *Engine) shutDown() error {
	e.drain()
	e.stop()
	done := make(chan error, 1)
	go func() { done <- e.saveAndRelease() }()
	select {
	case err := <-done:
		return err
	case <-time.After(closeTimeout):
		return fmt.Errorf("ratelimit: a store did not answer within %v, so quota usage was perhaps not saved", closeTimeout)
	}
}

func (e *Engine) saveAndRelease() error {
	ctx, cancel := context.WithTimeout(context.Background(), saveTimeout)
	defer cancel()
	e.background.Wait()
	defer e.counters.close()
	if e.reloader == nil {
		return nil
	}
	e.reloader.watcher.Close()
	return e.ledger.finish(ctx)
}

// A Handle lets this module's packages reach the engine of the type that
// embeds it, without giving that type an exported method.
type Handle struct{ e *Engine }

// NewHandle returns the Handle to embed.
func NewHandle(e *Engine) Handle { return Handle{e} }

func (h Handle) engine() *Engine { return h.e }

// Of returns the engine of a *ratelimit.Limiter.
func Of(holder interface{ engine() *Engine }) *Engine { return holder.engine() }
