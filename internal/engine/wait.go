package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/failover"
	"github.com/ratelimit/ratelimit/internal/queue"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/limiter"
)

func (t *Ticket) attempt() queue.Attempt {
	return queue.Attempt{Limits: t.set.Limits, Charges: t.op.Charges}
}

// takeInTurn takes the ticket's charges if that leaves room for those who wait
// ahead of it. Were a newcomer to wait even then, a busy queue on Redis would
// never empty. A nil waiter is a newcomer.
func (t *Ticket) takeInTurn(w *queue.Waiter) {
	if t.set.HasQueue {
		if ahead := t.engine.queues.Ahead(t.attempt(), w); ahead != nil {
			if t.checkBehindQueue(ahead, false); t.outcome != limiter.Allowed {
				return
			}
		}
	}
	t.take()
}

// checkBehindQueue decides the ticket as if it came after the given units, and
// spends nothing. If it is refused already, only its waits are worked out anew.
func (t *Ticket) checkBehindQueue(ahead []int64, refused bool) {
	check := queue.CheckBehind(t.attempt(), ahead)
	t.op.Look = true
	t.take()
	t.op.Look = false
	if t.place == failover.Nowhere {
		check.Cancel()
	} else if check.Finish(t.op.Time.Wall, refused) {
		t.outcome = limiter.Refused
	}
}

// allowForWaiters lengthens a refused ticket's waits by those who still wait. A
// newcomer's first attempt has done so already, except in a newest-first queue.
func (t *Ticket) allowForWaiters(waited bool) {
	if !waited && !slices.ContainsFunc(t.set.Limits, func(l *rules.Limit) bool { return l.Queue.Order == limiter.NewestFirst }) {
		return
	}
	ahead := t.engine.queues.AheadOfRetry(t.attempt())
	if ahead == nil {
		return
	}
	refusal, place := t.op, t.place
	refusal.Charges = slices.Clone(t.op.Charges)
	t.op.Time = t.engine.clock.Now()
	if t.checkBehindQueue(ahead, true); t.place == failover.Nowhere {
		// The counter has just failed. A look spends nothing, so it must not admit.
		t.op, t.place, t.outcome = refusal, place, limiter.Refused
	}
}

// A Wait is a refused request's time in its queues, as steps that never block.
// [Engine.Admit] sleeps between them, and a simulation moves its clock instead.
type Wait struct {
	ticket *Ticket
	waiter *queue.Waiter
	start  int64
	joined bool
	// refusal is where review keeps the last attempt's charges.
	refusal []count.Charge
}

// Wait returns the wait of a ticket for which [Engine.Try] allowed one. wake asks
// for a step ahead of time. It may be called from any goroutine, and must only
// arrange for that step.
func (t *Ticket) Wait(wake func()) *Wait {
	start := t.op.Time.Steady
	return &Wait{ticket: t, waiter: queue.NewWaiter(start, wake), start: start}
}

// Step takes the wait's next step, and reports whether the request still waits.
// If so, the next is due at the steady time returned, or when it is woken.
func (w *Wait) Step(now Instant) (due int64, waiting bool) {
	t := w.ticket
	if w.joined {
		switch t.engine.queues.Turn(w.waiter, now.Steady) {
		case queue.Sleep:
			return w.waiter.Deadline(), true
		case queue.PushedOut:
			w.End(limiter.Refused)
			return 0, false
		case queue.Try:
			t.op.Time = now
			t.resolve(false)
			w.try()
		case queue.Review:
			if changed := w.review(now); !changed {
				return t.engine.queues.NextStep(w.waiter, now.Steady), true
			}
			w.try()
		}
	}
	if due, waiting = w.hold(); !waiting {
		w.End(t.outcome)
	}
	return due, waiting
}

// try makes another attempt. If that is refused a permit, the counter sends a notice when one is freed.
func (w *Wait) try() {
	t := w.ticket
	for i, l := range t.set.Limits {
		t.op.Charges[i].Awaited = l.Rule.Kind == count.Concurrency && l.Queue.Size > 0
	}
	t.takeInTurn(w.waiter)
	for i := range t.op.Charges {
		t.op.Charges[i].Awaited = false
	}
}

// hold keeps a ticket in the queues after an attempt, if it was refused and may go on waiting.
func (w *Wait) hold() (due int64, waiting bool) {
	t, e := w.ticket, w.ticket.engine
	if t.outcome != limiter.Refused {
		return 0, false
	}
	if due, waiting = w.waiter.Schedule(t.attempt(), t.op.Time.Steady); !waiting {
		return 0, false
	}
	select {
	case <-e.draining:
		t.outcome = limiter.Unavailable
		return 0, false
	default:
	}
	if !e.queues.Join(w.waiter, t.attempt()) {
		return 0, false
	}
	if e.queues.Shared() {
		e.queues.SchedulePoll(w.waiter, t.attempt(), t.op.Time.Steady, t.listen())
		due = e.queues.NextStep(w.waiter, t.op.Time.Steady)
	}
	if !w.joined {
		// What came back, or whoever left, since the first attempt had nobody to wake.
		w.joined, due = true, w.start
	}
	return due, true
}

// End ends the wait with an outcome. Step calls it, unless the wait is cut short.
func (w *Wait) End(outcome limiter.Outcome) {
	t := w.ticket
	t.engine.queues.Leave(w.waiter)
	if t.outcome = outcome; outcome == limiter.Refused {
		t.allowForWaiters(w.joined)
	}
	var waited int64
	if w.joined {
		waited = t.engine.clock.Now().Steady - w.start
	}
	t.conclude(count.Duration(waited))
}

// await takes the steps of the ticket's wait, and sleeps between them.
func (t *Ticket) await(ctx context.Context) {
	e, woken := t.engine, make(chan struct{}, 1)
	wake := func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	w := t.Wait(wake)
	// The application's key function runs in a step, and may panic.
	defer e.queues.Leave(w.waiter)
	for {
		due, waiting := w.Step(e.clock.Now())
		if !waiting {
			return
		}
		timer := e.clock.AfterFunc(count.Duration(due-e.clock.Now().Steady), wake)
		select {
		case <-woken:
		case <-ctx.Done():
		case <-e.draining:
			timer.Stop()
			w.End(limiter.Unavailable)
			return
		}
		timer.Stop()
		if err := ctx.Err(); errors.Is(err, context.Canceled) {
			w.End(limiter.Abandoned)
			return
		} else if err != nil {
			w.End(limiter.Refused)
			return
		}
	}
}
