package count

import "math/bits"

// bucketAt returns the debt at now, as whole units and the progress made
// toward recovering the next one. Nothing is rounded away.
func (s *State) bucketAt(r *Rule, now int64) (used, progress int64) {
	if now <= s.stamp {
		return s.Used, s.progress
	}
	recovered, progress := mulAddDiv(now-s.stamp, s.rate, s.progress, r.Window)
	if recovered >= s.Used {
		return 0, 0
	}
	return s.Used - recovered, progress
}

// timeToRecover returns how long after stamp the given units, at least one,
// are back: (units*Window - progress) / rate, rounded up.
func (s *State) timeToRecover(r *Rule, units int64) int64 {
	wait, _ := mulAddDiv(units-1, r.Window, r.Window-s.progress+s.rate-1, s.rate)
	return min(wait, MaxWait)
}

func (s *State) advanceBucket(r *Rule, now int64) {
	if s.Used > 0 {
		s.Used, s.progress = s.bucketAt(r, now)
	}
	s.stamp = max(s.stamp, now)
}

func (s *State) spendBucket(r *Rule, cost, now int64) {
	s.advanceBucket(r, now)
	s.Used = min(s.Used+cost, MaxUsed)
	s.rate = r.Refill
	s.Expires = s.stamp + s.timeToRecover(r, s.Used)
}

// giveBackBucket returns no more than the debt that would remain today of what
// stood when the charge was made. The rest has been refilled already, and
// returning it would pay for later requests.
func (s *State) giveBackBucket(r *Rule, units, fullAt, now int64) {
	s.advanceBucket(r, now)
	if fullAt > s.stamp {
		whole, part := mulAddDiv(fullAt-s.stamp, s.rate, 0, r.Window)
		if whole >= units {
			whole, part = units, 0
		}
		s.progress += part
		s.Used -= whole + s.progress/r.Window
		s.progress %= r.Window
	}
	if s.Used <= 0 {
		*s = State{}
		return
	}
	s.Expires = s.stamp + s.timeToRecover(r, s.Used)
}

// mulAddDiv divides a*b + c by d without overflow. None is negative. A quotient
// too large to matter saturates.
func mulAddDiv(a, b, c, d int64) (quotient, remainder int64) {
	const huge = 1 << 62
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	lo, carry := bits.Add64(lo, uint64(c), 0)
	hi += carry
	if hi >= uint64(d) {
		return huge, 0
	}
	q, rem := bits.Div64(hi, lo, uint64(d))
	return int64(min(q, huge)), int64(rem)
}
