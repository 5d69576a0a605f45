package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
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
	// holder is the random name under which the limiter holds its shares of quotas.
	holder [8]byte

	// Calls go through single, or through shards if the client is a Cluster or a Ring.
	single *batcher
	shards *shards

	callPool sync.Pool
	leases   leases
	refunds  logRefunds
	notices  notices
	tasks    tasks
	// clockSkew is the server's time less ours, in microseconds. It is measured only
	// when a quota was sent the wrong period.
	clockSkew atomic.Int64
	// damageLogged is the Unix time at which reportDamage last logged.
	damageLogged atomic.Int64

	// invalid says what is wrong with the settings, if anything.
	invalid    error
	errTimeout error
	// lifetime ends when the backend is closed, and from the start if it is invalid.
	lifetime    context.Context
	endLifetime context.CancelFunc
	// connecting outlasts lifetime by Close's wait for the calls that are under way.
	connecting    context.Context
	endConnecting context.CancelFunc
	closing       sync.Once
}

// open returns a backend for the kind of client that the settings hold.
func open(s *settings, log *slog.Logger) *backend {
	b := &backend{settings: s, log: cmp.Or(log, slog.Default()), invalid: s.validate(), errTimeout: timeoutError(s.timeout)}
	_, _ = rand.Read(b.holder[:]) // never fails
	b.callPool.New = func() any { return newCall() }
	b.leases.backend, b.refunds.backend = b, b
	b.lifetime, b.endLifetime = context.WithCancel(context.Background())
	b.connecting, b.endConnecting = context.WithCancel(context.Background())
	if b.invalid != nil {
		b.endLifetime()
		return b
	}
	switch client := s.client.(type) {
	case *redis.Client:
		b.single = newBatcher(b, client, true)
	case *redis.ClusterClient:
		b.shards = newClusterShards(b, client)
	case *redis.Ring:
		b.shards = newRingShards(b, client)
	default:
		// A wrapper may hide any of those, so only what is right for all is done.
		client.AddHook(closeCheckHook{})
		b.single = newOpaqueBatcher(b, client)
	}
	return b
}

// Invalid reports a bad option, which fails the limiter's start-up.
func (b *backend) Invalid() error { return b.invalid }

// SetServerTime makes the script decide by now in place of the server's clock.
// Tests reach it through package redistime.
func (b *backend) SetServerTime(now func() int64) { b.serverTime.Store(&now) }

// Take implements [count.Backend].
func (b *backend) Take(op *count.Op) error {
	if op.Look {
		return b.decide(op, actionLook)
	}
	return b.decide(op, actionTake)
}

// Adjust implements [count.Backend].
func (b *backend) Adjust(op *count.Op) error { return b.decide(op, actionAdjust) }

// decide applies the action to the operation's charges and sets its results. That
// is one call, unless the charges' owners may be on different servers.
func (b *backend) decide(op *count.Op, a action) error {
	deadline := time.Now().Add(b.timeout)
	var err error
	now := op.Time.Wall
	switch {
	case len(op.Charges) == 0:
	case b.single != nil && b.single.mixesOwners.Load() || hasOneOwner(op.Charges):
		c := b.newCall(deadline)
		c.charges = appendByOwner(c.charges, op.Charges)
		b.startCharges(c, a, true)
		if now, err = b.finishCharges(c, a); errors.Is(err, errSeveralOwners) {
			now, err = b.decideByOwner(op, a, deadline)
		}
	default:
		now, err = b.decideByOwner(op, a, deadline)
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

// decideByOwner makes one call for each owner, and returns the first one's server time.
func (b *backend) decideByOwner(op *count.Op, a action, deadline time.Time) (int64, error) {
	if a == actionTake {
		return b.takeInTurn(groupByOwner(op.Charges), deadline)
	}
	return b.applyAtOnce(a, groupByOwner(op.Charges), deadline)
}

// passes reports whether the charge lets its request through.
func passes(c *count.Charge) bool { return c.Fits || c.Rule.Shadow }

// Forget implements [count.Backend].
func (b *backend) Forget(op *count.Op) {
	for i := range op.Charges {
		if c := &op.Charges[i]; c.Rule.Kind == count.Concurrency && c.Mark != 0 {
			b.leases.abandon(permit{c.Mark, c.Rule, c.Owner})
		}
	}
}

// Reconcile implements [count.Backend].
func (b *backend) Reconcile(statements []count.Statement) error {
	return b.callMany(len(statements), func(i int, c *call) {
		key := ownerKey(b.prefix, statements[i].Owner)
		reading, share := statementItems(&statements[i])
		c.add(reading, key, "")
		c.add(share, key, "")
	}, func(i int, c *call) { statements[i].Answer = count.Answer(c.reply[1].used) })
}

// Reset implements [count.Backend].
func (b *backend) Reset(resets []count.Reset) error {
	return b.callMany(len(resets), func(i int, c *call) {
		c.add(resetItem(resets[i].Generation), ownerKey(b.prefix, resets[i].Owner), "")
	}, func(i int, _ *call) { resets[i].Done = true })
}

// Probe implements [count.Backend].
func (b *backend) Probe() error {
	switch {
	case b.lifetime.Err() != nil:
		return cmp.Or(b.invalid, errClosed)
	case b.shards != nil:
		return b.shards.probe()
	default:
		return b.single.probe(b.prefix+formatVersion+"probe", time.Now().Add(b.timeout))
	}
}

// Close ends the backend's goroutines. It first finishes its refunds and frees abandoned
// permits if it can; permits still in use lapse.
func (b *backend) Close() {
	b.closing.Do(func() {
		b.refunds.senders.wait(2 * b.timeout)
		b.leases.freeAbandoned()
		b.endLifetime()
		// Only connecting, or a client that ignores deadlines, can hold a task for longer.
		b.tasks.wait(2 * b.timeout)
		b.endConnecting()
	})
}
