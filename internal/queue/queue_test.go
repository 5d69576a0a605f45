package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/internal/rules/rulestest"
)

const second = int64(time.Second / time.Microsecond)

func window(t *testing.T, queue string) *rules.LimitSet {
	return rulestest.Set(t, "name: w, algorithm: fixed_window, limit: 10, window: 10s, queue: {"+queue+"}")
}

func refused(set *rules.LimitSet, cost, wait int64) Attempt {
	charges := rulestest.Charges(set, count.Result{Used: 10, Wait: wait, Reset: wait})
	charges[0].Cost = cost
	return Attempt{set.Limits, charges}
}

// A crowd is waiters on one limit. Each is named by its cost, which counts from 1.
type crowd struct {
	Queues
	set     *rules.LimitSet
	waiters []*Waiter
	woken   []int
}

func (c *crowd) join() bool {
	cost := len(c.waiters) + 1
	w, a := NewWaiter(0, func() { c.woken = append(c.woken, cost) }), refused(c.set, int64(cost), second)
	c.waiters = append(c.waiters, w)
	_, ok := w.Schedule(a, 0)
	return ok && c.Join(w, a)
}

func (c *crowd) wantTurns(t *testing.T, now int64, want ...Turn) {
	t.Helper()
	var got []Turn
	for _, w := range c.waiters[:len(want)] {
		got = append(got, c.Turn(w, now))
	}
	if !slices.Equal(got, want) {
		t.Errorf("at %d the turns are %v, want %v", now, got, want)
	}
}

func TestOldestFirst(t *testing.T) {
	c := &crowd{set: window(t, "size: 3, max_wait: 5s")}
	if joined := [...]bool{c.join(), c.join(), c.join(), c.join()}; joined != [...]bool{true, true, true, false} || c.Lengths()["w"] != 3 {
		t.Fatalf("a queue of 3 holds %v", c.Lengths())
	}
	c.wantTurns(t, 5*second+turnGrace-1, Try, Sleep, Sleep)
	c.wantTurns(t, 5*second+turnGrace, Try, Try, Try)
	a := refused(c.set, 1, second)
	for w, want := range map[*Waiter][]int64{c.waiters[0]: nil, c.waiters[2]: {3}, nil: {6}} {
		if got := c.Ahead(a, w); !slices.Equal(got, want) {
			t.Errorf("%v units are ahead, want %v", got, want)
		}
	}

	c.Wake(a.Charges)
	for _, i := range []int{1, 0, 2} {
		c.Leave(c.waiters[i])
	}
	if !slices.Equal(c.woken, []int{1, 3}) || len(c.byCounter) != 0 || c.Lengths()["w"] != 0 {
		t.Errorf("%v were woken, and %v is left", c.woken, c.byCounter)
	}
}

func TestNewestFirst(t *testing.T) {
	c := &crowd{set: window(t, "size: 2, order: newest_first")}
	if joined := [...]bool{c.join(), c.join(), c.join()}; joined != [...]bool{true, true, true} || !slices.Equal(c.woken, []int{1}) {
		t.Fatalf("a newcomer was turned away, or %v were woken", c.woken)
	}
	c.wantTurns(t, 0, PushedOut, Sleep, Try)
	if a := refused(c.set, 1, second); c.Join(c.waiters[0], a) || c.Ahead(a, nil) != nil || !slices.Equal(c.AheadOfRetry(a), []int64{5}) {
		t.Errorf("a newcomer is behind %v, and a retry behind %v", c.Ahead(a, nil), c.AheadOfRetry(a))
	}
}

func TestWhenTheNextTryIsDue(t *testing.T) {
	timed := window(t, "size: 1, max_wait: 5s")
	permit := rulestest.Set(t, "name: p, algorithm: concurrency, limit: 1, queue: {size: 1, max_wait: 5s}")
	const none = -1
	for name, tt := range map[string]struct {
		attempt   Attempt
		now, want int64
	}{
		"when there is room":        {refused(timed, 1, 1000), 7, 1007},
		"in time to see a new plan": {refused(timed, 1, second), 0, recheck},
		"just within max_wait":      {refused(timed, 1, second), 4*second + turnGrace, 4*second + turnGrace + recheck},
		"just past max_wait":        {refused(timed, 1, second), 4*second + turnGrace + 1, none},
		"what can never fit":        {refused(timed, 11, count.Never), 0, none},
		"a permit in memory":        {refused(permit, 1, 0), 0, recheck},
		"a permit at the deadline":  {refused(permit, 1, 0), 5*second - 1, 5 * second},
		"a permit past it":          {refused(permit, 1, 0), 5 * second, none},
	} {
		if due, ok := NewWaiter(0, nil).Schedule(tt.attempt, tt.now); ok != (tt.want != none) || ok && due != tt.want {
			t.Errorf("%s: got %d, %v; want %d", name, due, ok, tt.want)
		}
	}
	if !CanWait(refused(timed, 1, 5*second)) || CanWait(refused(timed, 1, 5*second+1)) {
		t.Error("a wait may begin exactly when it is within max_wait")
	}
}

func TestACheckAddsWholeCyclesToTheCountersWait(t *testing.T) {
	a := refused(window(t, "size: 9"), 4, 3*second)
	check, c := CheckBehind(a, []int64{23}), &a.Charges[0]
	if c.Cost != 7 {
		t.Errorf("the counter is asked about %d, want 7", c.Cost)
	}
	if !check.Finish(0, false) || c.Cost != 4 || c.Wait != 23*second {
		t.Errorf("got %+v, want a cost of 4 that waits for this window and two more", c)
	}

	check = CheckBehind(a, []int64{6})
	c.Result = count.Result{Fits: true}
	if check.Finish(0, false) || !c.Fits || c.Cost != 4 {
		t.Errorf("with room for all, got %+v", c)
	}
}
