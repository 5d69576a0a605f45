package balance

import (
	"math"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/limiter"
)

// clockMargin is how far the counter's clock is allowed to be behind ours.
const clockMargin = int64(10 * time.Minute / time.Microsecond)

// Terms are what is in force for one request under one quota, where that is more than
// the quota's limit says. Nil Terms mean that it is not. They never change.
type Terms struct {
	// Rule is the one to charge. Its Limit is the cap on all of the period's use.
	Rule count.Rule
	// RestartedAt is the time of the restart that applies, or zero.
	RestartedAt int64
	// At is when the terms were made. The owner then had the credits of this Edition,
	// of which the first expires at ValidUntil. Both are zero if they had none.
	At, Edition, ValidUntil int64

	allowance, credits, maxOverage int64
	recorded                       feed.Period
}

// Terms returns those of a charge to a quota. restart may be nil.
func (t *Table) Terms(l *rules.Limit, c *count.Charge, restart *feed.Restart, now int64) *Terms {
	if !c.Owner.Kind.Identified() {
		return nil
	}
	balances := t.of(c.Owner)
	if balances == nil && l.MaxOverage == 0 && restart == nil {
		return nil
	}
	terms := &Terms{Rule: l.Rule, At: now, allowance: l.Amount}
	if restart != nil {
		terms.RestartedAt, terms.Rule.ID = restart.At, count.RestartedID(l.Rule.ID, restart.At)
		if now < restart.Anchor+clockMargin {
			terms.Rule.Calendar = l.Rule.Calendar.StartingEarly(restart.Anchor, restart.At)
		}
	}
	if l.Shadow {
		return terms
	}
	if i := indexOf(balances, l.Name); i >= 0 {
		terms.take(&balances[i], l.Rule.ID)
	}
	// Saving moves units from one term to another, so the sum holds however old the figures are.
	if terms.maxOverage = l.MaxOverage; terms.Apply() {
		p := terms.recorded
		fromAllowance := p.Used - p.FromCredits - p.Overage - p.Excess
		terms.Rule.Limit = min(max(l.Amount, fromAllowance)+p.FromCredits+terms.credits+max(l.MaxOverage, p.Overage)+p.Excess, count.MaxUsed)
	}
	if c.Cost == count.MaxCost { // it stands for what must fit nowhere
		terms.Rule.Limit = min(terms.Rule.Limit, limiter.MaxAmount)
	}
	return terms
}

// take reads the live credits and the running period from a balance.
func (t *Terms) take(b *balance, ruleID uint64) {
	for _, credit := range b.credits {
		if credit.Expires > t.At {
			if t.credits == 0 {
				t.Edition, t.ValidUntil = b.edition, credit.Expires
			}
			t.credits = min(t.credits+credit.Left, count.MaxUsed)
		}
	}
	end := int64(math.MaxInt64)
	for _, p := range b.periods {
		if p.ruleID == ruleID && t.At < p.End && p.End < end && p.Start >= t.RestartedAt {
			t.recorded, end = p.Period, p.End
		}
	}
}

// Apply reports whether credits or overage have a part in the quota.
func (t *Terms) Apply() bool {
	return t != nil && t.credits+t.maxOverage+t.recorded.FromCredits+t.recorded.Overage > 0
}

// MaxOverage returns the cap on the period's overage.
func (t *Terms) MaxOverage() int64 {
	if t == nil {
		return 0
	}
	return t.maxOverage
}

// BeyondAllowance returns the recorded use that is not the allowance's.
func (t *Terms) BeyondAllowance() int64 {
	if !t.Apply() {
		return 0
	}
	return t.recorded.FromCredits + t.recorded.Overage + t.recorded.Excess
}

// Bought returns all that the customer has for the period, spent or not. Unlike the
// cap, it does not grow with excess.
func (t *Terms) Bought() int64 {
	return t.allowance + t.recorded.FromCredits + t.credits + t.maxOverage
}

// SplitAlike reports whether the database would split units under either terms in the
// same way, given the same allowance. Either may be nil.
func (t *Terms) SplitAlike(other *Terms) bool {
	if t == nil || other == nil {
		return t == other
	}
	return t.maxOverage == other.maxOverage && t.Edition == other.Edition && t.ValidUntil == other.ValidUntil
}

// Parts splits a counter's use. What the record does not have yet is split as the database will.
func (t *Terms) Parts(used int64) limiter.QuotaParts {
	if !t.Apply() {
		return limiter.QuotaParts{}
	}
	p, rest := t.recorded, used
	take := func(most int64) int64 {
		taken := min(rest, max(most, 0))
		rest -= taken
		return taken
	}
	// The recorded use comes first. A counter that has just been wiped holds less than that.
	parts := limiter.QuotaParts{Allowance: t.allowance, MaxOverage: t.maxOverage}
	parts.FromCredits, parts.Overage = take(p.FromCredits), take(p.Overage)
	parts.FromAllowance = take(p.Used - t.BeyondAllowance())
	parts.Excess = take(p.Excess)

	parts.FromAllowance += take(t.allowance - parts.FromAllowance)
	spent := take(t.credits)
	parts.FromCredits, parts.CreditsLeft = parts.FromCredits+spent, t.credits-spent
	parts.Overage += take(t.maxOverage - parts.Overage)
	parts.Excess += rest
	return parts
}
