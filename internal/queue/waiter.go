package queue

import (
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

const (
	// recheck is how soon a waiter notices a new plan.
	recheck = int64(250 * time.Millisecond / time.Microsecond)
	// turnGrace lets waiters who all fit at their deadline go one after another.
	turnGrace = int64(5 * time.Millisecond / time.Microsecond)
)

// A Waiter is one request that waits. One goroutine at a time takes its steps.
type Waiter struct {
	// wake says that the waiter's turn may have come, or that it was pushed out.
	wake            func()
	start, deadline int64

	// These are guarded by the lock of the Queues.
	arrival   uint64
	queues    []*queue
	pushedOut bool
	// These matter only if the counters are shared: when it last tried, when its poll
	// is due, and when it has been asked to try.
	triedAt, pollAt, promptAt int64
}

// NewWaiter returns a waiter whose wait begins now. wake is called with the lock
// of the Queues held, so it must only arrange for a step, and not take it.
func NewWaiter(now int64, wake func()) *Waiter {
	return &Waiter{wake: wake, start: now, triedAt: now, promptAt: notPrompted}
}

// prompt wakes the waiter to try at once.
func (w *Waiter) prompt() {
	w.promptAt = w.start
	w.wake()
}

// promptBy has the waiter try at the given time, unless it is to try sooner anyway.
func (w *Waiter) promptBy(at int64) {
	if at < w.promptAt {
		w.promptAt = at
		w.wake()
	}
}

// Deadline returns when the waiter gets its last try, as of the latest Schedule.
func (w *Waiter) Deadline() int64 { return w.deadline }

// Schedule takes a refused attempt, and returns when to try next. It reports false
// if waiting on is of no use. For shared counters, [Queues.NextStep] gives the time.
func (w *Waiter) Schedule(a Attempt, now int64) (due int64, ok bool) {
	e, ok := estimate(a)
	w.deadline = w.start + e.maxWait
	if !e.needsPermit {
		w.deadline += turnGrace
	}
	if !ok || now+e.wait > w.start+e.maxWait+turnGrace || now >= w.deadline {
		return 0, false
	}
	return min(now+min(e.soonest, recheck), w.deadline), true
}

// CanWait reports whether a refused attempt may begin to wait: every limit that
// refused it has a queue, and should have room within that queue's max_wait.
func CanWait(a Attempt) bool {
	e, ok := estimate(a)
	return ok && e.wait <= e.maxWait
}

// A waitEstimate is what a refused attempt can expect from waiting.
type waitEstimate struct {
	// wait is the least that it will take, and maxWait the most that is allowed.
	wait, maxWait int64
	// soonest is when the first of the limits should have room, permits aside.
	soonest     int64
	needsPermit bool
}

// estimate works out the wait of a refused attempt. It reports false if a limit
// that refused has no queue, or never will have room.
func estimate(a Attempt) (waitEstimate, bool) {
	e := waitEstimate{maxWait: count.MaxWait, soonest: count.MaxWait}
	for i := range a.Charges {
		l, c := a.Limits[i], &a.Charges[i]
		if !c.Refuses() {
			continue
		}
		if l.Queue.Size == 0 || c.Wait == count.Never {
			return e, false
		}
		e.wait, e.maxWait = max(e.wait, c.Wait), min(e.maxWait, l.Queue.MaxWait.Microseconds())
		if c.Rule.Kind == count.Concurrency {
			e.needsPermit = true
		} else {
			e.soonest = min(e.soonest, c.Wait)
		}
	}
	return e, true
}
