package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
)

// finalAmount returns what a finished request came to of a meter or, for one without
// a name, of its cost. An estimate is refunded if every enforced quota that counts it
// refunds it or, where there is no such quota, if any enforced limit does.
func (t *Ticket) finalAmount(m meter, end ending) int64 {
	switch {
	case t.outcome != limiter.Allowed:
		return 0
	case m.settled:
		return m.real
	case m.estimate == count.MaxCost:
		return 0 // it passed only because no limit counted it, and is no figure to bill
	}
	refunded := false
	for _, l := range t.set.Limits {
		switch {
		case l.PerRequest || l.Shadow || l.Meter != m.name:
		case t.refunds(l, end):
			refunded = true
		case l.Rule.Kind == count.Quota:
			return m.estimate
		}
	}
	if refunded {
		return 0
	}
	return m.estimate
}

// reportMeters tells the observers the final amount of each meter that a limit counts.
func (t *Ticket) reportMeters(end ending) {
	for _, m := range t.meters {
		counted := slices.Contains(t.set.Meters, m.name)
		for e := t.forwardedBy(); e != nil; e = e.forwardedBy() {
			counted = counted && !slices.Contains(e.set.Meters, m.name) // that ticket reports it
		}
		if counted {
			t.engine.observers.Metered(MeterUse{Tier: t.set.Tier, Policy: t.who.Policy, Meter: m.name, Units: t.finalAmount(m, end)})
		}
	}
}

// receipt makes that of a request that has just finished.
func (t *Ticket) receipt(end ending) *limiter.Receipt {
	who, decided := &t.who, t.Result()
	cost := meter{estimate: min(t.cost, count.MaxCost), real: t.settlement.cost, settled: t.settlement.costSettled}
	r := &limiter.Receipt{
		Subject: who.Subject, Account: who.Account, Address: who.Address, Tier: t.set.Tier, ClaimedTier: who.Tier, Policy: who.Policy,
		Outcome: t.outcome, Violated: decided.Violated(), Status: end.status, HungUp: end.hungUp, Instant: t.instant,
		Start: time.UnixMicro(t.start.Wall).UTC(), Duration: count.Duration(t.engine.clock.Now().Steady - t.start.Steady), Waited: t.waited,
		EstimatedCost: cost.estimate, Cost: t.finalAmount(cost, end),
	}
	if cost.settled {
		r.Settled = append(r.Settled, limiter.UnitCost)
	}
	for _, m := range t.meters {
		if m.estimated {
			put(&r.EstimatedMeters, m.name, m.estimate)
		}
		if m.settled {
			r.Settled = append(r.Settled, catalogtext.MeterUnit(m.name))
		}
		if m.estimated || m.settled {
			put(&r.Meters, m.name, t.finalAmount(m, end))
		}
	}
	for i, l := range t.set.Limits {
		if units := t.charged(i); l.Rule.Kind == count.Quota && units > 0 {
			put(&r.Quotas, l.Name, units)
		}
	}
	if t.forwarded != nil {
		absorb(r, t.forwarded)
	}
	return r
}

// put sets an amount in a map that may be nil.
func put(amounts *map[string]int64, name string, amount int64) {
	if *amounts == nil {
		*amounts = map[string]int64{}
	}
	(*amounts)[name] = amount
}

// absorb makes one receipt of a request's and that of the route which it was forwarded
// to. That route was charged only for what it added, so quotas add up and amounts do not.
func absorb(r, forwarded *limiter.Receipt) {
	r.Policy, r.Waited = cmp.Or(forwarded.Policy, r.Policy), r.Waited+forwarded.Waited
	r.EstimatedCost, r.Cost = max(r.EstimatedCost, forwarded.EstimatedCost), max(r.Cost, forwarded.Cost)
	for name, amount := range forwarded.EstimatedMeters {
		put(&r.EstimatedMeters, name, max(r.EstimatedMeters[name], amount))
	}
	for name, amount := range forwarded.Meters {
		put(&r.Meters, name, max(r.Meters[name], amount))
	}
	for name, units := range forwarded.Quotas {
		put(&r.Quotas, name, r.Quotas[name]+units)
	}
}

// issue passes a receipt to the application, or leaves it with the ticket of the route
// that forwarded the request, which ends later. No lock may be held.
func (t *Ticket) issue(r *limiter.Receipt) {
	if e := t.forwardedBy(); e == nil || !e.keepForwarded(r) {
		t.engine.onFinished(*r)
	}
}

// keepForwarded reports false if it is too late for the ticket's own receipt to include r.
func (t *Ticket) keepForwarded(r *limiter.Receipt) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.finished:
	case t.forwarded == nil:
		t.forwarded = r
	default:
		absorb(t.forwarded, r)
	}
	return !t.finished
}
