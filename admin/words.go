package admin

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

// visible spells out the bytes that a page would hide or act on, such as
// controls and marks that reverse the text, so that two names never look alike
// because of them.
func visible(s string) string {
	var b strings.Builder
	for i := 0; i < len(s); {
		r, size := utf8.DecodeRuneInString(s[i:])
		switch {
		case r == ' ' && (i == 0 || i == len(s)-1):
			b.WriteString(`\x20`)
		case r == utf8.RuneError && size == 1 || !unicode.IsPrint(r):
			b.WriteString(strings.Trim(strconv.QuoteToASCII(s[i:i+size]), `"`))
		default:
			b.WriteRune(r)
		}
		i += size
	}
	return b.String()
}

func capital(s string) string {
	if s == "" || s[0] >= utf8.RuneSelf {
		return s
	}
	return strings.ToUpper(s[:1]) + s[1:]
}

// grouped writes a number that is not negative as 10,000.
func grouped(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// compact writes 12,400 as 12k, for where there is no room.
func compact(n int64) string {
	value, units := float64(n), []string{"", "k", "M", "B", "T"}
	for value >= 999.5 && len(units) > 1 {
		value, units = value/1000, units[1:]
	}
	if value >= 9.95 {
		return strconv.FormatFloat(value, 'f', 0, 64) + units[0]
	}
	return strings.TrimSuffix(strconv.FormatFloat(value, 'f', 1, 64), ".0") + units[0]
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return grouped(n) + " " + noun + "s"
}

func span(d time.Duration) string {
	in := func(unit time.Duration, name string) string { return plural(max(int64(d.Round(unit)/unit), 1), name) }
	switch {
	case d < 2*time.Minute:
		return in(time.Second, "second")
	case d < 2*time.Hour:
		return in(time.Minute, "minute")
	case d < 2*day:
		return in(time.Hour, "hour")
	}
	return in(day, "day")
}

func relative(t, now time.Time) string {
	switch d := t.Sub(now); {
	case d.Abs() < time.Second:
		return "just now"
	case d > 0:
		return "in " + span(d)
	default:
		return span(d.Abs()) + " ago"
	}
}

func moment(t time.Time) string { return t.UTC().Format("Mon 2 Jan 2006, 15:04 UTC") }

func customerKind(c tiers.Customer) string {
	if c.Subject == "" {
		return "account"
	}
	return "subject"
}

func customerID(c tiers.Customer) string { return visible(cmp.Or(c.Subject, c.Account)) }

func overrideName(o *tiers.Override) string {
	if o.Expires.IsZero() {
		return "the " + customerKind(o.Customer) + "'s lasting override"
	}
	return "the " + customerKind(o.Customer) + "'s temporary override"
}

func countedBy(by limiter.By) string {
	switch by {
	case "", limiter.ByCaller:
		return "per caller"
	case limiter.ByAccount:
		return "per account"
	case limiter.ByIP:
		return "per address"
	case limiter.ByIPAgent:
		return "per address and user agent"
	case limiter.ByAll:
		return "for everybody together"
	}
	return "per " + strings.TrimPrefix(string(by), "key:") + " key"
}

// traits lists what catalogtext.Describe leaves out.
func traits(l limiter.Limit) string {
	list := []string{strings.ReplaceAll(string(l.Algorithm), "_", " "), countedBy(l.By)}
	if l.Queue.Size > 0 {
		list = append(list, fmt.Sprintf("queue of %d", l.Queue.Size))
	}
	if len(l.Refund) > 0 {
		list = append(list, "refunds "+strings.Join(l.Refund, ", "))
	}
	return strings.Join(list, " · ")
}

// rate is catalogtext.Describe without the amount that it starts with.
func rate(l limiter.Limit) string {
	_, rest, _ := strings.Cut(catalogtext.Describe(l), " ")
	return rest
}

func firstOf[S ~[]E, E any](list S, n int) S { return list[:min(n, len(list))] }
