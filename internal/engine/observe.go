package engine

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
)

// An Observer is called on the goroutine that did the work, so it must be
// quick and safe for concurrent use. Either function may be nil.
type Observer struct {
	Decided     func(limiter.Event)
	StoreCalled func(StoreCall)
}

// A StoreCall is one call to Redis or to the database.
type StoreCall struct {
	// Store is "counter", whose calls are take, adjust, raise and reset, or
	// "database", whose calls are poll, record and prune.
	Store, Call string
	Took        time.Duration
	Failed      bool
}

// observers' lists are nil while empty, so that requests pay nothing for them.
type observers struct {
	decided atomic.Pointer[[]func(limiter.Event)]
	called  atomic.Pointer[[]func(StoreCall)]
}

// Observe adds an observer for the rest of the engine's life.
func (e *Engine) Observe(o Observer) {
	if o.Decided != nil {
		subscribe(&e.observers.decided, o.Decided)
	}
	if o.StoreCalled != nil {
		subscribe(&e.observers.called, o.StoreCalled)
	}
}

func subscribe[T limiter.Event | StoreCall](list *atomic.Pointer[[]func(T)], f func(T)) {
	for {
		last, next := list.Load(), []func(T){f}
		if last != nil {
			next = slices.Concat(*last, next)
		}
		if list.CompareAndSwap(last, &next) {
			return
		}
	}
}

func (o *observers) storeCalled(store, call string, start time.Time, err error) {
	if called := o.called.Load(); called != nil {
		report := StoreCall{Store: store, Call: call, Took: time.Since(start), Failed: err != nil}
		for _, observe := range *called {
			observe(report)
		}
	}
}

// Stats is this instance's state at one moment.
type Stats struct {
	// Permits and Waiting are by limit name, for limits that can have them.
	Permits, Waiting map[string]int64
	// Fallback is true while a remote counter, or part of it, is down.
	Fallback bool
	// CatalogAge is the time since the database last gave a valid catalog. It
	// is zero for a fixed one.
	CatalogAge time.Duration
	// UnsavedUsage counts the tallies that wait for the database, and
	// DroppedUsage the units that found no room among them.
	UnsavedUsage, DroppedUsage int64
}

// Stats returns the engine's state.
func (e *Engine) Stats() Stats {
	s := Stats{Permits: map[string]int64{}, Waiting: map[string]int64{}}
	e.compiler.mu.Lock()
	for name, g := range e.compiler.gauges {
		s.Permits[name], s.Waiting[name] = g.permits.Load(), g.waiting.Load()
	}
	e.compiler.mu.Unlock()
	if h := e.counters.health; h != nil {
		s.Fallback = h.down.Load() || h.partial.Load()
	}
	if e.reloader != nil {
		s.CatalogAge = count.Duration(e.clock.Now().Steady - e.reloader.goodAt.Load())
		s.UnsavedUsage, s.DroppedUsage = e.ledger.unsaved.Load(), e.ledger.dropped.Load()
	}
	return s
}
