package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/failover"
	"github.com/ratelimit/ratelimit/internal/queue"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/internal/usage"
	"github.com/ratelimit/ratelimit/limiter"
)

// ErrUnknownPolicy is returned for a Strict request whose policy is not in the catalog.
var ErrUnknownPolicy = errors.New("the catalog has no such policy")

// MaxName is the longest name of a policy or a meter, in bytes.
const MaxName = catalogtext.MaxName

// shortened cuts a name that may come from a client down to what an error or a log can hold.
func shortened(name string) string {
	if len(name) > MaxName {
		return name[:MaxName] + "…"
	}
	return name
}

// Admit decides a request into a zero ticket, and waits in a queue if its limits have one.
func (e *Engine) Admit(ctx context.Context, r *Request, t *Ticket) error {
	mayWait, err := e.Try(r, t)
	if mayWait {
		t.await(ctx)
	}
	return err
}

// Try is Admit that never blocks. If it reports that the request may wait, the
// ticket is not decided until the [Wait] from [Ticket.Wait] has ended.
func (e *Engine) Try(r *Request, t *Ticket) (mayWait bool, err error) {
	t.who.Request = r.Request
	t.engine, t.who.Keyer, t.op.Time = e, r.Keyer, r.At
	t.cost, t.earlier, t.start = r.Cost, r.Earlier, r.At
	t.instant, t.endsSoon, t.clientChose = r.Instant, r.EndsSoon, r.ClientChose
	if !t.resolve(r.Strict) {
		return false, fmt.Errorf("ratelimit: policy %q: %w; add it, or correct the name", shortened(r.Policy), ErrUnknownPolicy)
	}
	if r.Keyer != nil && t.who.Keys != nil {
		// A key may come from the body, which the client can send as slowly as it likes.
		t.op.Time = e.clock.Now()
	}
	t.takeInTurn(nil)
	if t.outcome == limiter.Refused && t.set.HasQueue {
		if queue.CanWait(t.attempt()) {
			return true, nil
		}
		t.allowForWaiters(false)
	}
	t.conclude(0)
	return false, nil
}

// resolve finds the request's limits, and the counter and cost of each. If strict,
// it reports false for an unknown policy.
func (t *Ticket) resolve(strict bool) bool {
	snapshot := t.engine.snapshot()
	caller := snapshot.Resolve(&t.who.Request, t.op.Time.Wall)
	set, known := snapshot.Limits(&caller, t.who.Policy)
	if !known && t.clientChose {
		t.unknownChoice, t.who.Policy, t.who.Meters = true, "", nil
	} else if !known {
		// Only routes are logged: their names are few, and have no caller to return an error to.
		if t.who.Keyer != nil {
			t.engine.logMissingPolicy(snapshot, t.who.Policy)
		}
		if strict {
			return false
		}
	}
	t.set, t.terms, t.followsAccount = set, t.terms[:0], false
	t.op.Charges = slices.Grow(t.op.Charges[:0], len(set.Limits))[:len(set.Limits)]
	for i, l := range set.Limits {
		c := &t.op.Charges[i]
		t.who.PointCharge(c, l, &caller)
		c.Cost, c.NeedsRoom = t.costUnder(l)
		if c.Epoch = 0; l.Rule.Kind == count.Quota {
			t.resolveQuota(i, &caller)
		}
	}
	if t.earlier != nil {
		t.deductPaid()
	}
	return true
}

// logMissingPolicy logs once for each version of the catalog.
func (e *Engine) logMissingPolicy(s *rules.Snapshot, policy string) {
	if last, _ := e.missingPolicies.Swap(policy, s.Catalog()); last != s.Catalog() {
		e.log.Error("ratelimit: a route names a policy that the catalog lacks; add it, or correct the route", "policy", policy)
	}
}

// costUnder returns what a limit is charged, and whether it must have room even if that is nothing.
func (t *Ticket) costUnder(l *rules.Limit) (cost int64, needsRoom bool) {
	switch {
	case l.Meter != "":
		estimate, named := amountIn(t.who.Meters, l.Meter)
		return boundedEstimate(estimate), named || l.InPolicy
	case !l.PerRequest:
		return min(t.cost, count.MaxCost), false
	case t.instant && l.Rule.Kind == count.Concurrency:
		return 0, false
	default:
		return 1, false
	}
}

// take makes one attempt at the ticket's charges, and tells the recorder of those to quotas.
func (t *Ticket) take() {
	recorder := t.engine.recorder
	if t.tallies = t.tallies[:0]; recorder == nil || !t.set.HasQuota {
		t.charge()
		return
	}
	step := recorder.Begin()
	defer step.End()
	tag(step, t.op.Charges)
	t.charge()

	t.tallies = append(t.tallies, make([]*usage.Tally, len(t.op.Charges))...)
	for i, l := range t.set.Limits {
		switch c := &t.op.Charges[i]; {
		case l.Rule.Kind != count.Quota:
		case t.spent(i) && !t.op.Look:
			t.tallies[i] = step.Spent(t.basis(i), c, t.op.Time.Wall)
		default:
			step.NotSpent(t.basis(i), c, t.op.Time.Wall)
		}
	}
}

// tag marks the charges of quotas as belonging to a step.
func tag(step usage.Step, charges []count.Charge) {
	for i := range charges {
		if c := &charges[i]; c.Rule.Kind == count.Quota {
			step.Tag(c)
		}
	}
}

// charge asks the counter, and sets the outcome.
func (t *Ticket) charge() {
	e := t.engine
	t.place = e.counter.Take(&t.op)
	switch {
	case t.set.Denied:
		t.outcome = limiter.Denied
	case t.place == failover.Nowhere && e.counter.FailsClosed():
		t.outcome = limiter.Unavailable
	case t.op.Allowed:
		t.outcome = limiter.Allowed
	default:
		t.outcome = limiter.Refused
	}
}

// conclude does the bookkeeping of a request whose outcome is final, and tells the observers.
func (t *Ticket) conclude(waited time.Duration) {
	t.concluded, t.waited = true, waited
	if t.outcome == limiter.Refused && t.earlier != nil {
		t.markNeverFitting()
	}
	if len(t.who.Meters) > 0 {
		t.keepEstimates()
	}
	if t.outcome == limiter.Allowed && t.set.NeedsFinish {
		t.open()
	}
	t.recordActivity()
	e := t.engine
	if t.who.Subject == "" && (e.onDecision != nil || e.onFinished != nil) {
		t.who.ClientAddress()
	}
	if e.observers.WatchDecisions() {
		e.observers.Decided(Decision{Result: *t.Result(), Policy: t.who.Policy, Waited: waited})
	}
	if e.onDecision != nil {
		t.announce()
	}
	if t.outcome == limiter.Refused && e.onQuotaRefused != nil {
		t.alertRefusals()
	}
}

// announce passes the decision to the application. If that panics, it frees the ticket's permits.
func (t *Ticket) announce() {
	returned := false
	defer func() {
		if !returned {
			t.Finish(http.StatusInternalServerError, false)
		}
	}()
	who, r := &t.who, t.Result()
	t.engine.onDecision(limiter.Event{
		Subject: who.Subject, Account: who.Account, Address: who.Address, Tier: r.Tier(), ClaimedTier: who.Tier,
		Policy: who.Policy, Cost: t.cost, Outcome: t.outcome, Waited: t.waited, Limits: r.Verdicts(),
	})
	returned = true
}
