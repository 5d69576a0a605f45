package engine

import (
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
)

// concurrencyRetry is the wait suggested when nobody can know the real one.
const concurrencyRetry = int64(time.Second / time.Microsecond)

// Refuses reports whether the charge stood in the request's way.
func Refuses(c *count.Charge) bool { return !c.Fits && !c.Rule.Shadow }

// Remaining is what the charge's limit has left.
func Remaining(c *count.Charge) int64 { return max(c.Rule.Limit-c.Used, 0) }

// patience orders refusals by how long the caller should stay away.
func patience(c *count.Charge) int64 {
	switch {
	case c.Wait == count.Never:
		return count.Held
	case c.Rule.Kind == count.Concurrency:
		return concurrencyRetry
	default:
		return max(c.Wait, 1)
	}
}

// Tightest returns the index of the enforced timed limit with the longest wait
// or, if none refuses, with the least left. It is -1 if there is no such limit.
func (t *Ticket) Tightest() int {
	best := -1
	for i := range t.op.Charges {
		c := &t.op.Charges[i]
		if !c.Rule.Shadow && c.Rule.Kind != count.Concurrency && (best < 0 || tighter(c, &t.op.Charges[best])) {
			best = i
		}
	}
	return best
}

func tighter(a, b *count.Charge) bool {
	switch {
	case a.Fits != b.Fits:
		return b.Fits
	case !a.Fits:
		return patience(a) > patience(b)
	case Remaining(a) != Remaining(b):
		return Remaining(a) < Remaining(b)
	default:
		return a.Reset > b.Reset
	}
}

func (l *Limit) fillStatus(s *limiter.Status, c *count.Charge) {
	s.Name, s.Amount, s.Used, s.Remaining, s.Reset = l.Name, l.Amount, c.Used, Remaining(c), count.Duration(c.Reset)
}

func (l *Limit) status(c *count.Charge) (s limiter.Status) {
	l.fillStatus(&s, c)
	return s
}

// Describe sums up an admitted or refused ticket in d, which is zero.
func (t *Ticket) Describe(d *limiter.Decision) {
	d.Allowed, d.Tier = t.Outcome == limiter.Allowed, t.Plan.Tier
	if !t.Counted() {
		return
	}
	if t.Outcome != limiter.Refused {
		if i := t.Tightest(); i >= 0 {
			t.Plan.Limits[i].fillStatus(&d.Limit, &t.op.Charges[i])
		}
		return
	}
	var longest int64
	for i := range t.op.Charges {
		if l, c := &t.Plan.Limits[i], &t.op.Charges[i]; Refuses(c) {
			d.Violated = append(d.Violated, l.Name)
			if patience(c) > longest {
				longest = patience(c)
				l.fillStatus(&d.Limit, c)
			}
		}
	}
	if longest != count.Held {
		d.RetryAfter = count.Duration(longest)
	}
}

// Usage says who made the request, and what its limits had left when it was
// decided or last settled.
func (t *Ticket) Usage() limiter.Usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	usage := limiter.Usage{Subject: t.Subject, Account: t.Account, Tier: t.Plan.Tier}
	for i := range t.op.Charges {
		if l := &t.Plan.Limits[i]; t.Counted() && !l.Shadow {
			usage.Limits = append(usage.Limits, l.status(&t.op.Charges[i]))
		}
	}
	return usage
}

func (t *Ticket) event(waited time.Duration) limiter.Event {
	if t.Subject == "" {
		t.clientAddress()
	}
	event := limiter.Event{
		Subject: t.Subject, Account: t.Account, Address: t.Address, Tier: t.Plan.Tier, ClaimedTier: t.Tier,
		Policy: t.Policy, Cost: t.Cost, Outcome: t.Outcome, Waited: waited,
		Limits: make([]limiter.Verdict, len(t.op.Charges)),
	}
	for i := range t.op.Charges {
		l, c := &t.Plan.Limits[i], &t.op.Charges[i]
		event.Limits[i] = limiter.Verdict{Status: l.status(c), Refused: !c.Fits, Shadow: l.Shadow}
	}
	return event
}
