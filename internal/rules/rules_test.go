package rules

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

const plans = `
default_tier: free
tiers:
  anonymous: {limits: [{name: burst, algorithm: fixed_window, window: 1s, limit: 1}]}
  free: {rank: 1, limits: [{name: burst, algorithm: fixed_window, window: 1s, limit: 10, refund: [5xx, 404]}]}
  basic: {rank: 1, limits: [{name: burst, algorithm: fixed_window, window: 1s, limit: 20}]}
  gold: {rank: 2, limits: [{name: burst, algorithm: fixed_window, window: 1s, limit: 100}]}
policies:
  search:
    limits: [{name: rate, algorithm: token_bucket, limit: 100, refill: 20, window: 10s, refund: [5xx]}]
    tiers: {gold: {limits: [{name: rate, algorithm: token_bucket, limit: 500, window: 10s, refund: [5xx]}]}}
    skip: [burst]
overrides:
  - {account: acme, tier: gold, anchor: 2020-01-31T00:00:00Z}
  - {account: acme, expires: 2030-01-01T00:00:00Z, limits: [{name: burst, algorithm: fixed_window, window: 1s, limit: 7, refund: [5xx]}]}
  - {subject: intern, tier: basic, anchor: 2021-01-01T00:00:00Z}
`

var (
	beforeExpiry = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro() - 1
	acmeAnchor   = time.Date(2020, 1, 31, 0, 0, 0, 0, time.UTC).UnixMicro()
	internAnchor = time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
)

func parse(t *testing.T, text string) *tiers.Catalog {
	t.Helper()
	catalog, err := tiers.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return catalog
}

func limitsOf(s *Snapshot, r limiter.Request, now int64) *LimitSet {
	set, _ := s.Limits(new(s.Resolve(&r, now)), r.Policy)
	return set
}

func describe(set *LimitSet) string {
	text := set.Tier
	for _, l := range set.Limits {
		text += " " + l.Name + "=" + l.AmountText
	}
	return text
}

func TestWhichLimitsApply(t *testing.T) {
	s := Fixed(parse(t, plans))
	for _, tt := range []struct {
		request limiter.Request
		now     int64
		want    string
	}{
		{limiter.Request{Tier: "gold"}, 0, "anonymous burst=1"},
		{limiter.Request{Subject: "a", Tier: "unknown"}, 0, "free burst=10"},
		{limiter.Request{Subject: "a", Tier: "free, GOLD"}, 0, "gold burst=100"},
		{limiter.Request{Subject: "a", Tier: "free basic"}, 0, "basic burst=20"},
		{limiter.Request{Subject: "a", Policy: "search"}, 0, "free search.rate=100"},
		{limiter.Request{Subject: "a", Policy: "typo"}, 0, "free burst=10"},
		{limiter.Request{Subject: "a", Account: "acme", Policy: "search"}, 0, "gold search.rate=500"},
		{limiter.Request{Subject: "a", Account: "acme"}, beforeExpiry, "gold burst=7"},
		{limiter.Request{Subject: "a", Account: "acme"}, beforeExpiry + 1, "gold burst=100"},
		{limiter.Request{Subject: "intern", Account: "acme"}, beforeExpiry + 1, "basic burst=20"},
		{limiter.Request{Subject: "acme"}, 0, "free burst=10"},
	} {
		if got := describe(limitsOf(s, tt.request, tt.now)); got != tt.want {
			t.Errorf("%+v at %d: got %q, want %q", tt.request, tt.now, got, tt.want)
		}
	}
}

func TestANewSnapshotLeavesTheLastAsItWas(t *testing.T) {
	first, member := Fixed(parse(t, plans)), limiter.Request{Subject: "a", Account: "acme"}
	second := first.With(nil, []feed.OverrideChange{{Customer: tiers.Customer{Account: "acme"}, Temporary: true}})
	third := second.With(parse(t, strings.Replace(plans, "limit: 100}", "limit: 101}", 1)), nil)
	for want, s := range map[string]*Snapshot{"gold burst=7": first, "gold burst=100": second, "gold burst=101": third} {
		if got := describe(limitsOf(s, member, 0)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// scribble overwrites every string that can be reached from a value.
func scribble(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		if v.CanSet() {
			v.SetString("scribbled")
		}
	case reflect.Pointer:
		scribble(v.Elem())
	case reflect.Slice:
		for i := range v.Len() {
			scribble(v.Index(i))
		}
	case reflect.Map:
		for _, key := range v.MapKeys() {
			scribble(v.MapIndex(key))
		}
		v.Clear()
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).IsExported() {
				scribble(v.Field(i))
			}
		}
	default:
	}
}

