package engine

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/store/memstore"
)

// A FailureMode is what happens to requests while a remote counter is down.
type FailureMode int

// The failure modes.
const (
	FailLocal FailureMode = iota
	FailOpen
	FailClosed
)

// counters sends each op to the configured counter or, failing that, to memory.
type counters struct {
	// local is the configured counter if that is in memory, and otherwise the fallback.
	local inMemory
	clock *count.Clock
	// remote is nil when counting in memory.
	remote    count.Backend
	mode      FailureMode
	health    *health
	refusals  *refusals
	observers *observers
}

// inMemory is memstore's backend.
type inMemory interface {
	count.Backend
	Clock() *count.Clock
	Spend(rule *count.Rule, subject string, cost, now int64) (used, reset int64, spent bool)
}

func openCounters(cfg Config, log *slog.Logger, o *observers) (*counters, error) {
	c := &counters{observers: o}
	if cfg.Counter != nil {
		backend := count.Open(cfg.Counter, log)
		if backend == nil {
			return nil, fmt.Errorf("ratelimit: Config.Counter is a zero %T; make it with its package's New", cfg.Counter)
		}
		if checked, ok := backend.(interface{ Invalid() error }); ok && checked.Invalid() != nil {
			backend.Close()
			return nil, fmt.Errorf("ratelimit: Config.Counter: %w", checked.Invalid())
		}
		if local, ok := backend.(inMemory); ok {
			c.local = local
		} else {
			c.remote, c.mode = backend, cfg.WhenCounterFails
			c.health, c.refusals = newHealth(log, c.mode), new(refusals)
		}
	}
	if c.local == nil {
		c.local = count.Open(memstore.New(), log).(inMemory)
	}
	c.clock = c.local.Clock()
	return c, nil
}

func (c *counters) close() {
	c.local.Close()
	if c.remote != nil {
		c.remote.Close()
	}
}

// take returns the backend that decided the op. If none could, it returns nil
// and results in which everything fits.
func (c *counters) take(op *count.Op) count.Backend {
	if c.remote != nil && len(op.Charges) > 0 {
		if c.takeRemote(op) {
			return c.remote
		}
		op.Time = c.clock.Now()
		if c.mode != FailLocal {
			leaveUncounted(op)
			return nil
		}
	}
	_ = c.local.Take(op) // memory cannot fail
	return c.local
}

func (c *counters) takeRemote(op *count.Op) bool {
	if c.health.down.Load() {
		return false
	}
	memo := c.refusals.find(op)
	if memo.repeat(op) {
		return true
	}
	if c.call("take", func() error { return c.remote.Take(op) }) != nil {
		return false
	}
	if !op.Allowed {
		memo.remember(op, c.clock.Now().Steady)
	}
	return true
}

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

// adjust reports whether the backend took the op. With skipRemote it does not
// wait for a remote one.
func (c *counters) adjust(backend count.Backend, op *count.Op, skipRemote bool) bool {
	if backend != c.remote {
		return backend.Adjust(op) == nil
	}
	if skipRemote || c.health.down.Load() || c.call("adjust", func() error { return backend.Adjust(op) }) != nil {
		backend.Forget(op)
		return false
	}
	for i := range op.Charges {
		if charge := &op.Charges[i]; charge.Cost < 0 && charge.Rule.Kind != count.Concurrency {
			c.refusals.forget(charge.Owner)
		}
	}
	return true
}

// raise also keeps the fallback up to date, so that quotas hold from the first
// moment of an outage. If Redis misses it, the owner's next request sends it again.
func (c *counters) raise(totals []count.Total) {
	_ = c.local.Raise(totals) // memory cannot fail
	if c.remote != nil && len(totals) > 0 && !c.health.down.Load() {
		_ = c.call("raise", func() error { return c.remote.Raise(totals) })
	}
}

// reset reports whether every counter has cleared the owner.
func (c *counters) reset(owner count.Owner, generation int64) bool {
	_ = c.local.Reset(owner, generation) // memory cannot fail
	if c.remote == nil {
		return true
	}
	defer c.refusals.forget(owner)
	return !c.health.down.Load() && c.call("reset", func() error { return c.remote.Reset(owner, generation) }) == nil
}

// call reports a remote call to the breaker and to observers.
func (c *counters) call(name string, do func() error) error {
	var start time.Time
	timed := c.observers.called.Load() != nil
	if timed {
		start = time.Now()
	}
	failures := c.health.failures.Load()
	err := do()
	if timed {
		c.observers.storeCalled("counter", name, start, err)
	}
	if err == nil {
		c.health.succeeded()
		return nil
	}
	var scoped interface{ Partial() bool }
	c.health.failed(err, failures, errors.As(err, &scoped) && scoped.Partial())
	return err
}
