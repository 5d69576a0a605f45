package redisstore

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit/internal/count"
)

// A backend is one limiter's use of Redis.
type backend struct {
	*settings
	log *slog.Logger

	// Calls go to sole, or to one of shards.
	sole   *lane
	shards *shards
	// byOwner is set if different owners' keys may be on different servers.
	byOwner bool

	calls  sync.Pool
	leases leases
	tasks  tasks
	// skew is the server's time less ours, as last seen when it mattered.
	skew         atomic.Int64
	damageLogged atomic.Int64

	invalid  error
	timedOut error
	// life ends when the backend is closed, and from the start if it is invalid.
	life    context.Context
	end     context.CancelFunc
	closing sync.Once
}

func open(s *settings, log *slog.Logger) *backend {
	b := &backend{settings: s, log: cmp.Or(log, slog.Default()), invalid: s.validate(), timedOut: timeoutError(s.timeout)}
	b.calls.New = func() any { return newCall() }
	b.leases.backend = b
	b.life, b.end = context.WithCancel(context.Background())
	if b.invalid != nil {
		b.end()
		return b
	}
	b.byOwner = true
	switch client := s.client.(type) {
	case *redis.Client:
		b.sole, b.byOwner = newLane(b, client, true), false
	case *redis.ClusterClient:
		b.shards = newClusterShards(b, client)
	case *redis.Ring:
		b.shards = newRingShards(b, client)
	default:
		// A wrapper may hide any of those, so only what is right for all is done.
		b.sole = &lane{backend: b, client: client}
	}
	return b
}

// Invalid reports a bad option, which fails the limiter's start-up.
func (b *backend) Invalid() error { return b.invalid }

// SetServerTime is the hook of package redistime.
func (b *backend) SetServerTime(now func() int64) { b.serverTime.Store(&now) }

func (b *backend) Take(op *count.Op) error {
	if op.Look {
		return b.decide(op, actionLook)
	}
	return b.decide(op, actionTake)
}

func (b *backend) Adjust(op *count.Op) error { return b.decide(op, actionAdjust) }

func (b *backend) decide(op *count.Op, a action) error {
	deadline := time.Now().Add(b.timeout)
	var err error
	now := op.Time.Wall
	switch {
	case len(op.Charges) == 0:
	case !b.byOwner || hasOneOwner(op.Charges):
		c := b.newCall(deadline)
		for i := range op.Charges {
			c.charges = append(c.charges, &op.Charges[i])
		}
		b.startCharges(c, a, true)
		now, err = b.finishCharges(c, a)
	case a == actionTake:
		now, err = b.takeInTurn(groupByOwner(op.Charges), deadline)
	default:
		now, err = b.applyAtOnce(a, groupByOwner(op.Charges), deadline)
	}
	if err != nil {
		return err
	}
	op.Time.Wall = now
	if a != actionAdjust {
		op.Allowed = true
		for i := range op.Charges {
			op.Allowed = op.Allowed && passes(&op.Charges[i])
		}
	}
	return nil
}

func passes(c *count.Charge) bool { return c.Fits || c.Rule.Shadow }

func (b *backend) Forget(op *count.Op) {
	for i := range op.Charges {
		if c := &op.Charges[i]; c.Rule.Kind == count.Concurrency && c.Mark != 0 {
			b.leases.abandon(permit{c.Mark, c.Rule, c.Owner})
		}
	}
}

func (b *backend) Raise(totals []count.Total) error {
	return b.each(len(totals), func(i int, c *call) { c.add(raiseItem(totals[i]), ownerKey(b.prefix, totals[i].Owner), "") }, nil)
}

func (b *backend) Reset(owner count.Owner, generation int64) error {
	return b.each(1, func(_ int, c *call) { c.add(resetItem(generation), ownerKey(b.prefix, owner), "") }, nil)
}

func (b *backend) Probe() error {
	switch {
	case b.life.Err() != nil:
		return cmp.Or(b.invalid, errClosed)
	case b.shards != nil:
		return b.shards.probe()
	default:
		return b.sole.probe(b.prefix+formatVersion+"probe", time.Now().Add(b.timeout))
	}
}

// Close frees abandoned permits if it can. Those still in use lapse.
func (b *backend) Close() {
	b.closing.Do(func() {
		b.leases.freeAbandoned()
		b.end()
		// Only a client that ignores deadlines can hold a task for longer.
		b.tasks.wait(2 * b.timeout)
	})
}
