// Package result is a read-only view of how one request was decided. The engine
// makes one, and front ends turn it into headers, bodies and decisions.
package result

import (
	"github.com/ratelimit/ratelimit/internal/balance"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/limiter"
)

// A Result is what a request's limits said of it. It shares the request's memory,
// so it is good only until the request is settled or finished.
type Result struct {
	Outcome limiter.Outcome
	// Counted is false if no counter answered. The limits then show no use.
	Counted bool
	// Time is when the request was decided, by the counter's clock, in
	// microseconds since the Unix epoch.
	Time int64

	set     *rules.LimitSet
	charges []count.Charge
	terms   []*balance.Terms
}

// New returns the result of charges, which run in step with the set's limits. So do
// the terms, unless no limit has any.
func New(outcome limiter.Outcome, counted bool, time int64, set *rules.LimitSet, charges []count.Charge, terms ...*balance.Terms) *Result {
	return &Result{Outcome: outcome, Counted: counted, Time: time, set: set, charges: charges, terms: terms}
}

// Tier returns the tier that applied.
func (r *Result) Tier() string { return r.set.Tier }

// Len returns the number of limits that applied, shadow limits too.
func (r *Result) Len() int { return len(r.charges) }

// Limit returns one of the limits, in the order of the catalog.
func (r *Result) Limit(i int) Limit {
	l := Limit{limit: r.set.Limits[i], charge: &r.charges[i]}
	if len(r.terms) > 0 {
		l.terms = r.terms[i]
	}
	return l
}

// Tightest returns the index of the shown timed limit with the longest wait
// or, if none refuses, with the least left. It is -1 if there is no such limit.
func (r *Result) Tightest() int {
	best := -1
	for i := range r.charges {
		if l := r.Limit(i); l.Shown() && !l.CountsPermits() && (best < 0 || l.tighterThan(r.Limit(best))) {
			best = i
		}
	}
	return best
}

// Decision sums the result up.
func (r *Result) Decision() (d limiter.Decision) {
	r.SetDecision(&d)
	return d
}

// SetDecision is Decision in place, which saves copying it. d must be zero, but for any
// room in its Limits.
func (r *Result) SetDecision(d *limiter.Decision) {
	d.Allowed, d.Denied, d.Tier = r.Outcome == limiter.Allowed, r.Outcome == limiter.Denied, r.set.Tier
	if !r.Counted {
		d.Limits = nil
		return
	}
	if d.Limits == nil || cap(d.Limits) < len(r.charges) {
		d.Limits = make([]limiter.LimitStatus, 0, len(r.charges))
	}
	for i := range r.charges {
		if l := r.Limit(i); l.Shown() {
			d.Limits = d.Limits[:len(d.Limits)+1]
			l.setHeaderStatus(&d.Limits[len(d.Limits)-1])
		}
	}
	if r.Outcome != limiter.Refused {
		if i := r.Tightest(); i >= 0 {
			r.Limit(i).setStatus(&d.Limit)
		}
		return
	}
	d.Violated = r.Violated()
	d.RetryAfter = r.RetryAfter()
	var longestShown int64
	for i := range r.charges {
		if l := r.Limit(i); l.charge.Refuses() && l.Shown() && l.retryAfter() > longestShown {
			longestShown, d.Limit = l.retryAfter(), l.Status()
		}
	}
}

// Violated names the limits that refused the request, hidden ones too.
func (r *Result) Violated() (names []string) {
	for i := range r.charges {
		if r.Outcome == limiter.Refused && r.charges[i].Refuses() {
			names = append(names, r.set.Limits[i].Name)
		}
	}
	return names
}

// NeverFits returns the first shown limit that is too small for the request, with
// the meter that it counts, if any, and what the request needed of it.
func (r *Result) NeverFits() (limit limiter.Status, meter string, need int64, found bool) {
	for i := range r.charges {
		if l := r.Limit(i); l.Shown() && l.charge.Refuses() && l.retryAfter() == never {
			return l.Status(), l.limit.Meter, l.charge.Need(), true
		}
	}
	return limit, "", 0, false
}

// Statuses returns where each shown limit stands, or nil if no counter answered.
func (r *Result) Statuses() (statuses []limiter.Status) {
	for i := range r.charges {
		if l := r.Limit(i); r.Counted && l.Shown() {
			statuses = append(statuses, l.Status())
		}
	}
	return statuses
}

// Verdicts returns what each limit said, shadow limits too.
func (r *Result) Verdicts() []limiter.Verdict {
	verdicts := make([]limiter.Verdict, len(r.charges))
	for i := range verdicts {
		l, v := r.Limit(i), &verdicts[i]
		l.setStatus(&v.Status)
		v.Refused, v.Shadow, v.Hidden = !l.charge.Fits, l.limit.Shadow, l.limit.Hidden
	}
	return verdicts
}
