package engine

import (
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/observe"
)

// An Observer hears of decisions and of calls to stores.
type Observer = observe.Observer

// A Decision is what became of one request.
type Decision = observe.Decision

// A MeterUse is one request's final amount of a meter.
type MeterUse = observe.MeterUse

// BeyondAllowance is what one request took of a quota beyond its allowance.
type BeyondAllowance = observe.BeyondAllowance

// A StoreCall is one call to Redis or to the database.
type StoreCall = observe.StoreCall

// Observe adds an observer for the rest of the engine's life.
func (e *Engine) Observe(o Observer) { e.observers.Add(o) }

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
	// Balances counts the customers whose credits or overage are held in memory.
	Balances int64
}

// Stats returns the engine's state.
func (e *Engine) Stats() Stats {
	s := Stats{Permits: map[string]int64{}, Waiting: map[string]int64{}, Fallback: e.counter.Degraded()}
	waiting := e.queues.Lengths()
	for _, name := range e.snapshot().OccupiableLimits() {
		s.Permits[name], s.Waiting[name] = e.permitsOf(name).Load(), waiting[name]
	}
	if e.reloader != nil {
		s.CatalogAge, s.Balances = e.reloader.Age(), e.balances.Owners()
		s.UnsavedUsage, s.DroppedUsage = e.recorder.Backlog()
	}
	return s
}

// permitsOf returns the count of permits that requests hold under limits of one name.
func (e *Engine) permitsOf(limit string) *atomic.Int64 {
	held, ok := e.permits.Load(limit)
	if !ok {
		held, _ = e.permits.LoadOrStore(limit, new(atomic.Int64))
	}
	return held.(*atomic.Int64)
}
