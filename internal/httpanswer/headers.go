// Package httpanswer writes what HTTP clients see of a decision: the headers, the
// problem bodies and the usage JSON. It knows net/http, and no framework.
package httpanswer

import (
	"net/http"
	"strconv"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/result"
)

// The keys are in Go's canonical form, so they go into the map as they are.
const (
	headerPolicy    = "Ratelimit-Policy"
	headerRateLimit = "Ratelimit"
	headerLimit     = "X-Ratelimit-Limit"
	headerRemaining = "X-Ratelimit-Remaining"
	headerReset     = "X-Ratelimit-Reset"
)

// Headers says which of the two families of headers to write. The zero value writes both.
type Headers struct {
	OmitRateLimit, OmitXRateLimit bool
}

// Write sets the headers that show a result's limits. There are none if no
// counter answered, or no limit is shown.
func (h Headers) Write(header http.Header, r *result.Result) {
	if !r.Counted {
		return
	}
	// All the values are cut from one string, which takes one allocation.
	var buffer [384]byte
	text := appendPolicy(buffer[:0], r)
	if len(text) == 0 {
		return
	}
	policyEnd, tightest := len(text), r.Tightest()
	var remaining span
	var untilReset int64
	for i := range r.Len() {
		if l := r.Limit(i); l.Shown() {
			var left span
			wait := l.UntilReset()
			if text, left = appendRateLimit(appendName(text, policyEnd, l.Name()), l, wait); i == tightest {
				remaining, untilReset = left, wait
			}
		}
	}
	rateLimitEnd := len(text)
	all := string(strconv.AppendInt(text, count.Seconds(r.Time+untilReset), 10))

	values := []string{all[:policyEnd], all[policyEnd:rateLimitEnd], "", all[remaining.from:remaining.to], all[rateLimitEnd:]}
	if !h.OmitRateLimit {
		header[headerPolicy], header[headerRateLimit] = values[0:1:1], values[1:2:2]
	}
	if !h.OmitXRateLimit && tightest >= 0 {
		values[2] = r.Limit(tightest).AmountText()
		header[headerLimit], header[headerRemaining], header[headerReset] = values[2:3:3], values[3:4:4], values[4:5:5]
	}
}

// A span is where a part of a text begins and ends.
type span struct{ from, to int }

// RemoveHeaders deletes all that Write sets.
func RemoveHeaders(header http.Header) {
	for _, name := range []string{headerPolicy, headerRateLimit, headerLimit, headerRemaining, headerReset} {
		delete(header, name)
	}
}

// appendPolicy appends the value of RateLimit-Policy.
func appendPolicy(text []byte, r *result.Result) []byte {
	start := len(text)
	for i := range r.Len() {
		l := r.Limit(i)
		if !l.Shown() {
			continue
		}
		text = appendName(text, start, l.Name())
		text = append(append(text, ";q="...), l.AmountText()...)
		if l.CountsPermits() {
			text = append(text, `;qu="concurrent-requests"`...)
		} else {
			text = l.AppendWindowSeconds(append(text, ";w="...))
		}
	}
	return text
}

// appendRateLimit appends the parameters of one item of RateLimit, and says where it put
// what is left. It gives each figure under the draft's current name (a, w), and again
// under the one that deployed clients read (r, t).
func appendRateLimit(text []byte, l result.Limit, untilReset int64) (_ []byte, remaining span) {
	text, remaining = appendNumber(append(text, ";a="...), l.Remaining())
	if l.CountsPermits() {
		return append(append(text, ";r="...), text[remaining.from:remaining.to]...), remaining
	}
	text, reset := appendNumber(append(text, ";w="...), count.Seconds(untilReset))
	text = append(append(text, ";r="...), text[remaining.from:remaining.to]...)
	return append(append(text, ";t="...), text[reset.from:reset.to]...), remaining
}

func appendNumber(text []byte, n int64) ([]byte, span) {
	longer := strconv.AppendInt(text, n, 10)
	return longer, span{len(text), len(longer)}
}

// appendName begins an item of the list that starts at the given index. A valid
// name has no quote or backslash, so it needs no escaping.
func appendName(text []byte, listStart int, name string) []byte {
	if len(text) > listStart {
		text = append(text, ',')
	}
	return append(append(append(text, '"'), name...), '"')
}
