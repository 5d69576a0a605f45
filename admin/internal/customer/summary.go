package customer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/admin/internal/lists"
	"github.com/ratelimit/ratelimit/admin/internal/words"
	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/limiter"
)

// A Severity says how bad things are for the caller.
type Severity string

// The severities. The console's style sheet has a class for each.
const (
	Good Severity = "good"
	Warn Severity = "warn"
	Bad  Severity = "bad"
)

// A Summary answers "why is this customer getting 429?" in a few sentences.
type Summary struct {
	Severity         Severity
	Headline, Detail string
}

// Summary says which limit refuses the caller and until when, or that none does,
// and where their tier is denied.
func (r *Report) Summary(now time.Time) Summary {
	s := r.summarise(now)
	switch {
	case r.Guessed():
		s = Summary{Warn, "There is no verdict, because their tier is not known.",
			"No request of theirs is on record, so these limits are for a token that names no tier. Say what theirs holds."}
	case r.Denied:
		detail := "No limit or grant changes that, but another tier does. Only policies that let denied tiers in are open to them."
		if s.Severity != Good {
			detail += " " + s.Headline
		}
		s = Summary{Bad, fmt.Sprintf("The tier “%s” is denied, so their requests get 403.", r.Tier), detail}
	case len(r.DeniedPolicies) > 0:
		const most = 5
		s.Detail += " Their tier gets 403 on the routes of " + strings.Join(lists.First(r.DeniedPolicies, most), ", ")
		if more := len(r.DeniedPolicies) - most; more > 0 {
			s.Detail += fmt.Sprintf(" and %d more", more)
		}
		s.Detail += "."
	}
	if !r.Caller.Anonymous() && slices.ContainsFunc(r.Elsewhere, wasRefused) {
		s.Detail += " They were also refused lately in another account or at another address."
	}
	if r.OnFallback {
		s.Detail += " Redis is failing, so use may be this instance's alone."
	}
	return s
}

func wasRefused(p Place) bool { return p.Refusals > 0 }

// summarise picks the limit to speak of: one that refuses now, or else one that makes
// requests wait, or else the last that refused lately, or else one whose amount is zero.
func (r *Report) summarise(now time.Time) Summary {
	var refusing, waiting, lately, excluded []*LimitReport
	for _, l := range r.Limits {
		switch {
		case l.Refusing() && l.Status.Amount == 0 && l.Refusals.Count == 0:
			excluded = append(excluded, l) // routes that the plan lacks, which the caller may never have tried
		case l.Waiting():
			waiting = append(waiting, l)
		case l.Refusing():
			refusing = append(refusing, l)
		case l.Refusals.Count > 0:
			lately = append(lately, l)
		}
	}
	switch {
	case len(refusing) > 0:
		// Those that did refuse a request come first, and of them the one with the longest wait.
		slices.SortStableFunc(refusing, func(a, b *LimitReport) int {
			return cmp.Or(cmp.Compare(min(b.Refusals.Count, 1), min(a.Refusals.Count, 1)), cmp.Compare(b.Wait, a.Wait))
		})
		return refusingSummary(refusing[0], refusing[1:], now)
	case len(waiting) > 0:
		return waitingSummary(waiting[0], now)
	case len(lately) > 0:
		return recentSummary(slices.MaxFunc(lately, func(a, b *LimitReport) int { return a.Refusals.Last.Compare(b.Refusals.Last) }), now)
	case len(r.refusals) > 0:
		f := r.refusals[0]
		return Summary{Warn, fmt.Sprintf("“%s” refused some requests lately, but no longer applies to them.", f.Limit), lastRefusal(f, now)}
	case r.Caller.Anonymous() && len(r.Elsewhere) > 0:
		return Summary{Warn, "Signed-in callers at this address were refused lately.",
			"Their limits are not those of anonymous callers, which are shown here. Open one of them to see why."}
	case len(excluded) > 0:
		s := refusingSummary(excluded[0], excluded[1:], now)
		s.Severity = Warn
		return s
	case slices.ContainsFunc(r.Limits, func(l *LimitReport) bool { return !l.Known && !l.Limit.Shadow }):
		return Summary{Good, "No limit that can be read here is used up.", r.noneRefused()}
	}
	return Summary{Good, "No limit is refusing their requests.", r.noneRefused()}
}

func (r *Report) noneRefused() string {
	if r.Traffic.OfFleet() {
		return "No refusal is on record for the last hour."
	}
	return "This instance has refused none in the last hour."
}

// lastRefusal says how many requests a limit has refused lately, and what the last was told.
func lastRefusal(f feed.Refusal, now time.Time) string {
	text := fmt.Sprintf("It refused %s, the last %s", words.Plural(f.Count, "request"), words.Relative(f.Last, now))
	if f.RetryAfter > 0 {
		text += ", which was told to retry after " + words.RetryAfter(f.RetrySeconds())
	}
	return text + "."
}

