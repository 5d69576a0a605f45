package queue

import (
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/rules"
)

// A Check asks the counters about a request as if it came after those who wait.
//
// No counter can be asked about more than its limit, so the question is split.
// With a limit of 10, 23 units ahead and a cost of 4, the request needs 27: two
// whole cycles of the limit, and 7 more. The counter is asked about the 7, and
// the two cycles are added to the wait that it gives.
type Check struct {
	attempt      Attempt
	ahead, costs []int64
}

// CheckBehind changes the attempt's costs to those to ask about, given the units
// that are ahead of it under each limit. Finish must follow the counter's answer.
func CheckBehind(a Attempt, ahead []int64) Check {
	check := Check{attempt: a, ahead: ahead, costs: make([]int64, len(ahead))}
	for i, units := range ahead {
		c := &a.Charges[i]
		if check.costs[i] = c.Cost; units > 0 {
			c.Cost = (units+c.Need()-1)%c.Rule.Limit + 1
		}
	}
	return check
}

// Cancel puts the attempt's own costs back, and leaves the results as they are.
func (check Check) Cancel() {
	for i, cost := range check.costs {
		check.attempt.Charges[i].Cost = cost
	}
}

// Finish completes the counter's answer, puts the attempt's own costs back, and
// reports whether those ahead leave it no room. If it is refused already, only its
// waits are worked out anew. now is the counter's wall time.
func (check Check) Finish(now int64, refused bool) (blocked bool) {
	for i, units := range check.ahead {
		// What takes a turn needs at least one unit, even if it costs none.
		c, needed := &check.attempt.Charges[i], units+max(check.costs[i], 1)
		if units > 0 && (refused || !c.Fits || needed > c.Rule.Limit) {
			c.Fits, c.Wait = false, waitAfterCycles(check.attempt.Limits[i], c, (needed-1)/c.Rule.Limit, now)
			blocked = true
		}
	}
	check.Cancel()
	return blocked
}

// waitAfterCycles returns the wait of a charge that needs so many whole cycles of
// its limit on top of what the counter was asked about.
func waitAfterCycles(l *rules.Limit, c *count.Charge, cycles, now int64) int64 {
	if cycles == 0 || c.Rule.Kind == count.Concurrency {
		return c.Wait
	}
	wait, cycle := c.Wait, l.Cycle
	if c.Rule.Kind == count.Quota {
		next := c.Rule.Calendar.Span(now+c.Reset, c.Anchor)
		cycle = next.End - next.Start
	}
	switch {
	case !c.Fits:
	case c.Rule.Kind == count.Bucket:
		// What the bucket has to spare shortens the first cycle.
		wait = -int64(float64(c.Remaining()-c.Cost) / float64(c.Rule.Limit) * float64(cycle))
	case c.Reset > 0 && c.Rule.Kind != count.Sliding:
		// The first cycle is the rest of the running window.
		wait = c.Reset - cycle
	}
	return wait + min(cycles, count.MaxWait/cycle+1)*cycle
}
