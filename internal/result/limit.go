package result

import (
	"math"
	"math/bits"
	"strconv"
	"time"

	"github.com/ratelimit/ratelimit/internal/balance"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/limiter"
)

const (
	// permitRetry is the wait suggested for a permit, since nobody can know the real one.
	permitRetry = int64(time.Second / time.Microsecond)
	// never is the wait of a request that can never fit, and so is longer than any other.
	never = math.MaxInt64
)

// A Limit is one limit's part of a Result. Its durations are microseconds.
type Limit struct {
	limit  *rules.Limit
	charge *count.Charge
	terms  *balance.Terms
}

// OfCharge returns the view of one answered charge under its limit and its terms, which may be nil.
func OfCharge(l *rules.Limit, c *count.Charge, terms *balance.Terms) Limit { return Limit{l, c, terms} }

// Name returns the name that headers show.
func (l Limit) Name() string { return l.limit.Name }

// Shown reports whether customers may see the limit: it is neither shadow nor hidden.
func (l Limit) Shown() bool { return l.limit.Shown() }

// CountsPermits reports whether it is a concurrency limit, which has no window.
func (l Limit) CountsPermits() bool { return l.limit.Rule.Kind == count.Concurrency }

// amount returns the allowance or, where credits or overage apply, the use plus what is left.
func (l Limit) amount() int64 {
	if l.terms.Apply() {
		return l.charge.Used + l.Remaining()
	}
	return l.limit.Amount
}

// AmountText returns the amount in decimal.
func (l Limit) AmountText() string {
	if l.terms.Apply() {
		return strconv.FormatInt(l.amount(), 10)
	}
	return l.limit.AmountText
}

// Remaining returns what the limit has left.
func (l Limit) Remaining() int64 { return l.charge.Remaining() }

// Window returns the time in which the limit gives its whole amount. For a quota
// that is the length of the running period.
func (l Limit) Window() int64 {
	if l.limit.Rule.Kind == count.Quota {
		period := l.limit.Rule.Calendar.Span(l.charge.Mark-1, l.charge.Anchor)
		return period.End - period.Start
	}
	return l.limit.Cycle
}

// AppendWindowSeconds appends the window in whole seconds, rounded up.
func (l Limit) AppendWindowSeconds(text []byte) []byte {
	if l.limit.Rule.Kind == count.Quota {
		return strconv.AppendInt(text, count.Seconds(l.Window()), 10)
	}
	return append(text, l.limit.CycleText...)
}

// UntilReset returns the time until the limit is whole again. If it refuses, that is
// the time until the request would fit, and for an empty bucket until it has a unit.
func (l Limit) UntilReset() int64 {
	switch c, r := l.charge, &l.limit.Rule; {
	case !c.Fits && c.Wait != count.Never:
		return max(c.Wait, 1)
	case r.Kind == count.Bucket && c.Used >= r.Limit && r.Limit > 0:
		// The first unit is back when the others are all that is left to refill.
		if wait := c.Reset - refillTime(r, r.Limit-1); wait > 0 {
			return wait
		}
		// The bucket was last charged under a plan with another rate.
		return min(c.Reset, refillTime(r, c.Used-r.Limit+1)+1)
	default:
		return c.Reset
	}
}

// refillTime returns how long a bucket takes to gain the units, rounded down.
func refillTime(r *count.Rule, units int64) int64 {
	hi, lo := bits.Mul64(uint64(units), uint64(r.Window))
	if hi >= uint64(r.Refill) {
		return count.MaxWait
	}
	whole, _ := bits.Div64(hi, lo, uint64(r.Refill))
	return int64(min(whole, uint64(count.MaxWait)))
}

// Status returns where the limit stands.
func (l Limit) Status() (s limiter.Status) {
	l.setStatus(&s)
	return s
}

// setStatus fills in a zero Status. It is large, so results write theirs in place.
func (l Limit) setStatus(s *limiter.Status) {
	s.Name, s.Amount, s.Used, s.Remaining, s.Reset = l.limit.Name, l.amount(), l.charge.Used, l.Remaining(), count.Duration(l.charge.Reset)
	if l.terms.Apply() {
		s.Parts = l.terms.Parts(l.charge.Used)
	}
}

// setHeaderStatus fills in what the headers say of the limit.
func (l Limit) setHeaderStatus(s *limiter.LimitStatus) {
	if l.setStatus(&s.Status); !l.CountsPermits() {
		s.Window, s.Wait = count.Duration(l.Window()), count.Duration(l.UntilReset())
	}
}

// retryAfter returns how long a caller whom the limit refused should stay away.
func (l Limit) retryAfter() int64 {
	switch {
	case l.charge.Wait == count.Never:
		return never
	case l.CountsPermits():
		return permitRetry
	default:
		return max(l.charge.Wait, 1)
	}
}

// tighterThan orders limits: one that refuses comes first, then the longer wait,
// then the less left, and then the later reset.
func (l Limit) tighterThan(other Limit) bool {
	switch {
	case l.charge.Fits != other.charge.Fits:
		return other.charge.Fits
	case !l.charge.Fits:
		return l.retryAfter() > other.retryAfter()
	case l.Remaining() != other.Remaining():
		return l.Remaining() < other.Remaining()
	default:
		return l.UntilReset() > other.UntilReset()
	}
}

// Compiled returns the limit, and the request's charge to it. Neither may be changed.
func (l Limit) Compiled() (*rules.Limit, *count.Charge) { return l.limit, l.charge }