// waitingSummary describes a limit that is used up, and whose queue lets requests through.
func waitingSummary(l *LimitReport, now time.Time) Summary {
	s := Summary{Warn, fmt.Sprintf("“%s” is used up, so their requests wait.", l.Limit.Name),
		fmt.Sprintf("It allows %s. Its queue holds %s for up to %s, and more than that are refused.",
			catalogtext.Describe(l.Limit), words.Plural(int64(l.Limit.Queue.Size), "request"), words.Duration(l.Limit.Queue.MaxWait))}
	if l.Refusals.Count > 0 {
		s.Detail += " " + lastRefusal(l.Refusals, now)
	}
	return s
}

// refusingSummary describes a limit that refuses now, and names the others that do.
func refusingSummary(l *LimitReport, others []*LimitReport, now time.Time) Summary {
	which := "their requests"
	if l.Status.Remaining > 0 {
		which = "their costlier requests"
	}
	if l.Policy != "" {
		which += " to " + l.Policy + " routes"
	}
	s := Summary{Severity: Bad, Headline: fmt.Sprintf("“%s” refuses %s %s.", l.Limit.Name, which, l.until(now))}
	s.Detail = "It allows " + catalogtext.Describe(l.Limit)
	if parts := l.Status.Parts; parts != (limiter.QuotaParts{}) {
		s.Detail += fmt.Sprintf(", plus %s of credits and %s of overage", catalogtext.Grouped(parts.FromCredits+parts.CreditsLeft), catalogtext.Grouped(parts.MaxOverage))
	}
	if l.Known && l.Status.Amount > 0 {
		s.Detail += fmt.Sprintf(", and %s has used %s", words.Owner(l.Owner.Kind), catalogtext.Grouped(l.Status.Used))
	}
	s.Detail += "."
	if l.Status.Remaining > 0 {
		size := "cost " + catalogtext.Grouped(l.Needed())
		if meter := l.Refusals.Meter; meter != "" {
			size = "needed " + catalogtext.Grouped(l.Needed()) + " " + meter
		}
		s.Detail += fmt.Sprintf(" The last request refused %s, and %s is left.", size, catalogtext.Grouped(l.Status.Remaining))
	}
	if l.Refusals.Count > 0 {
		s.Detail += " " + lastRefusal(l.Refusals, now)
	}
	if len(others) > 0 {
		var names []string
		for _, other := range lists.First(others, 5) {
			names = append(names, "“"+other.Limit.Name+"”")
		}
		s.Detail += " Also used up: " + strings.Join(names, ", ") + "."
	}
	return s
}

// recentSummary describes a limit that refused lately, and is not known to
// refuse now.
func recentSummary(l *LimitReport, now time.Time) Summary {
	detail := lastRefusal(l.Refusals, now) + " It now allows " + catalogtext.Describe(l.Limit) + "."
	if !l.Known {
		return Summary{Warn, fmt.Sprintf("“%s” has been refusing their requests.", l.Limit.Name),
			detail + " It is counted " + words.CountedBy(l.Limit.By) + ", so its live use cannot be read here."}
	}
	return Summary{Warn, fmt.Sprintf("Requests pass now, but “%s” refused some lately.", l.Limit.Name), detail}
}

// until says how long a limit will go on refusing, as the end of a sentence.
func (l *LimitReport) until(now time.Time) string {
	// Retry-After is rounded up.
	wait := (l.Wait + time.Second - 1).Truncate(time.Second)
	end := now.Add(l.Wait).Round(time.Second)
	when := fmt.Sprintf("until %s (%s)", words.DateTime(end), words.Relative(end, now))
	if wait < 2*time.Minute {
		when = "for another " + words.Duration(wait)
	}
	switch {
	case l.Needed() > l.Status.Amount:
		return "until it is raised"
	case l.Limit.Algorithm == limiter.Concurrency:
		return "until one in flight ends"
	}
	return when
}

// WhyTier says how the caller comes to have their tier.
func (r *Report) WhyTier() string {
	switch {
	case r.Reason == engine.TierOfAnonymous:
		return "for callers with no valid token"
	case r.Reason == engine.TierFromOverride:
		return "set by " + words.OverrideName(r.TierSetBy)
	case r.Reason == engine.TierFromClaim:
		return "claimed by the token"
	case r.Caller.ClaimedTier != "":
		return "the default, since the token's claim " + catalogtext.Quote(r.Caller.ClaimedTier) + " names no tier"
	case r.Guessed():
		return "the default, unless their token claims another"
	}
	return "the default, since the token claims none"
}
