// Package failover is the one counter that the engine charges. Behind it is
// memory, or Redis with memory to fall back on, a circuit breaker and a cache of
// refusals.
package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/observe"
	"github.com/ratelimit/ratelimit/store/memstore"
)

// A Mode is what happens to requests while a remote counter is down.
type Mode int

// The modes, with the values of ratelimit.FailureMode.
const (
	FailLocal Mode = iota
	FailOpen
	FailClosed
)

// A Place is where an op was counted.
type Place uint8

// The places.
const (
	// Nowhere means that the remote counter failed, and the mode has no fallback.
	Nowhere Place = iota
	Local
	Remote
)

// A Counter sends each op to the configured counter or, failing that, to memory.
// It is safe for concurrent use.
type Counter struct {
	// local is the configured counter if that is in memory, and otherwise the fallback.
	local     count.Backend
	clock     count.Clock
	observers *observe.Observers

	// The rest is unset when counting in memory.
	remote   count.Backend
	mode     Mode
	breaker  *breaker
	refusals *refusalCache
}

// Open starts using the configured counter, which is nil for memory.
func Open(configured count.Sealed, mode Mode, host count.Host, observers *observe.Observers) (*Counter, error) {
	c := &Counter{clock: host.Clock, observers: observers}
	if configured != nil {
		backend := count.Open(configured, host)
		if backend == nil {
			return nil, fmt.Errorf("ratelimit: Config.Counter is a zero %T; make it with its package's New", configured)
		}
		if checked, ok := backend.(count.Validator); ok && checked.Invalid() != nil {
			backend.Close()
			return nil, fmt.Errorf("ratelimit: Config.Counter: %w", checked.Invalid())
		}
		if _, ok := backend.(count.InProcess); ok {
			c.local = backend
		} else {
			c.remote, c.mode = backend, mode
			c.breaker, c.refusals = newBreaker(host, mode), new(refusalCache)
		}
	}
	if c.local == nil {
		c.local = count.Open(memstore.New(), host)
	}
	return c, nil
}

// Watch looks for the recovery of the remote counter whenever it fails, until the
// context ends. It returns at once if there is none.
func (c *Counter) Watch(ctx context.Context) {
	if c.remote != nil {
		c.breaker.watch(ctx, c.remote.Probe)
	}
}

// Close ends the backends' background work.
func (c *Counter) Close() {
	c.local.Close()
	if c.remote != nil {
		c.remote.Close()
	}
}

// IsRemote reports whether the configured counter is outside this process.
func (c *Counter) IsRemote() bool { return c.remote != nil }

// FailsClosed reports whether an op that was counted nowhere must be turned away.
func (c *Counter) FailsClosed() bool { return c.mode == FailClosed }

// Degraded reports whether the remote counter, or a part of it, is down.
func (c *Counter) Degraded() bool {
	return c.remote != nil && (c.breaker.isOpen() || c.breaker.partial.Load())
}

// Take decides an op, and returns where. If that is Nowhere, everything fits.
func (c *Counter) Take(op *count.Op) Place {
	if c.remote != nil && len(op.Charges) > 0 {
		if c.takeRemote(op) {
			return Remote
		}
		op.Time = c.clock.Now()
		if c.mode != FailLocal {
			leaveUncounted(op)
			return Nowhere
		}
	}
	_ = c.local.Take(op) // memory cannot fail
	return Local
}

func (c *Counter) takeRemote(op *count.Op) bool {
	if c.breaker.isOpen() {
		return false
	}
	cached := c.refusals.lookUp(op)
	if cached.repeat(op) {
		return true
	}
	if c.call("take", func() error { return c.remote.Take(op) }) != nil {
		return false
	}
	if !op.Allowed {
		now := c.clock.Now().Steady
		cached.remember(op, now)
		c.refusals.sweep(now)
	}
	return true
}

// leaveUncounted gives an op the results of unused counters.
func leaveUncounted(op *count.Op) {
	op.Allowed = true
	for i := range op.Charges {
		c := &op.Charges[i]
		c.Result = count.Result{Fits: true}
		if c.Rule.Kind == count.Quota {
			c.Mark = c.Rule.Calendar.Span(op.Time.Wall, c.Anchor).End
		}
	}
}

// Adjust changes charges that were counted in the given place, and reports
// whether that worked. With skipRemote it fails rather than wait for a remote counter.
func (c *Counter) Adjust(place Place, op *count.Op, skipRemote bool) bool {
	if place != Remote {
		return place == Local && c.local.Adjust(op) == nil
	}
	if skipRemote || c.breaker.isOpen() || c.call("adjust", func() error { return c.remote.Adjust(op) }) != nil {
		c.remote.Forget(op)
		return false
	}
	for i := range op.Charges {
		if charge := &op.Charges[i]; charge.Cost < 0 && charge.Rule.Kind != count.Concurrency {
			c.refusals.forget(charge.Owner)
		}
	}
	return true
}

// Add spends more on top of charges that were counted in the given place, whether
// it fits or not. It falls back as Take does, and returns where it was counted.
func (c *Counter) Add(place Place, op *count.Op, skipRemote bool) Place {
	switch {
	case c.Adjust(place, op, skipRemote):
		return place
	case c.mode == FailLocal:
		op.Time = c.clock.Now()
		_ = c.local.Adjust(op) // memory cannot fail
		return Local
	}
	op.Time = c.clock.Now()
	leaveUncounted(op)
	return Nowhere
}

// ReconcileLocal applies statements to the counters in memory.
func (c *Counter) ReconcileLocal(statements []count.Statement) {
	_ = c.local.Reconcile(statements) // memory cannot fail
}

// Reconcile applies statements to the configured counter, whose answers it gives,
// and reports whether that is degraded. The fallback gets them too, so that quotas hold
// from the first moment of an outage.
func (c *Counter) Reconcile(statements []count.Statement) (down bool) {
	if c.remote == nil {
		c.ReconcileLocal(statements)
		return false
	}
	copies := slices.Clone(statements)
	c.ReconcileLocal(copies)
	if len(statements) > 0 && !c.breaker.isOpen() {
		_ = c.call("raise", func() error { return c.remote.Reconcile(statements) }) // the answers say what failed
	}
	for i := range statements {
		if st := &statements[i]; st.Answer&count.Applied != 0 {
			st.Answer |= copies[i].Answer & count.Auditing
		}
	}
	return c.Degraded()
}

// ResetLocal clears owners' counters in memory.
func (c *Counter) ResetLocal(resets []count.Reset) {
	_ = c.local.Reset(resets) // memory cannot fail
}

// Reset clears owners' counters in the configured counter, and marks those that it reaches.
func (c *Counter) Reset(resets []count.Reset) {
	switch {
	case c.remote == nil:
		c.ResetLocal(resets)
	case !c.breaker.isOpen():
		_ = c.call("reset", func() error { return c.remote.Reset(resets) }) // Done says what failed
		for _, reset := range resets {
			c.refusals.forget(reset.Owner)
		}
	}
}

// call makes a remote call, and tells the breaker and the observers how it went.
func (c *Counter) call(name string, do func() error) error {
	failuresBefore, sporadicBefore := c.breaker.failures.Load(), c.breaker.sporadic.total.Load()
	err := c.observers.Call("counter", name, do)
	if err == nil {
		c.breaker.succeeded()
		return nil
	}
	if scoped, ok := errors.AsType[count.PartialError](err); ok && scoped.Partial() {
		c.breaker.failedInPart()
	} else {
		c.breaker.failed(err, failuresBefore)
	}
	c.breaker.warnIfRecurring(err, sporadicBefore)
	return err
}
