package queue

import (
	"slices"
	"strconv"
	"testing"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/rules/rulestest"
)

// sharedQueues returns queues in which each of n owners, named from "0" on, has a waiter
// for a permit. Each has tried at time 0, and relies on notices.
func sharedQueues(t *testing.T, n int) (qs *Queues, waiters []*Waiter, wakes *int) {
	qs, wakes = new(Queues), new(int)
	qs.Share(func(c *count.Charge) string { return c.Owner.Name })
	set := rulestest.Set(t, "name: p, algorithm: concurrency, limit: 1, queue: {size: 1}")
	attempts := make([]Attempt, n)
	for i := range attempts {
		w, a := NewWaiter(0, func() { *wakes++ }), refused(set, 1, 0)
		a.Charges[0].Owner.Name = strconv.Itoa(i)
		if _, ok := w.Schedule(a, 0); !ok || !qs.Join(w, a) {
			t.Fatal("the waiter was turned away")
		}
		waiters, attempts[i] = append(waiters, w), a
	}
	for i, w := range waiters {
		if qs.Turn(w, 0) != Try {
			t.Fatal("a waiter that has just joined does not try again")
		}
		qs.SchedulePoll(w, attempts[i], 0, true)
	}
	return qs, waiters, wakes
}

func TestNoticesCauseOneAttemptEveryPause(t *testing.T) {
	qs, waiters, wakes := sharedQueues(t, 400)
	w := waiters[7]
	if qs.Freed("nobody"); *wakes != 0 || qs.NextStep(w, 0) != recheck || qs.Turn(w, recheck) != Review {
		t.Fatalf("without a notice, %d were woken and the next step is at %d", *wakes, qs.NextStep(w, 0))
	}
	for _, triedAt := range []int64{0, permitPause} {
		*wakes = 0
		qs.Freed("7")
		qs.Freed("7")
		due := triedAt + permitPause
		if *wakes != 1 || qs.NextStep(w, triedAt) != due {
			t.Fatalf("%d were woken and the next step is at %d, want 1 and %d", *wakes, qs.NextStep(w, triedAt), due)
		}
		if turns := [...]Turn{qs.Turn(w, due-1), qs.Turn(w, due), qs.Turn(w, due)}; turns != [...]Turn{Review, Try, Review} {
			t.Fatalf("around %d the turns are %v", due, turns)
		}
	}
}

func TestMissedNoticesAreMadeUpForInTurn(t *testing.T) {
	qs, waiters, _ := sharedQueues(t, 400)
	qs.Missed(1000)
	var steps []int64
	for _, w := range waiters {
		steps = append(steps, qs.NextStep(w, 1000))
		qs.Leave(w)
	}
	slices.Sort(steps)
	for i, at := range steps {
		if want := 1000 + int64(i)*urgentPollGap; at != want {
			t.Fatalf("attempt %d is at %d, want %d", i, at, want)
		}
	}
	if len(qs.byNotice) != 0 || qs.queueCount != 0 {
		t.Errorf("%d names and %d queues are left", len(qs.byNotice), qs.queueCount)
	}
}

func TestJoiningAQueueForAPermitLaterPromptsAnotherAttempt(t *testing.T) {
	qs := new(Queues)
	qs.Share(func(c *count.Charge) string { return c.Owner.Name })
	set := rulestest.Set(t, "name: p, algorithm: concurrency, limit: 1, queue: {size: 1}",
		"name: w, algorithm: fixed_window, limit: 10, window: 10s, queue: {size: 1}")
	w, a := NewWaiter(0, func() {}), Attempt{set.Limits, rulestest.Charges(set, count.Result{}, count.Result{Wait: second})}
	for i, step := range []struct {
		permitFits bool
		want       Turn
	}{{true, Try}, {true, Review}, {false, Try}, {false, Review}} {
		a.Charges[0].Result = count.Result{Fits: step.permitFits}
		if _, ok := w.Schedule(a, 0); !ok || !qs.Join(w, a) {
			t.Fatal("the waiter was turned away")
		}
		if qs.SchedulePoll(w, a, 0, true); qs.Turn(w, 0) != step.want {
			t.Errorf("after refusal %d, the turn is not %v", i, step.want)
		}
	}
}
