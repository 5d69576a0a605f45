package engine

import (
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

const (
	// refusalHold bounds how long another instance's refund can go unnoticed.
	refusalHold = int64(200 * time.Millisecond / time.Microsecond)
	// insistence is how soon a second refusal must come for later ones to be local.
	insistence = int64(time.Second / time.Microsecond)
)

// refusals spares a remote counter the callers who keep asking while over
// their limit. It only ever repeats a refusal, so it cannot admit too much.
type refusals struct {
	slots [4096]atomic.Pointer[refusal]
	// gains counts, by owner, the refunds and resets seen by this instance.
	gains [256]atomic.Uint64
}

// A refusal is an op that the remote counter refused. Its charges point to the
// rules of one plan, so after a change of plan it matches nothing.
type refusal struct {
	charges           []count.Charge
	gains             uint64
	answeredAt, until int64
	serverTime        int64
}

// A memo is an op's place among the refusals, as of before the op is sent.
type memo struct {
	slot   *atomic.Pointer[refusal]
	last   *refusal
	gains  uint64
	sentAt int64
}

func (r *refusals) gainsOf(ownerHash uint64) *atomic.Uint64 {
	return &r.gains[ownerHash%uint64(len(r.gains))]
}

func (r *refusals) forget(owner count.Owner) {
	r.gainsOf(maphash.String(hashSeed, owner.Name)).Add(1)
}

func (r *refusals) find(op *count.Op) memo {
	m := memo{sentAt: op.Time.Steady}
	var hash uint64
	for i := range op.Charges {
		c := &op.Charges[i]
		ownerHash := maphash.String(hashSeed, c.Owner.Name)
		m.gains += r.gainsOf(ownerHash).Load()
		hash = hash*31 + ownerHash + c.Rule.ID + uint64(c.Cost)
	}
	m.slot = &r.slots[hash%uint64(len(r.slots))]
	if last := m.slot.Load(); last != nil && slices.EqualFunc(last.charges, op.Charges, sameQuestion) {
		m.last = last
	}
	return m
}

func sameQuestion(a, b count.Charge) bool {
	return a.Rule == b.Rule && a.Owner == b.Owner && a.Cost == b.Cost && a.Anchor == b.Anchor
}

// repeat answers the op with the last refusal, if that still holds.
func (m memo) repeat(op *count.Op) bool {
	if m.last == nil || m.sentAt >= m.last.until || m.gains != m.last.gains {
		return false
	}
	elapsed := max(m.sentAt-m.last.answeredAt, 0)
	for i := range op.Charges {
		result := m.last.charges[i].Result
		result.Reset = max(result.Reset-elapsed, 0)
		if result.Wait > 0 {
			result.Wait = max(result.Wait-elapsed, 1)
		}
		op.Charges[i].Result = result
	}
	op.Allowed, op.Time.Wall = false, m.last.serverTime+elapsed
	return true
}

func (m memo) remember(op *count.Op, now int64) {
	var hold int64
	for i := range op.Charges {
		// A permit can be freed at any moment, so its refusal has no wait and is not held.
		switch c := &op.Charges[i]; {
		case Refuses(c) && c.Wait == count.Never:
			hold = refusalHold
		case Refuses(c):
			hold = max(hold, min(c.Wait, refusalHold))
		}
	}
	if hold == 0 {
		return
	}
	r := &refusal{charges: slices.Clone(op.Charges), gains: m.gains, answeredAt: now, serverTime: op.Time.Wall}
	if m.last != nil && m.sentAt-m.last.answeredAt < insistence {
		r.until = m.sentAt + hold
	}
	m.slot.Store(r)
}
