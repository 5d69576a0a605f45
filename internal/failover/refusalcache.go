package failover

import (
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

const (
	// refusalLifetime bounds how long another instance's refund can go unnoticed.
	refusalLifetime = int64(200 * time.Millisecond / time.Microsecond)
	// repeatWindow is how soon a second refusal must come for later ones to be
	// answered from the cache.
	repeatWindow = int64(time.Second / time.Microsecond)
)

var hashSeed = maphash.MakeSeed()

// A refusalCache spares a remote counter the callers who keep asking while over
// their limit. It only ever repeats a refusal, so it cannot admit too much.
type refusalCache struct {
	slots [4096]atomic.Pointer[cachedRefusal]
	// refundEpochs count, by a hash of the owner, the refunds and resets that this
	// instance has seen. A cached refusal holds only while its owners' stay the same.
	refundEpochs [256]atomic.Uint64
	// nextSweep is the steady time from which sweep has work again.
	nextSweep atomic.Int64
}

// A cachedRefusal is an op that the remote counter refused. Its charges hold their
// rules, so after a change of plan or a purchase it matches nothing.
type cachedRefusal struct {
	charges     []count.Charge
	refundEpoch uint64
	// answeredAt and until are steady times, and serverTime is the counter's own.
	answeredAt, until, serverTime int64
}

// A cacheLookup is an op's place in the cache, as of before the op is sent.
type cacheLookup struct {
	slot *atomic.Pointer[cachedRefusal]
	// last is the latest refusal of the same op, or nil.
	last        *cachedRefusal
	refundEpoch uint64
	sentAt      int64
}

func (r *refusalCache) refundEpochOf(ownerHash uint64) *atomic.Uint64 {
	return &r.refundEpochs[ownerHash%uint64(len(r.refundEpochs))]
}

// forget ends the cached refusals of an owner who has got something back.
func (r *refusalCache) forget(owner count.Owner) {
	r.refundEpochOf(maphash.String(hashSeed, owner.Name)).Add(1)
}

// sweep drops the refusals that are too old to repeat, at most once in a repeatWindow.
// Each keeps its rules alive, and its owners' names, which may be as long as a header.
func (r *refusalCache) sweep(now int64) {
	if due := r.nextSweep.Load(); now < due || !r.nextSweep.CompareAndSwap(due, now+repeatWindow) {
		return
	}
	for i := range r.slots {
		if old := r.slots[i].Load(); old != nil && now-old.answeredAt >= repeatWindow {
			r.slots[i].CompareAndSwap(old, nil)
		}
	}
}

func (r *refusalCache) lookUp(op *count.Op) cacheLookup {
	found := cacheLookup{sentAt: op.Time.Steady}
	var hash uint64
	for i := range op.Charges {
		c := &op.Charges[i]
		ownerHash := maphash.String(hashSeed, c.Owner.Name)
		found.refundEpoch += r.refundEpochOf(ownerHash).Load()
		hash = hash*31 + ownerHash + c.Rule.ID + uint64(c.Cost)
	}
	found.slot = &r.slots[hash%uint64(len(r.slots))]
	if last := found.slot.Load(); last != nil && slices.EqualFunc(last.charges, op.Charges, count.SameQuestion) {
		found.last = last
	}
	return found
}

// repeat answers the op with the last refusal, and reports whether that still holds.
func (l cacheLookup) repeat(op *count.Op) bool {
	if l.last == nil || l.sentAt >= l.last.until || l.refundEpoch != l.last.refundEpoch {
		return false
	}
	for i := range op.Charges {
		// A waiter must learn that its permit is free, or it holds up the queue until its next poll.
		if op.Charges[i].Awaited && l.last.charges[i].Refuses() {
			return false
		}
	}
	elapsed := max(l.sentAt-l.last.answeredAt, 0)
	for i := range op.Charges {
		op.Charges[i].Result = l.last.charges[i].Result
		op.Charges[i].Age(elapsed)
	}
	op.Allowed, op.Time.Wall = false, l.last.serverTime+elapsed
	return true
}

// remember stores the op's refusal. It is repeated only if it is itself a repeat,
// so that a caller who asks now and then always gets a fresh answer.
func (l cacheLookup) remember(op *count.Op, now int64) {
	var lifetime int64
	for i := range op.Charges {
		// A permit can be freed at any moment, so its refusal has no wait and is not kept.
		switch c := &op.Charges[i]; {
		case c.Refuses() && c.Wait == count.Never:
			lifetime = refusalLifetime
		case c.Refuses():
			lifetime = max(lifetime, min(c.Wait, refusalLifetime))
		}
	}
	if lifetime == 0 {
		return
	}
	r := &cachedRefusal{charges: slices.Clone(op.Charges), refundEpoch: l.refundEpoch, answeredAt: now, serverTime: op.Time.Wall}
	if l.last != nil && l.sentAt-l.last.answeredAt < repeatWindow {
		r.until = l.sentAt + lifetime
	}
	l.slot.Store(r)
}