func TestAFixedSnapshotSharesNothingWithItsSource(t *testing.T) {
	source := parse(t, plans)
	s, untouched := Fixed(source), Fixed(parse(t, plans))
	scribble(reflect.ValueOf(source))
	if !reflect.DeepEqual(s.catalog, untouched.catalog) || !reflect.DeepEqual(s.overrides, untouched.overrides) {
		t.Errorf("the snapshot changed with its source: %+v", s.catalog)
	}
}

func TestRefundsAndCycles(t *testing.T) {
	s := Fixed(parse(t, plans))
	burst := limitsOf(s, limiter.Request{Subject: "a"}, 0).Limits[0]
	for status, want := range map[int]bool{403: false, 404: true, 499: false, 500: true, 599: true, 600: false} {
		if burst.Refunds(status) != want {
			t.Errorf("Refunds(%d) = %v", status, !want)
		}
	}
	if got := count.Duration(limitsOf(s, limiter.Request{Subject: "a", Policy: "search"}, 0).Limits[0].Cycle); got != 50*time.Second {
		t.Errorf("a bucket of 100 that gains 20 in 10 s has a cycle of %v", got)
	}
}

type countingKeyer struct{ keysAsked int }

func (*countingKeyer) Address() string { return "192.0.2.1" }
func (*countingKeyer) Agent() string   { return "curl" }

func (k *countingKeyer) Key(name string) string {
	k.keysAsked++
	return map[string]string{"user": "ann"}[name]
}

func TestWhoseCounterIsCharged(t *testing.T) {
	member := limiter.Request{Subject: "intern", Account: "acme"}
	for _, tt := range []struct {
		by      string
		request limiter.Request
		want    string
		anchor  int64
	}{
		{"caller", member, "s intern", internAnchor},
		{"caller", limiter.Request{Account: "acme"}, "a acme", acmeAnchor},
		{"caller", limiter.Request{}, "i 192.0.2.1", 0},
		{"account", member, "a acme", acmeAnchor},
		{"account", limiter.Request{Subject: "intern"}, "s intern", internAnchor},
		{"ip", member, "i 192.0.2.1", 0},
		{"ip+agent", member, "u 192.0.2.1 curl", 0},
		{"all", member, "e ", 0},
		{"key:user", member, "k ann", 0},
		{"key:other", member, "i 192.0.2.1", 0},
	} {
		s := Fixed(parse(t, strings.Replace(plans, "refill: 20,", "refill: 20, by: '"+tt.by+"',", 1)))
		limit := limitsOf(s, limiter.Request{Policy: "search"}, 0).Limits[0]
		keyer := new(countingKeyer)
		r, caller := Request{tt.request, keyer}, s.Resolve(&tt.request, 0)
		var c count.Charge
		r.PointCharge(&c, limit, &caller)
		r.PointCharge(&c, limit, &caller)
		if got := fmt.Sprintf("%c %s", c.Owner.Kind, c.Owner.Name); got != tt.want || c.Anchor != tt.anchor || keyer.keysAsked > 1 {
			t.Errorf("by %s, %+v: got %q with anchor %d, after asking for %d keys", tt.by, tt.request, got, c.Anchor, keyer.keysAsked)
		}
	}
}

func TestTiersShareOnlyTheCountersOfCustomers(t *testing.T) {
	s := Fixed(parse(t, plans))
	free, gold := limitsOf(s, limiter.Request{Subject: "a"}, 0).Limits[0], limitsOf(s, limiter.Request{Subject: "a", Tier: "gold"}, 0).Limits[0]
	if free.Rule.ID != gold.Rule.ID || free.sharedRule.ID == gold.sharedRule.ID {
		t.Errorf("free has %+v and %+v, and gold %+v and %+v", free.Rule, free.sharedRule, gold.Rule, gold.sharedRule)
	}
}
