package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/limiter"
)

// A tone is the CSS class that colours a state.
type tone string

const (
	toneGood tone = "good"
	toneWarn tone = "warn"
	toneBad  tone = "bad"
)

// A verdict answers "why is this customer getting 429?".
type verdict struct {
	Tone             tone
	Headline, Detail string
}

func (st *standing) verdict(now time.Time) verdict {
	v := st.judge(now)
	if st.Degraded {
		v.Detail += " Redis is failing, so use may be this instance's alone."
	}
	return v
}

func (st *standing) judge(now time.Time) verdict {
	var refusing, lately, closed []*limitStanding
	for _, l := range st.Limits {
		switch {
		case l.Refusing() && l.Limit.Amount == 0 && l.Refusals.Count == 0:
			closed = append(closed, l) // routes that the plan lacks, which the caller may never have tried
		case l.Refusing():
			refusing = append(refusing, l)
		case l.Refusals.Count > 0:
			lately = append(lately, l)
		}
	}
	switch {
	case len(refusing) > 0:
		slices.SortStableFunc(refusing, func(a, b *limitStanding) int {
			return cmp.Or(cmp.Compare(min(b.Refusals.Count, 1), min(a.Refusals.Count, 1)), cmp.Compare(b.wait(), a.wait()))
		})
		return refusingVerdict(refusing[0], refusing[1:], now)
	case len(lately) > 0:
		return recentVerdict(slices.MaxFunc(lately, func(a, b *limitStanding) int { return a.Refusals.Last.Compare(b.Refusals.Last) }), now)
	case len(closed) > 0:
		v := refusingVerdict(closed[0], closed[1:], now)
		v.Tone = toneWarn
		return v
	case slices.ContainsFunc(st.Limits, func(l *limitStanding) bool { return !l.Known && !l.Limit.Shadow }):
		return verdict{toneGood, "No limit that can be read here is used up.", "This instance has refused none of their requests in the last hour."}
	}
	return verdict{toneGood, "No limit is refusing their requests.", "This instance has refused none in the last hour."}
}

func refusingVerdict(l *limitStanding, others []*limitStanding, now time.Time) verdict {
	which := "their requests"
	if l.Status.Remaining > 0 {
		which = "their costlier requests"
	}
	if l.Policy != "" {
		which += " to " + l.Policy + " routes"
	}
	v := verdict{Tone: toneBad, Headline: fmt.Sprintf("“%s” refuses %s %s.", l.Limit.Name, which, l.until(now))}
	v.Detail = "It allows " + catalogtext.Describe(l.Limit)
	if l.Known && l.Limit.Amount > 0 {
		v.Detail += fmt.Sprintf(", and %s has used %s", l.ownerName(), grouped(l.Status.Used))
	}
	v.Detail += "."
	if l.Status.Remaining > 0 {
		v.Detail += fmt.Sprintf(" The last request refused cost %s, and %s is left.", grouped(l.need()), grouped(l.Status.Remaining))
	}
	if len(others) > 0 {
		var names []string
		for _, other := range firstOf(others, 5) {
			names = append(names, "“"+other.Limit.Name+"”")
		}
		v.Detail += " Also used up: " + strings.Join(names, ", ") + "."
	}
	return v
}

func recentVerdict(l *limitStanding, now time.Time) verdict {
	detail := fmt.Sprintf("This instance refused %s under “%s”, the last %s. It now allows %s.",
		plural(l.Refusals.Count, "request"), l.Limit.Name, relative(l.Refusals.Last, now), catalogtext.Describe(l.Limit))
	if !l.Known {
		return verdict{toneWarn, fmt.Sprintf("“%s” has been refusing their requests.", l.Limit.Name),
			detail + " It is counted " + countedBy(l.Limit.By) + ", so its live use cannot be read here."}
	}
	return verdict{toneWarn, fmt.Sprintf("Requests pass now, but “%s” refused some lately.", l.Limit.Name), detail}
}

// wait is at least as long as the caller has to wait.
func (l *limitStanding) wait() time.Duration {
	if l.Limit.Algorithm != limiter.TokenBucket || l.Status.Used == 0 {
		return l.Status.Reset
	}
	// A bucket drains evenly, so part of its use is back in the same part of its reset.
	excess := l.Status.Used + l.need() - l.Limit.Amount
	return time.Duration(float64(l.Status.Reset) * min(float64(excess)/float64(l.Status.Used), 1))
}

func (l *limitStanding) until(now time.Time) string {
	end := now.Add(l.wait()).Round(time.Second)
	when := fmt.Sprintf("until %s (%s)", moment(end), relative(end, now))
	if l.wait() < 2*time.Minute {
		when = "for another " + span(l.wait())
	}
	switch {
	case l.need() > l.Limit.Amount:
		return "until it is raised"
	case l.Limit.Algorithm == limiter.Concurrency:
		return "until one in flight ends"
	case l.Limit.Algorithm == limiter.SlidingWindow:
		return when + " at most"
	}
	return when
}

func (l *limitStanding) ownerName() string {
	switch l.Owner.Kind {
	case count.Subject:
		return "this subject"
	case count.Account:
		return "the account"
	case count.Everyone:
		return "everybody together"
	}
	return "the address"
}

// Why says how the caller comes to have their tier.
func (st *standing) Why() string {
	switch {
	case st.Reason == engine.TierOfAnonymous:
		return "for callers with no valid token"
	case st.Reason == engine.TierFromOverride:
		return "set by " + overrideName(st.TierSetBy)
	case st.Reason == engine.TierFromClaim:
		return "claimed by the token"
	case st.Caller.Claim != "":
		return "the default, since the token's claim " + catalogtext.Quote(st.Caller.Claim) + " names no tier"
	case st.Seen.IsZero() && !st.Assumed:
		return "the default, unless their token claims another"
	}
	return "the default, since the token claims none"
}
