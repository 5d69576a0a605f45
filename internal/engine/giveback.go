package engine

import (
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/failover"
)

// giveBackDelay is how long a lower cost waits for its request to end. With the call
// that follows, it is in force within 10 ms.
const giveBackDelay = 5 * time.Millisecond

// A delayedGiveBack is a lower cost that the counter has not been told of. Most handlers
// return right after Settle, and one call then both lowers the cost and frees the permits.
type delayedGiveBack struct {
	// timer is nil while nothing is delayed.
	timer count.Timer
	// fired is set once a timer could not be stopped, so its goroutine may still use the ticket.
	fired bool
}

// mayDelayGiveBack reports whether the end of the request will call a remote counter anyway.
func (t *Ticket) mayDelayGiveBack() bool {
	if !t.endsSoon || t.place != failover.Remote {
		return false
	}
	for i := range t.op.Charges {
		if t.holdsPermit(i) {
			return true
		}
	}
	return false
}

// delayGiveBack leaves the overcharges for the end of the request, unless that is slow to come.
func (t *Ticket) delayGiveBack() {
	if d := &t.settlement.delayed; d.timer == nil {
		d.timer = t.engine.clock.AfterFunc(giveBackDelay, t.CatchUp)
	}
}

// takeDelayed reports whether a give-back was delayed. The caller must then make it.
func (t *Ticket) takeDelayed() bool {
	d := &t.settlement.delayed
	if d.timer == nil {
		return false
	}
	d.fired, d.timer = !d.timer.Stop() || d.fired, nil
	return true
}

// CatchUp makes the counter show what has been settled, if that is still on its way.
func (t *Ticket) CatchUp() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.catchUp()
}

func (t *Ticket) catchUp() {
	if t.takeDelayed() {
		t.giveBack(t.overcharge)
	}
}

// giveBack returns some units of each limit. It undoes the latest payments first, each
// in its own window.
func (t *Ticket) giveBack(units func(limit int) int64) {
	owed := make([]int64, 0, usualLimits)
	for i := range t.op.Charges {
		owed = append(owed, units(i))
	}
	for _, p := range slices.Backward(t.settlement.additions) {
		t.undo(p, owed)
	}
	t.undo(t.admission(), owed)
}

// undo gives back as much of what is owed to each limit as a payment holds, in one
// call, and lowers owed by that.
func (t *Ticket) undo(p payment, owed []int64) {
	step := t.beginStep()
	defer step.End()
	op := &t.adjustment
	op.Charges = op.Charges[:0]
	// limits has the index of each of the op's charges.
	limits := make([]int, 0, usualLimits)
	for i := range p.charges {
		paid := &p.charges[i]
		units := min(owed[i], paid.Cost)
		if units == 0 {
			continue
		}
		op.Charges = append(op.Charges, *paid)
		owed[i], paid.Cost = owed[i]-units, paid.Cost-units
		c := &op.Charges[len(op.Charges)-1]
		if c.Cost = -units; len(p.tallies) == 0 || p.tallies[i] == nil || step.GiveBack(p.tallies[i], c) {
			limits = append(limits, i)
		} else {
			op.Charges = op.Charges[:len(op.Charges)-1]
		}
	}
	if len(op.Charges) == 0 {
		return
	}
	op.Time = t.engine.clock.Now()
	if t.engine.counter.Adjust(p.place, op, t.settlement.remoteFailed) {
		t.engine.queues.Wake(op.Charges)
		for n, i := range limits {
			t.show(i, &op.Charges[n])
		}
	} else if p.place == failover.Remote {
		t.settlement.remoteFailed = true
	}
}
