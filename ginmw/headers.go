package ginmw

import (
	"strconv"
	"strings"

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

// headerText is where a visit's header values come from. Its blocks are only
// ever added to, so responses keep their part while later requests take the next.
type headerText struct {
	block  strings.Builder
	values []string
	// Requests in one second mostly have the same reset.
	reset     int64
	resetText string
}

func (h *headerText) keep(text []byte) string {
	if h.block.Cap()-h.block.Len() < len(text) {
		h.block.Reset()
		h.block.Grow(max(len(text), 1024))
	}
	start := h.block.Len()
	h.block.Write(text)
	return h.block.String()[start:]
}

func (h *headerText) line(value string) []string {
	if len(h.values) == 0 {
		h.values = make([]string, 60)
	}
	line := h.values[:1:1]
	line[0], h.values = value, h.values[1:]
	return line
}

func (m *middleware) writeHeaders(v *visit) {
	t, h := &v.ticket, &v.text
	if !t.Counted() {
		return
	}
	tightest := t.Tightest()
	var buffer [256]byte
	text, remaining := appendRateLimit(buffer[:0], t, tightest)
	if len(text) == 0 {
		return
	}
	rateLimit := h.keep(text)
	if !m.OmitRateLimitHeaders {
		v.header[headerPolicy] = h.line(h.policy(buffer[:0], t))
		v.header[headerRateLimit] = h.line(rateLimit)
	}
	if !m.OmitXRateLimitHeaders && tightest >= 0 {
		if reset := seconds(t.Time() + untilReset(&t.Charges()[tightest])); reset != h.reset {
			h.reset, h.resetText = reset, h.keep(strconv.AppendInt(buffer[:0], reset, 10))
		}
		v.header[headerLimit] = h.line(t.Plan.Limits[tightest].AmountText)
		v.header[headerRemaining] = h.line(rateLimit[remaining.start:remaining.end])
		v.header[headerReset] = h.line(h.resetText)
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

// policy returns RateLimit-Policy, which the plan keeps unless it has a quota:
// periods differ in length.
func (h *headerText) policy(text []byte, t *engine.Ticket) string {
	if kept := t.Plan.PolicyHeader.Load(); kept != nil {
		return *kept
	}
	constant := true
	for i := range t.Plan.Limits {
		l, c := &t.Plan.Limits[i], &t.Charges()[i]
		if l.Shadow {
			continue
		}
		text = appendName(text, l.Name)
		text = append(append(text, ";q="...), l.AmountText...)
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
	return h.keep(text)
}

// appendName needs no escaping: a valid name has no quote or backslash.
func appendName(text []byte, name string) []byte {
	if len(text) > 0 {
		text = append(text, ',')
	}
	return append(append(append(text, '"'), name...), '"')
}

type extent struct{ start, end int }

// appendRateLimit gives each figure under the draft's current name (a, w) and
// under the one that deployed clients read (r, t). It also returns where one
// limit's remainder is in the text.
func appendRateLimit(text []byte, t *engine.Ticket, limit int) (_ []byte, remaining extent) {
	for i := range t.Plan.Limits {
		c := &t.Charges()[i]
		if c.Rule.Shadow {
			continue
		}
		text = appendName(text, t.Plan.Limits[i].Name)
		figures := len(text)
		text = strconv.AppendInt(append(text, ";a="...), engine.Remaining(c), 10)
		window := len(text)
		if i == limit {
			remaining = extent{figures + len(";a="), window}
		}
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
	return text, remaining
}
