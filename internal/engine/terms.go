package engine

import (
	"github.com/ratelimit/ratelimit/internal/balance"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/internal/usage"
	"github.com/ratelimit/ratelimit/limiter"
)

// applyTerms gives a quota's charge the rule that its owner's credits, overage and
// restarted periods call for, and returns what it is then made under.
func (e *Engine) applyTerms(l *rules.Limit, c *count.Charge, caller *rules.Caller, now int64) usage.Basis {
	basis := usage.Basis{Limit: l}
	var restart *feed.Restart
	if l.Rule.Calendar.FollowsAnchor() {
		restart, basis.AnchoredBy = caller.RestartOf(c.Owner)
	}
	if basis.Terms = e.balances.Terms(l, c, restart, now); basis.Terms != nil {
		c.Rule = &basis.Terms.Rule
	}
	return basis
}

// follow passes on what a poll has found. If that gives a customer overage, what they have
// left depends on their record, so it has that read before their next request.
func (e *Engine) follow(update *feed.Update) {
	e.recorder.Apply(update)
	snapshot, now := e.snapshot(), e.clock.Now().Wall
	for _, change := range update.Overrides {
		if change.Override == nil {
			continue
		}
		for _, name := range rules.OverageIn(change.Override) {
			who := rules.Request{Request: limiter.Request{Subject: change.Customer.Subject, Account: change.Customer.Account}}
			caller := snapshot.Resolve(&who.Request, now)
			if l := snapshot.Limit(&caller, name); l != nil && l.Rule.Kind == count.Quota {
				var c count.Charge
				who.PointLook(&c, l, &caller)
				basis := e.applyTerms(l, &c, &caller, now)
				c.Mark = c.Rule.Calendar.Span(now, c.Anchor).End
				e.recorder.Looked(basis, &c, now)
			}
		}
	}
}

// resolveQuota applies the terms of the quota of this index, and keeps them.
func (t *Ticket) resolveQuota(i int, caller *rules.Caller) {
	basis := t.engine.applyTerms(t.set.Limits[i], &t.op.Charges[i], caller, t.op.Time.Wall)
	if basis.AnchoredBy != "" {
		t.followsAccount = true
	}
	if basis.Terms != nil {
		if len(t.terms) == 0 {
			t.terms = append(t.terms, make([]*balance.Terms, len(t.op.Charges))...)
		}
		t.terms[i] = basis.Terms
	}
}

// termsOf returns those of the limit of this index, which may be nil.
func (t *Ticket) termsOf(i int) *balance.Terms {
	if len(t.terms) == 0 {
		return nil
	}
	return t.terms[i]
}

// basis returns what the quota of this index was admitted under.
func (t *Ticket) basis(i int) usage.Basis {
	basis := usage.Basis{Limit: t.set.Limits[i], Terms: t.termsOf(i)}
	if t.followsAccount && t.op.Charges[i].Owner.Kind == count.Subject && basis.Limit.Rule.Calendar.FollowsAnchor() {
		basis.AnchoredBy = t.who.Account
	}
	return basis
}

// headroom returns what the quota of this index had left before the request, short of
// overage. It is right only while the charge has the results of its admission.
func (t *Ticket) headroom(i int) feed.Within {
	c, terms := &t.op.Charges[i], t.termsOf(i)
	before := max(c.Used-c.Cost, 0)
	allowance := max(t.set.Limits[i].Amount+terms.BeyondAllowance()-before, 0)
	return feed.Within{Allowance: allowance, Prepaid: allowance + terms.Parts(before).CreditsLeft}
}

// keepHeadrooms notes the headroom of each recorded quota of a request that has just been allowed.
func (t *Ticket) keepHeadrooms() {
	t.headrooms = append(t.headrooms, make([]feed.Within, len(t.tallies))...)
	for i := range t.headrooms {
		if t.set.Limits[i].Rule.Kind == count.Quota {
			t.headrooms[i] = t.headroom(i)
		}
	}
}

// reportBeyondAllowance tells the observers what a finished request took of credits and overage.
func (t *Ticket) reportBeyondAllowance() {
	for i, terms := range t.terms {
		if !terms.Apply() {
			continue
		}
		used := t.op.Charges[i].Used
		before, after := terms.Parts(max(used-t.charged(i), 0)), terms.Parts(used)
		t.engine.observers.WentBeyond(BeyondAllowance{
			Tier: t.set.Tier, Limit: t.set.Limits[i].Name,
			FromCredits: after.FromCredits - before.FromCredits, Overage: after.Overage - before.Overage, Excess: after.Excess - before.Excess,
		})
	}
}
