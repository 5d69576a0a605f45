package engine

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/limiter"
)

// Allow decides work that is over as soon as it is allowed, into d.
func (e *Engine) Allow(ctx context.Context, request *limiter.Request, cost int64, d *limiter.Decision) error {
	t, ok := e.tickets.Get().(*Ticket)
	if !ok {
		t = &Ticket{momentary: true}
	}
	err := e.Begin(ctx, t, request, cost, d)
	if t.NeedsFinish() {
		t.Finish(http.StatusOK, false)
		t.finished, t.account = false, nil
	}
	t.Plan = nil
	e.tickets.Put(t)
	return err
}

// Begin decides work that runs until its ticket is finished, into d.
func (e *Engine) Begin(ctx context.Context, t *Ticket, request *limiter.Request, cost int64, d *limiter.Decision) error {
	if cost < 0 {
		return fmt.Errorf("ratelimit: the cost is %d; want zero or more", cost)
	}
	t.Request, t.Cost, t.Strict = *request, cost, true
	if t.Policy != "" {
		t.Policy = strings.ToLower(t.Policy)
	}
	if err := e.Admit(ctx, t, e.clock.Now()); err != nil {
		return err
	}
	t.Describe(d)
	switch {
	case d.Allowed:
		return nil
	case t.Outcome == limiter.Unavailable:
		return ErrUnavailable
	case t.Outcome == limiter.Abandoned:
		return ctx.Err()
	default:
		return nil
	}
}
