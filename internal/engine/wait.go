package engine

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
)

const (
	// recheck is how soon a waiter notices a new plan, or a refund on another instance.
	recheck = 250 * time.Millisecond
	// remotePermitPoll is how soon it notices a permit freed on another instance.
	remotePermitPoll = 20 * time.Millisecond
	// turnGrace lets waiters who all fit at their deadline go one after another.
	turnGrace = 5 * time.Millisecond
)

// takeInTurn decides a ticket whose plan has a queue, and returns how long it waited.
func (e *Engine) takeInTurn(ctx context.Context, t *Ticket) time.Duration {
	e.tryInTurn(t, nil)
	if t.Outcome != limiter.Refused {
		return 0
	}
	start := t.op.Time.Steady
	waited := e.wait(ctx, t)
	if t.Outcome == limiter.Refused && (waited || t.hasNewestFirst()) {
		// Retry-After allows for those who still wait.
		if ahead := e.queues.ahead(t, nil, true); ahead != nil {
			t.op.Time = e.clock.Now()
			e.lookBehind(t, ahead, true)
		}
	}
	if !waited {
		return 0
	}
	return count.Duration(e.clock.Now().Steady - start)
}

func (t *Ticket) hasNewestFirst() bool {
	for i := range t.Plan.Limits {
		if t.Plan.Limits[i].Queue.Order == limiter.NewestFirst {
			return true
		}
	}
	return false
}

// tryInTurn takes the ticket's charges if that leaves room for those ahead of it.
// Were a newcomer to wait even then, a busy line on Redis would never empty.
func (e *Engine) tryInTurn(t *Ticket, w *waiter) {
	if ahead := e.queues.ahead(t, w, false); ahead != nil {
		if e.lookBehind(t, ahead, false); t.Outcome != limiter.Allowed {
			return
		}
	}
	e.take(t)
}

// lookBehind decides the ticket as if it came after the given units, and spends
// nothing. If it is refused already, only its waits are worked out anew.
func (e *Engine) lookBehind(t *Ticket, ahead []int64, refused bool) {
	// Whole cycles of the limit are added below; the counter is asked about the rest.
	for i, units := range ahead {
		if c := &t.op.Charges[i]; units > 0 {
			c.Cost = (units+c.Cost-1)%c.Rule.Limit + 1
		}
	}
	t.op.Look = true
	e.take(t)
	t.op.Look = false
	for i, units := range ahead {
		l, c := &t.Plan.Limits[i], &t.op.Charges[i]
		cost := t.costUnder(l)
		if units > 0 && t.Counted() && (refused || !c.Fits || units+cost > c.Rule.Limit) {
			c.Fits, c.Wait = false, waitAfterCycles(l, c, (units+cost-1)/c.Rule.Limit, t.Time())
			t.Outcome = limiter.Refused
		}
		c.Cost = cost
	}
}

func waitAfterCycles(l *Limit, c *count.Charge, cycles, now int64) int64 {
	if cycles == 0 || c.Rule.Kind == count.Concurrency {
		return c.Wait
	}
	wait, cycle := c.Wait, l.Cycle()
	if c.Rule.Kind == count.Quota {
		next := c.Rule.Calendar.Span(now+c.Reset, c.Anchor)
		cycle = next.End - next.Start
	}
	switch {
	case !c.Fits:
	case c.Rule.Kind == count.Bucket:
		// What the bucket has to spare shortens the first cycle.
		wait = -int64(float64(Remaining(c)-c.Cost) / float64(c.Rule.Limit) * float64(cycle))
	case c.Reset > 0 && c.Rule.Kind != count.Sliding:
		wait = c.Reset - cycle
	}
	return wait + min(cycles, count.MaxWait/cycle+1)*cycle
}

// A prospect is what a refused ticket can expect from waiting.
type prospect struct {
	// wait is the least that it will take, and maxWait the most that is allowed.
	wait, maxWait time.Duration
	// soonest is when the first of the limits should have room.
	soonest     time.Duration
	needsPermit bool
}

func (p prospect) patience() time.Duration {
	if p.needsPermit {
		return p.maxWait
	}
	return p.maxWait + turnGrace
}

// prospect reports false if a limit that refuses the ticket has no queue, or never will fit.
func (t *Ticket) prospect() (prospect, bool) {
	p := prospect{maxWait: math.MaxInt64 - turnGrace, soonest: recheck}
	for i := range t.op.Charges {
		l, c := &t.Plan.Limits[i], &t.op.Charges[i]
		if !Refuses(c) {
			continue
		}
		if l.Queue.Size == 0 || c.Wait == count.Never {
			return p, false
		}
		p.wait, p.maxWait = max(p.wait, count.Duration(min(c.Wait, count.MaxWait))), min(p.maxWait, l.Queue.MaxWait)
		if c.Rule.Kind == count.Concurrency {
			p.needsPermit = true
		} else {
			p.soonest = min(p.soonest, count.Duration(min(c.Wait, count.MaxWait)))
		}
	}
	return p, true
}

// wait holds a refused ticket until its outcome is final, and reports whether
// it stood in a line at all.
func (e *Engine) wait(ctx context.Context, t *Ticket) (waited bool) {
	p, ok := t.prospect()
	if !ok || p.wait > p.maxWait {
		return false
	}
	w := &waiter{nudge: make(chan struct{}, 1)}
	defer e.queues.leave(w)
	start := e.clock.Now().Steady
	for {
		select {
		case <-e.draining:
			t.Outcome = limiter.Unavailable
			return waited
		default:
		}
		if !e.queues.join(t, w) {
			return waited
		}
		if !waited {
			// What came back, or whoever left, since the attempt had nobody to wake.
			w.wake()
			waited = true
		}
		left := p.patience() - count.Duration(e.clock.Now().Steady-start)
		if !e.awaitTurn(ctx, t, w, e.pause(p), left) {
			return true
		}

		t.op.Time = e.clock.Now()
		_ = e.resolve(t) // fails only for a ticket that has no plan yet
		if e.tryInTurn(t, w); t.Outcome != limiter.Refused {
			return true
		}
		elapsed := count.Duration(t.op.Time.Steady - start)
		if p, ok = t.prospect(); !ok || elapsed+p.wait > p.maxWait+turnGrace || elapsed >= p.patience() {
			return true
		}
	}
}

func (e *Engine) pause(p prospect) time.Duration {
	if p.needsPermit && e.counters.remote != nil {
		return min(p.soonest, remotePermitPoll)
	}
	return p.soonest
}

// awaitTurn reports whether the ticket should be tried again, as it is once more
// at its deadline. If not, its outcome is final.
func (e *Engine) awaitTurn(ctx context.Context, t *Ticket, w *waiter, pause, left time.Duration) bool {
	deadline := time.Now().Add(left)
	timer := time.NewTimer(min(pause, left))
	defer timer.Stop()
	for {
		select {
		case <-w.nudge:
		case <-timer.C:
		case <-ctx.Done():
		case <-e.draining:
			t.Outcome = limiter.Unavailable
			return false
		}
		if err := ctx.Err(); err != nil {
			if errors.Is(err, context.Canceled) {
				t.Outcome = limiter.Abandoned
			}
			return false
		}
		turn, pushedOut := e.queues.standing(w)
		if left = time.Until(deadline); turn || pushedOut || left <= 0 {
			return !pushedOut
		}
		timer.Reset(left)
	}
}
