package redisstore

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

// migrationPause is the wait before asking again about a slot that is being moved.
const migrationPause = 5 * time.Millisecond

// newCall returns a call from the pool.
func (b *backend) newCall(deadline time.Time) *call {
	c := b.callPool.Get().(*call)
	c.deadline, c.returnIfPostponed = deadline, false
	c.postponed.Store(false)
	return c
}

// recycle returns the call to the pool, unless a batcher may still have it.
func (b *backend) recycle(c *call) {
	if !c.timedOut {
		clear(c.charges)
		c.charges = c.charges[:0]
		b.callPool.Put(c)
	}
}

// start submits the call to the batcher of its server, or fails it at once if that
// server is known to be down. await must follow.
func (b *backend) start(c *call, inline bool) {
	c.state.Store(waiting)
	via, err := b.single, error(nil)
	if b.lifetime.Err() != nil {
		err = cmp.Or(b.invalid, errClosed)
	} else if b.shards != nil {
		via, err = b.shards.route(c.firstOwner(), c.deadline)
	}
	if err != nil {
		c.finish(err)
		return
	}
	via.submit(c, inline)
}

// await waits for a started call and returns its error. If Cluster answers that the
// slot is elsewhere or between masters, or the node has become a replica, the script has
// changed nothing, so await sends the call again.
func (b *backend) await(c *call) error {
	for demotions := 0; ; {
		err := b.errTimeout
		if c.wait() {
			err = c.err
		}
		if c.postponed.Load() && errors.Is(err, b.errTimeout) {
			return partialError{errPostponed}
		}
		if err == nil || b.shards == nil || errors.Is(err, errPostponed) {
			return err
		}
		if b.shards.cluster != nil && (isDemotion(err) || isUnserved(err)) && b.shards.followDemotion(c, demotions) {
			demotions++
			continue
		}
		if b.shards.redirects == nil || !isRedirect(err) {
			return b.shards.markPartial(err)
		}
		if isTryAgain(err) {
			time.Sleep(min(migrationPause, time.Until(c.deadline)))
		}
		b.shards.redirects.resubmit(c)
	}
}

// startCharges packs c.charges and starts the call. finishCharges must follow.
func (b *backend) startCharges(c *call, a action, inline bool) {
	c.clear()
	c.permits, c.returnIfPostponed = c.permits[:0], slices.ContainsFunc(c.charges, isLogRefund)
	// The call began one timeout before its deadline.
	serverTime := c.deadline.Add(-b.timeout).UnixMicro() + b.clockSkew.Load()
	var key string
	for i, charge := range c.charges {
		if i == 0 || charge.Owner != c.charges[i-1].Owner {
			key = ownerKey(b.prefix, charge.Owner)
		}
		it := chargeItem(a, charge, serverTime)
		if it.kind == count.Concurrency && it.cost != 0 && a != actionLook {
			if it.cost > 0 {
				it.mark = newPermitID()
			} else {
				b.leases.drop(it.mark)
			}
			c.permits = append(c.permits, permit{it.mark, charge.Rule, charge.Owner})
		}
		c.add(it, key, extraKey(key, charge.Rule))
	}
	b.start(c, inline)
}

// finishCharges waits for the call, sets its charges' results, recycles it and
// returns the server's time. If a quota was sent the wrong period, because the
// server's clock is far from ours, it notes the difference and tries again.
func (b *backend) finishCharges(c *call, a action) (int64, error) {
	defer b.recycle(c)
	err := b.await(c)
	// Refunds that the script left undone are made together with others of their log.
	var left []*count.Charge
	if c.returnIfPostponed && errors.Is(err, errPostponed) {
		if left, c.charges = splitLogRefunds(c.charges); len(c.charges) == 0 {
			return c.serverTime, b.refunds.apply(left, c.deadline)
		}
		b.startCharges(c, a, true)
		err = b.await(c)
	}
	for tries := 1; err == nil && c.reply.wrongPeriod(); tries++ {
		if tries == 3 {
			err = errors.New("redisstore: the clock of Redis keeps jumping between quota periods; check its time source")
			break
		}
		b.clockSkew.Store(c.serverTime - c.deadline.Add(-b.timeout).UnixMicro())
		b.startCharges(c, a, true)
		err = b.await(c)
	}
	if err != nil {
		// A permit that was being freed, or that may have been taken, is freed later.
		if a != actionTake || c.mayHaveRun() {
			b.leases.abandon(c.permits...)
		}
		return 0, err
	}
	c.reply.fill(c.charges, c.permits, a, c.serverTime)
	for _, charge := range c.charges {
		if charge.Rule.Kind == count.Concurrency && charge.Mark != 0 {
			b.leases.hold(permit{charge.Mark, charge.Rule, charge.Owner})
		}
		if charge.Wait == waitOldCharge {
			left = append(left, charge)
		}
	}
	return c.serverTime, b.refunds.apply(left, c.deadline)
}

// bulkCalls is how many calls of background work may be under way at once. Three
// batches keep up with 7,000 customers a second on a Redis that is 50 ms away.
const bulkCalls = 3 * maxBatchCalls

// callMany makes n calls, each filled in by pack, and tells done, if not nil, of those
// that succeed. It sends bulkCalls at a time, each lot with its own deadline, so that
// requests get their turn. It goes on past the failure of one server among several.
func (b *backend) callMany(n int, pack func(i int, c *call), done func(i int, c *call)) error {
	var failure error
	calls := make([]*call, 0, min(n, bulkCalls))
	for from := 0; from < n && (failure == nil || isPartial(failure)); from += bulkCalls {
		deadline := time.Now().Add(b.timeout)
		calls = calls[:0]
		for i := from; i < min(from+bulkCalls, n); i++ {
			c := b.newCall(deadline)
			c.clear()
			pack(i, c)
			b.start(c, n == 1)
			calls = append(calls, c)
		}
		for i, c := range calls {
			if err := b.await(c); err != nil {
				failure = err
			} else if done != nil {
				done(from+i, c)
			}
			b.recycle(c)
		}
	}
	return failure
}
