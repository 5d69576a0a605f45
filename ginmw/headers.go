package ginmw

import (
	"strconv"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/engine"
)

// The keys are in Go's canonical form, so they go into the map as they are.
const (
	headerPolicy    = "Ratelimit-Policy"
	headerRateLimit = "Ratelimit"
	headerLimit     = "X-Ratelimit-Limit"
	headerRemaining = "X-Ratelimit-Remaining"
	headerReset     = "X-Ratelimit-Reset"
)

// seconds rounds microseconds up.
func seconds(micros int64) int64 { return (micros + 999_999) / 1_000_000 }

// writeHeaders builds all the values in one string.
func (m *middleware) writeHeaders(v *visit) {
	t := &v.ticket
	if !t.Counted() {
		return
	}
	var (
		buffer [256]byte
		ends   [len(v.headerValues)]int
		policy string
	)
	text := buffer[:0]
	if !m.OmitRateLimitHeaders {
		text, policy = policyText(text, t)
		ends[0] = len(text)
		text = appendRateLimit(text, t)
	}
	ends[1] = len(text)
	tightest := t.Tightest()
	if m.OmitXRateLimitHeaders {
		tightest = -1
	}
	if tightest >= 0 {
		c := &t.Charges()[tightest]
		text = strconv.AppendInt(text, c.Rule.Limit, 10)
		ends[2] = len(text)
		text = strconv.AppendInt(text, engine.Remaining(c), 10)
		ends[3] = len(text)
		text = strconv.AppendInt(text, seconds(t.Time()+untilReset(c)), 10)
	}

	all, header, values := string(text), v.header, &v.headerValues
	if ends[1] > 0 {
		if policy == "" {
			policy = all[:ends[0]]
		}
		values[0], values[1] = policy, all[ends[0]:ends[1]]
		header[headerPolicy], header[headerRateLimit] = values[0:1:1], values[1:2:2]
	}
	if tightest >= 0 {
		values[2], values[3], values[4] = all[ends[1]:ends[2]], all[ends[2]:ends[3]], all[ends[3]:]
		header[headerLimit], header[headerRemaining], header[headerReset] = values[2:3:3], values[3:4:4], values[4:5:5]
	}
}

// untilReset is the time until the limit is whole again or, if it refuses,
// until the request would fit.
func untilReset(c *count.Charge) int64 {
	if !c.Fits && c.Wait != count.Never {
		return max(c.Wait, 1)
	}
	return c.Reset
}

// policyText returns the RateLimit-Policy that the plan keeps, or else appends
// it to text. Plans with a quota keep none, since periods differ in length.
func policyText(text []byte, t *engine.Ticket) (appended []byte, kept string) {
	if kept := t.Plan.PolicyHeader.Load(); kept != nil {
		return text, *kept
	}
	constant := true
	for i := range t.Plan.Limits {
		l, c := &t.Plan.Limits[i], &t.Charges()[i]
		if l.Shadow {
			continue
		}
		text = appendName(text, l.Name, len(text) == 0)
		text = strconv.AppendInt(append(text, ";q="...), l.Amount, 10)
		switch l.Rule.Kind {
		case count.Concurrency:
			text = append(text, `;qu="concurrent-requests"`...)
		case count.Quota:
			period := l.Rule.Calendar.Span(c.Mark-1, c.Anchor)
			text = strconv.AppendInt(append(text, ";w="...), seconds(period.End-period.Start), 10)
			constant = false
		default:
			text = strconv.AppendInt(append(text, ";w="...), seconds(l.Cycle()), 10)
		}
	}
	if constant {
		t.Plan.PolicyHeader.Store(new(string(text)))
	}
	return text, ""
}

// appendName needs no escaping: a valid name has no quote or backslash.
func appendName(text []byte, name string, first bool) []byte {
	if !first {
		text = append(text, ',')
	}
	return append(append(append(text, '"'), name...), '"')
}

// appendRateLimit gives each figure under the draft's current name (a, w) and
// under the one that deployed clients read (r, t).
func appendRateLimit(text []byte, t *engine.Ticket) []byte {
	start := len(text)
	for i := range t.Plan.Limits {
		c := &t.Charges()[i]
		if c.Rule.Shadow {
			continue
		}
		text = appendName(text, t.Plan.Limits[i].Name, len(text) == start)
		figures := len(text)
		text = strconv.AppendInt(append(text, ";a="...), engine.Remaining(c), 10)
		window := len(text)
		if c.Rule.Kind != count.Concurrency {
			text = strconv.AppendInt(append(text, ";w="...), seconds(untilReset(c)), 10)
		}
		length := len(text) - figures
		text = append(text, text[figures:]...)
		text[figures+length+1] = 'r'
		if c.Rule.Kind != count.Concurrency {
			text[window+length+1] = 't'
		}
	}
	return text
}
