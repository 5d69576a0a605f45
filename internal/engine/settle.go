package engine

import (
	"slices"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
)

// An account is the history of a request whose cost changed, or that is
// watched for quota alerts.
type account struct {
	settled bool
	// extras are what Settle added, oldest first. The first few are recorded.
	extras   []payment
	recorded int
	// crossings are reported at the end, unless a lower cost undoes them.
	crossings []crossing
	// storeFailed keeps one request from waiting out the deadline again and again.
	storeFailed bool
}

// A payment is one step's charges, in step with the plan's limits. Each Cost is
// what is still spent in the window that its Mark names.
type payment struct {
	charges        []count.Charge
	counter        count.Backend
	at, generation int64
}

func (t *Ticket) admission() payment {
	return payment{t.op.Charges, t.counter, t.op.Time.Wall, t.generation}
}

func (t *Ticket) ensureAccount() *account {
	if t.account == nil {
		t.account = new(account)
	}
	return t.account
}

// spent reports whether the admission charged the limit of this index.
func (t *Ticket) spent(i int) bool {
	return t.Outcome == limiter.Allowed && t.op.Charges[i].Fits && t.op.Charges[i].Cost > 0
}

// final reports whether nothing can change what the limit charged at admission.
func (l *Limit) final() bool { return l.perRequest && l.refunds == nil }

// open does the bookkeeping of a request that has just been decided.
func (t *Ticket) open() {
	for i := range t.op.Charges {
		l, c := &t.Plan.Limits[i], &t.op.Charges[i]
		switch {
		case l.Rule.Kind == count.Concurrency && t.spent(i):
			l.gauges.permits.Add(1)
		case l.Rule.Kind == count.Quota:
			var units int64
			if t.spent(i) {
				t.noteCrossings(i, c)
				if l.final() {
					units = c.Cost
				}
			}
			// Even with no units this fetches the total, which repairs a counter that was lost.
			t.engine.ledger.add(l, c, units, t.op.Time.Wall, t.generation)
		}
	}
}

// Settle replaces the estimated cost of an admitted request. After Finish it
// can only raise it, because the record of usage never goes down.
func (t *Ticket) Settle(cost int64) {
	for _, alert := range t.settle(min(cost, count.MaxCost)) {
		t.engine.onQuota(alert)
	}
}

func (t *Ticket) settle(cost int64) []limiter.QuotaAlert {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Outcome != limiter.Allowed || cost < 0 {
		return nil
	}
	t.ensureAccount().settled = true
	changes := make([]int64, len(t.op.Charges))
	for i := range changes {
		changes[i] = t.changeTo(cost, i)
	}
	if slices.ContainsFunc(changes, func(change int64) bool { return change > 0 }) {
		t.chargeExtra(func(i int) int64 { return max(changes[i], 0) })
	}
	if !t.finished {
		t.giveBack(changes)
	}
	if t.finished {
		return t.recordExtras()
	}
	return nil
}

// changeTo returns what the limit of this index must be charged to reach a cost.
func (t *Ticket) changeTo(cost int64, i int) int64 {
	l := &t.Plan.Limits[i]
	if l.perRequest || !t.op.Charges[i].Fits {
		return 0
	}
	if _, shared := t.paidUnder(l); shared {
		cost = 0 // the earlier ticket is settled too, and carries it all
	}
	for _, p := range t.account.extras {
		cost -= p.charges[i].Cost
	}
	return cost - t.op.Charges[i].Cost
}

func (t *Ticket) chargeExtra(cost func(limit int) int64) {
	extra := payment{charges: slices.Clone(t.op.Charges), counter: t.counter, generation: t.engine.generation.Load()}
	results, at := t.adjust(extra, cost)
	if results == nil && t.engine.counters.mode == FailLocal {
		extra.counter = t.engine.counters.local
		results, at = t.adjust(extra, cost)
	}
	extra.at = at
	for i := range extra.charges {
		c := &extra.charges[i]
		c.Cost, c.Result = cost(i), count.Result{}
		switch {
		case c.Cost == 0:
		case results != nil:
			c.Result = results[i]
			t.noteCrossings(i, c)
		case c.Rule.Kind == count.Quota:
			c.Mark = c.Rule.Calendar.Span(at, c.Anchor).End
		}
	}
	if results == nil {
		extra.counter = nil
	}
	t.account.extras = append(t.account.extras, extra)
}

