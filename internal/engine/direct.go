package engine

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/ratelimit/ratelimit/limiter"
)

// Allow decides work that is over as soon as it is allowed, into a Decision that is
// zero but for any room in its Limits.
func (e *Engine) Allow(ctx context.Context, who *limiter.Request, cost int64, d *limiter.Decision) error {
	t := e.NewTicket()
	err := e.decide(ctx, &Request{Request: *who, Cost: cost, Instant: true}, t, d)
	if !t.Decided() {
		d.Limits = nil
	}
	t.Finish(http.StatusOK, false)
	e.Recycle(t)
	return err
}

// Begin decides work that runs until its ticket is finished, into a zero Decision.
func (e *Engine) Begin(ctx context.Context, who *limiter.Request, cost int64, t *Ticket, d *limiter.Decision) error {
	return e.decide(ctx, &Request{Request: *who, Cost: cost}, t, d)
}

// decide is Admit for callers outside HTTP, to whom failures are errors.
func (e *Engine) decide(ctx context.Context, r *Request, t *Ticket, d *limiter.Decision) error {
	if r.Cost < 0 {
		return fmt.Errorf("ratelimit: the cost is %d; want zero or more", r.Cost)
	}
	if name, found := NegativeMeter(r.Meters); found {
		return fmt.Errorf("ratelimit: the estimate of the meter %q is negative; want zero or more", name)
	}
	e.delayed.flushCaller(&r.Request)
	r.Policy, r.Strict, r.At = strings.ToLower(shortened(r.Policy)), true, e.clock.Now()
	err := e.Admit(ctx, r, t)
	switch {
	case err != nil:
		return err
	case t.outcome == limiter.Unavailable:
		err = ErrUnavailable
	case t.outcome == limiter.Abandoned:
		err = ctx.Err()
	}
	if t.Result().SetDecision(d); !d.Allowed { // there is no work that would end it
		t.Finish(StatusOf(t.outcome), false)
	}
	return err
}

// StatusOf returns the HTTP status of a request that was not allowed.
func StatusOf(outcome limiter.Outcome) int {
	switch outcome {
	case limiter.Refused:
		return http.StatusTooManyRequests
	case limiter.Denied:
		return http.StatusForbidden
	case limiter.Abandoned:
		return 499 // nginx's code for a client that left before the answer
	default:
		return http.StatusServiceUnavailable
	}
}
