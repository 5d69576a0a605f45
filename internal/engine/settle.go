package engine

import (
	"slices"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/failover"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/internal/usage"
	"github.com/ratelimit/ratelimit/limiter"
)

// usualLimits is how many limits a request can have before its work needs the heap.
const usualLimits = 8

// A settlement is what has happened to a request's cost since it was admitted.
type settlement struct {
	// cost is the real one, if costSettled is set.
	cost        int64
	costSettled bool
	// additions are what Settle charged on top, oldest first. The first few are recorded.
	additions []payment
	recorded  int
	// crossings are reported at the end, unless a lower cost undoes them.
	crossings []crossing
	// remoteFailed keeps one request from waiting out the deadline again and again.
	remoteFailed bool
	delayed      delayedGiveBack
}

// A payment is one step's charges, in step with the ticket's limits. Each Cost is
// what is still spent in the window that its Mark names.
type payment struct {
	charges []count.Charge
	place   failover.Place
	at      int64
	// tallies is in step too, or empty if nothing is recorded.
	tallies []*usage.Tally
}

// beginStep starts a step of the recorder, unless the ticket has nothing to record.
func (t *Ticket) beginStep() usage.Step {
	if len(t.tallies) == 0 {
		return usage.Step{}
	}
	return t.engine.recorder.Begin()
}

func (t *Ticket) admission() payment {
	return payment{t.op.Charges, t.place, t.op.Time.Wall, t.tallies}
}

// chargedAt returns when a payment to the quota of this index counts as made. One in the estimate's
// period counts from the admission, so that the two stay together if a restart closes that period.
func (t *Ticket) chargedAt(p payment, i int) int64 {
	if p.charges[i].Mark == t.op.Charges[i].Mark {
		return t.op.Time.Wall
	}
	return p.at
}

// Settle replaces the estimated cost of an admitted request. After Finish it
// can only raise it, because the record of usage never goes down.
func (t *Ticket) Settle(cost int64) {
	if cost >= 0 {
		t.engine.alert(t.settle(func() { t.settlement.cost, t.settlement.costSettled = min(cost, count.MaxCost), true }))
	}
}

// SettleMeters is Settle for each meter that it names. It ignores negative amounts.
func (t *Ticket) SettleMeters(amounts map[string]int64) {
	t.engine.alert(t.settle(func() {
		t.eachMeter(amounts, func(m *meter, amount int64) {
			if amount >= 0 {
				m.real, m.settled = min(amount, count.MaxCost), true
			}
		})
	}))
}

// settledAmount returns the real amount of what a limit counts, if that has been given.
func (t *Ticket) settledAmount(l *rules.Limit) (amount int64, settled bool) {
	if l.PerRequest {
		return 0, false
	}
	if l.Meter == "" {
		return t.settlement.cost, t.settlement.costSettled
	}
	if m := t.meter(l.Meter); m != nil {
		return m.real, m.settled
	}
	return 0, false
}

// settle has note set some real amounts, and brings every limit to its own.
func (t *Ticket) settle(note func()) []limiter.QuotaAlert {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.outcome != limiter.Allowed {
		return nil
	}
	note()
	var rises, falls bool
	for i := range t.op.Charges {
		change := t.changeTo(i)
		rises, falls = rises || change > 0, falls || change < 0
	}
	if rises {
		t.chargeMore(func(i int) int64 { return max(t.changeTo(i), 0) })
	}
	switch {
	case t.finished:
		return t.recordAdditions()
	case falls && t.mayDelayGiveBack():
		t.delayGiveBack()
	case falls:
		t.giveBack(t.overcharge)
	}
	return nil
}

// overcharge returns how much more the limit of this index holds than its settled amount.
func (t *Ticket) overcharge(i int) int64 { return max(-t.changeTo(i), 0) }

// changeTo returns what the limit of this index must be charged to reach its settled amount.
func (t *Ticket) changeTo(i int) int64 {
	cost, settled := t.settledAmount(t.set.Limits[i])
	if !settled || !t.op.Charges[i].Fits {
		return 0
	}
	if t.carried != nil && t.carried[i] {
		cost = 0 // the earlier ticket is settled too, and carries it all
	}
	return cost - t.charged(i)
}

// charged returns what the limit of this index holds against the request now.
func (t *Ticket) charged(i int) (units int64) {
	if t.spent(i) {
		units = t.op.Charges[i].Cost
	}
	for _, p := range t.settlement.additions {
		units += p.charges[i].Cost
	}
	return units
}

// chargeMore makes a further payment, whether the limits have room for it or not.
func (t *Ticket) chargeMore(cost func(limit int) int64) {
	p := payment{charges: slices.Clone(t.op.Charges), tallies: make([]*usage.Tally, len(t.tallies))}
	op := count.Op{Time: t.engine.clock.Now()}
	for i := range p.charges {
		c := &p.charges[i]
		if c.Cost, c.Result = cost(i), (count.Result{}); c.Cost > 0 {
			op.Charges = append(op.Charges, *c)
		}
	}
	step := t.beginStep()
	defer step.End()
	if len(p.tallies) > 0 {
		tag(step, op.Charges)
	}
	p.place = t.engine.counter.Add(t.place, &op, t.settlement.remoteFailed)
	p.at = op.Time.Wall
	t.settlement.remoteFailed = t.settlement.remoteFailed || p.place != t.place

	answered := op.Charges
	for i, l := range t.set.Limits {
		c := &p.charges[i]
		if c.Cost == 0 {
			continue
		}
		if *c, answered = answered[0], answered[1:]; p.place != failover.Nowhere {
			t.show(i, c)
			t.noteCrossings(i, c)
		}
		if len(p.tallies) > 0 && l.Rule.Kind == count.Quota {
			p.tallies[i] = step.Spent(t.basis(i), c, t.chargedAt(p, i))
		}
	}
	t.settlement.additions = append(t.settlement.additions, p)
}

// show makes the ticket's result show a counter's latest answer for the limit of this index.
func (t *Ticket) show(i int, answer *count.Charge) {
	t.op.Charges[i].Used, t.op.Charges[i].Reset = answer.Used, answer.Reset
}
