package engine

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
)

// Allow decides work that is over as soon as it is allowed, into d.
func (e *Engine) Allow(ctx context.Context, request *limiter.Request, cost int64, d *limiter.Decision) error {
	if e.allowLone(request, cost, d) {
		return nil
	}
	t, ok := e.tickets.Get().(*Ticket)
	if !ok {
		t = new(Ticket)
	}
	t.momentary = true
	err := e.Begin(ctx, t, request, cost, d)
	t.Finish(http.StatusOK, false)
	t.Clear()
	e.tickets.Put(t)
	return err
}

// allowLone reports whether it has allowed the request. It takes the commonest
// case, one limit in memory that has room, without a ticket, which halves its cost.
func (e *Engine) allowLone(request *limiter.Request, cost int64, d *limiter.Decision) bool {
	if e.counters.remote != nil || request.Subject == "" || cost < 1 || cost > limiter.MaxAmount || e.observers.decided.Load() != nil {
		return false
	}
	now, s := e.clock.Now(), e.snapshot.Load()
	var terms terms
	s.findTerms(&terms, request.Subject, request.Account, request.Tier, now.Wall)
	plan, known := s.plan(&e.compiler, &terms, request.Policy)
	if !known || !plan.lone {
		return false
	}
	l := &plan.Limits[0]
	if l.perRequest {
		cost = 1
	}
	used, reset, spent := e.counters.local.Spend(&l.Rule, request.Subject, cost, now.Steady)
	if spent {
		d.Allowed, d.Tier = true, plan.Tier
		d.Limit.Name, d.Limit.Amount, d.Limit.Used, d.Limit.Remaining, d.Limit.Reset = l.Name, l.Amount, used, l.Amount-used, count.Duration(reset)
	}
	return spent
}

// Begin decides work that runs until its ticket is finished, into d.
func (e *Engine) Begin(ctx context.Context, t *Ticket, request *limiter.Request, cost int64, d *limiter.Decision) error {
	if cost < 0 {
		return fmt.Errorf("ratelimit: the cost is %d; want zero or more", cost)
	}
	t.Request, t.Cost, t.Strict = *request, cost, true
	t.Policy = strings.ToLower(t.Policy)
	if err := e.Admit(ctx, t, e.clock.Now()); err != nil {
		return err
	}
	t.Describe(d)
	switch t.Outcome {
	case limiter.Unavailable:
		return ErrUnavailable
	case limiter.Abandoned:
		return ctx.Err()
	default:
		return nil
	}
}
