// Package observe passes decisions and calls to stores on to those who watch
// them, such as the metrics and the console.
package observe

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/result"
)

// An Observer is called on the goroutine that did the work, so it must be
// quick and safe for concurrent use. Any function may be nil.
type Observer struct {
	Decided     func(Decision)
	Metered     func(MeterUse)
	WentBeyond  func(BeyondAllowance)
	StoreCalled func(StoreCall)
}

// A Decision is what became of one request. It is good only during the observer's call.
type Decision struct {
	result.Result
	Policy string
	// Waited is how long the request stood in queues.
	Waited time.Duration
}

// BeyondAllowance is what one request took of a quota beyond its allowance, as far as
// its counter showed.
type BeyondAllowance struct {
	Tier, Limit                  string
	FromCredits, Overage, Excess int64
}

// A MeterUse is one request's final amount of a meter that one of its limits counts.
type MeterUse struct {
	Tier, Policy, Meter string
	Units               int64
}

// A StoreCall is one call to Redis or to the database.
type StoreCall struct {
	// Store is "counter", whose calls are take, adjust, raise and reset, or
	// "database", whose calls are poll, record and prune.
	Store, Call string
	Took        time.Duration
	Failed      bool
}

// Observers is a list that only grows. The zero value is empty, and safe for concurrent use.
type Observers struct {
	// Each is nil while it is empty, so that requests pay nothing for it.
	decided atomic.Pointer[[]func(Decision)]
	metered atomic.Pointer[[]func(MeterUse)]
	beyond  atomic.Pointer[[]func(BeyondAllowance)]
	called  atomic.Pointer[[]func(StoreCall)]
}

// Add adds an observer.
func (o *Observers) Add(observer Observer) {
	if observer.Decided != nil {
		subscribe(&o.decided, observer.Decided)
	}
	if observer.Metered != nil {
		subscribe(&o.metered, observer.Metered)
	}
	if observer.WentBeyond != nil {
		subscribe(&o.beyond, observer.WentBeyond)
	}
	if observer.StoreCalled != nil {
		subscribe(&o.called, observer.StoreCalled)
	}
}

type report interface {
	Decision | MeterUse | BeyondAllowance | StoreCall
}

func publish[T report](list *atomic.Pointer[[]func(T)], news T) {
	if observers := list.Load(); observers != nil {
		for _, observe := range *observers {
			observe(news)
		}
	}
}

func subscribe[T report](list *atomic.Pointer[[]func(T)], f func(T)) {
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

// WatchDecisions reports whether any observer wants to hear of decisions.
func (o *Observers) WatchDecisions() bool { return o.decided.Load() != nil }

// Decided reports a decision.
func (o *Observers) Decided(d Decision) { publish(&o.decided, d) }

// Metered reports a meter's final amount.
func (o *Observers) Metered(use MeterUse) { publish(&o.metered, use) }

// WentBeyond reports use beyond a quota's allowance.
func (o *Observers) WentBeyond(use BeyondAllowance) { publish(&o.beyond, use) }

// Call runs a call to a store, and reports how it went. It is timed in real
// time, whatever the engine's clock is, because the store is real.
func (o *Observers) Call(store, name string, call func() error) error {
	if o.called.Load() == nil {
		return call()
	}
	start := time.Now()
	err := call()
	publish(&o.called, StoreCall{Store: store, Call: name, Took: time.Since(start), Failed: err != nil})
	return err
}