// giveBack makes the negative changes. It undoes the latest payments first, each
// in its own window.
func (t *Ticket) giveBack(changes []int64) {
	parts := make([]int64, len(changes))
	for _, p := range slices.Backward(append([]payment{t.admission()}, t.account.extras...)) {
		if !slices.ContainsFunc(changes, func(change int64) bool { return change < 0 }) {
			return
		}
		for i := range changes {
			parts[i] = min(max(-changes[i], 0), p.charges[i].Cost)
			changes[i] += parts[i]
		}
		t.undo(p, func(i int) int64 { return parts[i] })
	}
}

// undo gives back some of each of a payment's charges.
func (t *Ticket) undo(p payment, units func(limit int) int64) {
	t.adjust(p, func(i int) int64 { return -units(i) })
	for i := range p.charges {
		p.charges[i].Cost -= units(i)
	}
}

// adjust changes a payment's counters by the given costs. It returns results in
// step with the plan, or nil if no counter took the change, and the time.
func (t *Ticket) adjust(p payment, cost func(limit int) int64) (results []count.Result, at int64) {
	e := t.engine
	op := count.Op{Time: e.clock.Now()}
	for i, c := range p.charges {
		if c.Cost = cost(i); c.Cost != 0 {
			op.Charges = append(op.Charges, c)
		}
	}
	if len(op.Charges) == 0 || p.counter == nil {
		return nil, op.Time.Wall
	}
	if !e.counters.adjust(p.counter, &op, t.account != nil && t.account.storeFailed) {
		t.ensureAccount().storeFailed = true
		return nil, op.Time.Wall
	}
	if op.Charges[0].Cost < 0 {
		e.queues.wake(op.Charges)
	}
	results = make([]count.Result, len(p.charges))
	next := op.Charges
	for i := range p.charges {
		if cost(i) != 0 {
			results[i], next = next[0].Result, next[1:]
			t.op.Charges[i].Used, t.op.Charges[i].Reset = results[i].Used, results[i].Reset
		}
	}
	return results, op.Time.Wall
}

// Finish ends the request: it frees permits, refunds by status unless the
// client has hung up, and records the final cost. Later calls do nothing.
func (t *Ticket) Finish(status int, hungUp bool) {
	if !t.NeedsFinish() {
		return
	}
	for _, alert := range t.finish(status, hungUp) {
		t.engine.onQuota(alert)
	}
}

// NeedsFinish reports whether Finish has anything to do.
func (t *Ticket) NeedsFinish() bool { return t.Plan != nil && t.Plan.needsFinish }

func (t *Ticket) finish(status int, hungUp bool) []limiter.QuotaAlert {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished || t.Outcome != limiter.Allowed {
		return nil
	}
	t.finished = true

	settled := t.account != nil && t.account.settled
	returned := func(i int) int64 {
		l := &t.Plan.Limits[i]
		refund := !hungUp && l.refunded(status) && (l.perRequest || !settled)
		if t.spent(i) && (refund || l.Rule.Kind == count.Concurrency) {
			return t.op.Charges[i].Cost
		}
		return 0
	}
	anything := false
	for i := range t.op.Charges {
		anything = anything || returned(i) > 0
		if l := &t.Plan.Limits[i]; l.Rule.Kind == count.Concurrency && t.spent(i) {
			l.gauges.permits.Add(-1)
		}
	}
	if anything {
		t.undo(t.admission(), returned)
	}
	t.record(t.admission())
	return t.recordExtras()
}

func (t *Ticket) record(p payment) {
	for i := range p.charges {
		l, c := &t.Plan.Limits[i], &p.charges[i]
		if l.Rule.Kind == count.Quota && !l.final() && t.op.Charges[i].Fits && c.Cost > 0 {
			t.engine.ledger.add(l, c, c.Cost, p.at, p.generation)
		}
	}
}

// recordExtras closes the account, and returns the alerts that still hold.
func (t *Ticket) recordExtras() []limiter.QuotaAlert {
	a := t.account
	if a == nil {
		return nil
	}
	for _, p := range a.extras[a.recorded:] {
		t.record(p)
	}
	a.recorded = len(a.extras)
	return t.alerts()
}
