package engine

import (
	"slices"

	"github.com/ratelimit/ratelimit/internal/failover"
)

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
