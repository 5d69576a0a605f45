package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
)

// ErrUnknownPolicy is returned for a Strict ticket whose policy is not in the catalog.
var ErrUnknownPolicy = errors.New("the catalog has no such policy")

// A Ticket is one request. Its holder sets the exported fields, calls Admit
// and, whatever that answers, Finish.
type Ticket struct {
	limiter.Request
	// Keyer, if set, stands in for the request's Address and Keys.
	Keyer Keyer
	// Cost is not negative.
	Cost int64
	// Strict makes an unknown policy an error; otherwise the tier's limits apply.
	Strict bool
	// Paid is an earlier ticket of the same request, whose charges count toward this one's.
	Paid *Ticket
	// momentary work is over once it is allowed, and so takes no permit.
	momentary bool

	// Outcome and Plan are set by Admit. Plan.Limits and Charges run in step.
	Outcome limiter.Outcome
	Plan    *Plan

	engine *Engine
	op     count.Op
	// counter took the charges. It is nil if they were admitted uncounted.
	counter    count.Backend
	generation int64

	mu       sync.Mutex
	finished bool
	// account is made when a request is settled or crosses a threshold.
	account *account
}

// Clear makes a finished ticket as new, but for the memory that it can reuse.
func (t *Ticket) Clear() {
	charges := t.op.Charges[:0]
	*t = Ticket{}
	t.op.Charges = charges
}

// Charges returns what each limit said.
func (t *Ticket) Charges() []count.Charge { return t.op.Charges }

// Time returns when the request was decided, by the counter's clock.
func (t *Ticket) Time() int64 { return t.op.Time.Wall }

// Counted reports whether a counter answered, so that Charges has results.
func (t *Ticket) Counted() bool { return t.counter != nil }

// Admit decides the request, waiting in a queue if its limits have one.
func (e *Engine) Admit(ctx context.Context, t *Ticket, now count.Instant) error {
	t.engine, t.op.Time = e, now
	if err := e.resolve(t); err != nil {
		return err
	}
	if t.Keyer != nil && t.Keys != nil {
		// A key may come from the body, which the client can send as slowly as it likes.
		t.op.Time = e.clock.Now()
	}
	var waited time.Duration
	if t.Plan.queued {
		waited = e.takeInTurn(ctx, t)
	} else {
		e.take(t)
	}
	if t.Plan.needsFinish {
		t.open()
	}
	if observers := e.observers.decided.Load(); observers != nil {
		t.announce(*observers, waited)
	}
	return nil
}

// announce frees the ticket's permits if an observer panics.
func (t *Ticket) announce(observers []func(limiter.Event), waited time.Duration) {
	returned := false
	defer func() {
		if !returned {
			t.Finish(http.StatusInternalServerError, false)
		}
	}()
	event := t.event(waited)
	for _, observe := range observers {
		observe(event)
	}
	returned = true
}

// resolve finds the ticket's plan and whose counters it charges.
func (e *Engine) resolve(t *Ticket) error {
	s := e.snapshot.Load()
	var terms terms
	s.findTerms(&terms, t.Subject, t.Account, t.Tier, t.op.Time.Wall)
	plan, known := s.plan(&e.compiler, &terms, t.Policy)
	if !known {
		if err := e.unknownPolicy(s, t); err != nil {
			return err
		}
	}
	t.Plan = plan
	t.op.Charges = slices.Grow(t.op.Charges[:0], len(plan.Limits))[:len(plan.Limits)]
	for i := range plan.Limits {
		l, c := &plan.Limits[i], &t.op.Charges[i]
		t.address(c, l, &terms)
		c.Cost = t.costUnder(l)
	}
	return nil
}

func (e *Engine) unknownPolicy(s *snapshot, t *Ticket) error {
	// Only routes are logged: their names are few, and have no caller to return an error to.
	if t.Keyer != nil {
		if _, logged := s.missing.LoadOrStore(t.Policy, true); !logged {
			e.log.Error("ratelimit: a route names a policy that the catalog lacks; add it, or correct the route",
				"policy", t.Policy)
		}
	}
	if t.Strict && t.Plan == nil {
		return fmt.Errorf("ratelimit: policy %q: %w; add it, or correct the name", t.Policy, ErrUnknownPolicy)
	}
	return nil
}

func (t *Ticket) costUnder(l *Limit) int64 {
	cost := min(t.Cost, count.MaxCost)
	if l.perRequest {
		if cost = 1; t.momentary && l.Rule.Kind == count.Concurrency {
			return 0
		}
	}
	if t.Paid != nil {
		paid, _ := t.paidUnder(l)
		cost = max(cost-paid, 0)
	}
	return cost
}

// paidUnder returns what the request's earlier tickets charged the limit, and
// whether any of them has it.
func (t *Ticket) paidUnder(l *Limit) (units int64, shared bool) {
	for paid := t.Paid; paid != nil; paid = paid.Paid {
		for i := range paid.op.Charges {
			if paid.Plan.Limits[i].Name == l.Name {
				units, shared = units+paid.op.Charges[i].Cost, true
			}
		}
	}
	return units, shared
}

// take makes one attempt at the ticket's charges.
func (e *Engine) take(t *Ticket) {
	t.generation = e.generation.Load()
	t.counter = e.counters.take(&t.op)
	switch {
	case t.counter == nil && e.counters.mode == FailClosed:
		t.Outcome = limiter.Unavailable
	case t.op.Allowed:
		t.Outcome = limiter.Allowed
	default:
		t.Outcome = limiter.Refused
	}
}
