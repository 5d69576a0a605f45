package engine

import (
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/limiter"
)

// open notes the permits and the quota usage of a request that has just been allowed.
func (t *Ticket) open() {
	t.keepHeadrooms()
	for i, l := range t.set.Limits {
		c := &t.op.Charges[i]
		switch {
		case t.holdsPermit(i):
			t.engine.permitsOf(l.Name).Add(1)
		case l.Rule.Kind == count.Quota && t.spent(i):
			t.noteCrossings(i, c)
			// Use that nothing can change is saved now, so that a crash does not lose it.
			if len(t.tallies) > 0 && l.FinalOnAdmission() {
				t.engine.recorder.Finish(t.tallies[i], l, c, t.op.Time.Wall, t.headrooms[i].Take(c.Cost))
			}
		}
	}
}

// An ending is how a request ended.
type ending struct {
	status int
	hungUp bool
}

// Finish ends the request: it frees permits, refunds by status unless the client
// has hung up, records the final cost and issues the receipt. Later calls do nothing.
func (t *Ticket) Finish(status int, hungUp bool) {
	alerts, receipt := t.finish(ending{status, hungUp})
	if receipt != nil {
		// It is issued even if the application's alert panics.
		defer t.issue(receipt)
	}
	t.engine.alert(alerts)
}

func (t *Ticket) finish(end ending) (alerts []limiter.QuotaAlert, receipt *limiter.Receipt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished || !t.concluded {
		return nil, nil
	}
	if t.finished = true; t.outcome == limiter.Allowed && t.set.NeedsFinish {
		t.release(end)
		t.record(t.admission())
		alerts = t.recordAdditions()
		t.reportBeyondAllowance()
	}
	if t.outcome == limiter.Allowed && len(t.meters) > 0 {
		t.reportMeters(end)
	}
	if t.engine.onFinished != nil {
		receipt = t.receipt(end)
	}
	return alerts, receipt
}

// holdsPermit reports whether the limit of this index gave the request a permit, which it still has.
func (t *Ticket) holdsPermit(i int) bool {
	return t.set.Limits[i].Rule.Kind == count.Concurrency && t.spent(i)
}

// release frees the request's permits, and makes its refunds and any delayed give-back.
func (t *Ticket) release(end ending) {
	delayed := t.endDelay()
	t.giveBack(func(i int) int64 {
		switch l := t.set.Limits[i]; {
		case t.holdsPermit(i):
			t.engine.permitsOf(l.Name).Add(-1)
			return t.op.Charges[i].Cost
		case t.spent(i) && t.refunds(l, end):
			return t.op.Charges[i].Cost
		case delayed:
			return t.overcharge(i)
		}
		return 0
	})
}

// refunds reports whether a limit gives its charge back. What was settled stays.
func (t *Ticket) refunds(l *rules.Limit, end ending) bool {
	if end.hungUp || !l.Refunds(end.status) {
		return false
	}
	_, settled := t.settledAmount(l)
	return !settled
}

// record passes what is left of a payment to the record of usage.
func (t *Ticket) record(p payment) {
	for i, tally := range p.tallies {
		l, c := t.set.Limits[i], &p.charges[i]
		if l.Rule.Kind == count.Quota && !l.FinalOnAdmission() && t.op.Charges[i].Fits && c.Cost > 0 {
			t.engine.recorder.Finish(tally, l, c, t.chargedAt(p, i), t.headrooms[i].Take(c.Cost))
		}
	}
}

// recordAdditions records the payments that Settle has made since the last call,
// and returns the alerts that still hold.
func (t *Ticket) recordAdditions() []limiter.QuotaAlert {
	s := &t.settlement
	for _, p := range s.additions[s.recorded:] {
		t.record(p)
	}
	s.recorded = len(s.additions)
	return t.alerts()
}
