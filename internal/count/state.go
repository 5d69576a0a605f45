package count

import "math"

// Held is the expiry of a counter with permits in use.
const Held = math.MaxInt64

// A State is one counter in memory. The zero State is an unused counter.
//
// A step is Check, then perhaps Spend or GiveBack, then Report. Only Spend and
// GiveBack write, so a refusal or a look leaves no trace.
type State struct {
	// Used is the use as of the last write.
	Used int64
	// Expires is when the state becomes equal to the zero State.
	Expires int64

	// A bucket's debt is Used - progress/Window at stamp, and falls by rate
	// per Window.
	stamp    int64
	progress int64
	rate     int64
	log      *spendLog
}

// Now returns the time by which the rule counts.
func (r *Rule) Now(t Instant) int64 {
	if r.Kind == Quota {
		return t.Wall
	}
	return t.Steady
}

// Check sets c's Result as it stands before the charge.
func (s *State) Check(c *Charge, now int64) {
	r := c.Rule
	used := s.Used
	switch {
	case now >= s.Expires:
		used = 0
	case r.Kind == Bucket:
		used, _ = s.bucketAt(r, now)
	case r.Kind == Sliding:
		used -= s.log.expiredUnits(now - r.Window)
	}
	c.Result = Result{Used: used, Fits: c.Cost == 0 || used+c.Cost <= r.Limit}
	if !c.Fits {
		c.Wait = s.wait(c, now)
	}
}

func (s *State) wait(c *Charge, now int64) int64 {
	r := c.Rule
	if c.Cost > r.Limit {
		return Never
	}
	// What must come back of s.Used, which may include units already free.
	excess := s.Used + c.Cost - r.Limit
	switch r.Kind {
	case Bucket:
		return s.stamp + s.timeToRecover(r, excess) - now
	case Sliding:
		return s.log.startOfUnit(excess) + r.Window - now
	case Concurrency:
		return 0
	default:
		return s.Expires - now
	}
}

// Spend charges c.Cost, which is positive, whether it fits or not.
func (s *State) Spend(c *Charge, now int64) {
	r := c.Rule
	fresh := now >= s.Expires
	if fresh {
		*s = State{}
	}
	switch r.Kind {
	case Bucket:
		s.spendBucket(r, c.Cost, now)
		c.Mark = s.Expires
	case Sliding:
		c.Mark = s.spendSliding(r, c.Cost, now)
	case Concurrency:
		s.Used, s.Expires = s.Used+c.Cost, Held
	case Fixed, Quota:
		if fresh && r.Kind == Fixed {
			s.Expires = now + r.Window
		} else if fresh {
			s.Expires = r.Calendar.Span(now, c.Anchor).End
		}
		s.Used = min(s.Used+c.Cost, MaxUsed)
		c.Mark = s.Expires
	}
	c.Used = s.Used
}

// GiveBack returns up to -c.Cost units to the window that mark names. A fixed
// window or a period that it empties still keeps its end.
func (s *State) GiveBack(c *Charge, mark, now int64) {
	if now >= s.Expires {
		return
	}
	units := -c.Cost
	switch c.Rule.Kind {
	case Bucket:
		s.giveBackBucket(c.Rule, units, mark, now)
	case Sliding:
		s.giveBackSliding(c.Rule, units, mark, now)
	case Concurrency:
		if s.Used -= units; s.Used <= 0 {
			*s = State{}
		}
	case Fixed, Quota:
		if mark == s.Expires {
			s.Used = max(s.Used-units, 0)
		}
	}
	c.Used = s.Used
}

// Report completes c's Result.
func (s *State) Report(c *Charge, now int64) {
	switch r := c.Rule; {
	case r.Kind == Quota:
		c.Mark = s.Expires
		if now >= s.Expires {
			c.Mark = r.Calendar.Span(now, c.Anchor).End
		}
		c.Reset = c.Mark - now
	case r.Kind != Concurrency && c.Used > 0:
		c.Reset = s.Expires - now
	}
}

// Raise applies a recorded total whose period is still running.
func (s *State) Raise(t Total, now int64) {
	if now >= s.Expires {
		*s = State{}
	}
	s.Used, s.Expires = min(max(s.Used, t.Used), MaxUsed), t.End
}
