package replay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/accesslog"
	"github.com/ratelimit/ratelimit/internal/rules/rulestest"
	"github.com/ratelimit/ratelimit/limiter"
)

func TestTheAmountThatSparesAllAllowsForSeatsExtrasAndOverage(t *testing.T) {
	for _, tt := range []struct {
		override string
		want     int64
	}{
		{"note: plain", 95},
		{"seats: 4", 24},
		{"seats: 4, extras: [{name: q, add: 15}]", 20},
		{"extras: [{name: q, max_overage: 60}]", 40},
		{"extras: [{name: q, add: 999999999999}]", 0},
		{"limits: [{name: q, algorithm: quota, limit: 500, period: day}]", 0},
	} {
		run := func(amount int64) *Result {
			return replayed(t, Config{Catalog: catalogOf(t, fmt.Sprintf(`default_tier: free
tiers: {free: {limits: [{name: q, algorithm: quota, limit: %d, period: day, per_seat: true, max_overage: 5}]}}
overrides: [{subject: a, %s}]`, amount, tt.override))}, strings.Repeat(receipt(0, limiter.Receipt{Subject: "a"}), 100))
		}
		if l := run(7).Tiers[0].Limits[0]; l.Spared[4] != (Spared{100, tt.want}) || *l.Amount != 7 || l.Estimate {
			t.Errorf("%s: got %+v, want %d", tt.override, l, tt.want)
		}
		if run(tt.want).Refused > 0 || tt.want > 0 && run(tt.want-1).Refused == 0 {
			t.Errorf("%s: %d is not the smallest", tt.override, tt.want)
		}
	}
}

func TestThePercentagesCountCallers(t *testing.T) {
	var log strings.Builder
	for caller := range int64(2000) {
		log.WriteString(receipt(0, limiter.Receipt{Subject: fmt.Sprint(caller), EstimatedCost: caller + 1}))
	}
	got := replayed(t, Config{Catalog: rulestest.Catalog(t, "name: q, algorithm: quota, limit: 1980, period: day")}, log.String())
	want := []Spared{{50, 1000}, {90, 1800}, {99, 1980}, {99.9, 1998}, {100, 2000}}
	if l := got.Tiers[0].Limits[0]; !slices.Equal(l.Spared, want) || l.CallersRefused != 20 || len(l.Worst) != 3 || l.Worst[0].Subject != "1980" {
		t.Errorf("got %+v", l)
	}
}

func TestEveryValidLimitCanBeMeasured(t *testing.T) {
	for _, limit := range []string{
		"algorithm: token_bucket, window: 1ms", "algorithm: token_bucket, window: 999ms", "algorithm: token_bucket, window: 1019ms",
		"algorithm: token_bucket, window: 3650d, per_seat: true", "algorithm: token_bucket, window: 3650d, refill: 1",
		"algorithm: sliding_window, window: 1h, queue: {size: 1}", "algorithm: concurrency", "algorithm: quota, period: year, max_overage: 1",
	} {
		line := receipt(0, limiter.Receipt{Address: "a", Duration: time.Second})
		got := replayed(t, Config{Catalog: rulestest.Catalog(t, "name: l, limit: 0, "+limit)}, line+line)
		if l := got.Tiers[0].Limits[0]; l.Spared[4].Amount != 2 || l.Refused != 2 {
			t.Errorf("%s: got %+v", limit, l)
		}
	}
}

func TestDelaysAndShadowsAreCountedUnderTheirLimits(t *testing.T) {
	got := replayed(t, Config{Catalog: rulestest.Catalog(t,
		"name: a, algorithm: token_bucket, limit: 1, window: 1s, queue: {size: 2}",
		"name: b, algorithm: fixed_window, limit: 1, window: 1h, shadow: true",
	)}, strings.Repeat(nginx(0, "192.0.2.1", "-", "GET /"), 4))
	want := Counts{Requests: 4, Refused: 1, Callers: 1, CallersRefused: 1, Delayed: 2, CallersDelayed: 1, LongestWait: 2 * time.Second}
	limits := got.Tiers[0].Limits
	if got.Counts != want || limits[0].Counts != want || limits[1].Counts != (Counts{Requests: 4, Refused: 3, Callers: 1, CallersRefused: 1}) {
		t.Errorf("got %+v", got.Tiers)
	}
}

func TestARequestThatWasRefusedLiveTakesTheUsualTime(t *testing.T) {
	log := receipt(0, limiter.Receipt{Subject: "a", Duration: 2 * time.Second}) + receipt(0, limiter.Receipt{Subject: "b", Duration: 4 * time.Second})
	for _, at := range []time.Duration{0, 3*time.Second - time.Microsecond, 3 * time.Second} {
		log += receipt(at, limiter.Receipt{Subject: "c", Outcome: limiter.Refused, Status: 429})
	}
	got := replayed(t, Config{Catalog: rulestest.Catalog(t, "name: p, algorithm: concurrency, limit: 1")}, log)
	if got.Refused != 1 || got.Receipts.OtherOutcome != 2 {
		t.Errorf("got %+v, %+v", got.Counts, got.Receipts)
	}
	wantNote(t, got, "3 of 5 requests were not admitted", true)
}

func TestOfReceiptsWithOneStartTheAdmittedComeFirst(t *testing.T) {
	log := receipt(0, limiter.Receipt{Subject: "a", Outcome: limiter.Refused}) + receipt(0, limiter.Receipt{Subject: "b", Duration: time.Second})
	got := replayed(t, Config{Catalog: rulestest.Catalog(t, "name: p, algorithm: concurrency, limit: 1, by: all")}, log)
	if got.Refused != 1 || got.Receipts.OtherOutcome != 0 {
		t.Errorf("got %+v, %+v", got.Counts, got.Receipts)
	}
}

func TestWhatReceiptsLackIsNotSharedBetweenCallers(t *testing.T) {
	log := receipt(0, limiter.Receipt{Subject: "a"}) + receipt(0, limiter.Receipt{Account: "a"}) + receipt(1000, limiter.Receipt{Subject: "a"})
	for by, note := range map[string]string{"ip": "without an address", "ip+agent": "no User-Agent", "key:project": "limits by key"} {
		got := replayed(t, Config{Catalog: rulestest.Catalog(t, `name: w, algorithm: fixed_window, limit: 1, window: 1m, by: "`+by+`"`)}, log)
		if wantNote(t, got, note, true); got.Refused != 1 || got.Callers != 2 {
			t.Errorf("by %s: got %+v", by, got.Counts)
		}
	}
}

func TestAReceiptClaimsItsTierUnlessTheAppliedOneIsAskedFor(t *testing.T) {
	catalog := catalogOf(t, "default_tier: free\ntiers: {free: {deny: true}, gold: {unlimited: true}}")
	log := receipt(0, limiter.Receipt{Subject: "a", ClaimedTier: "silver", Tier: "gold", Policy: "gone"})
	for _, applied := range []bool{false, true} {
		got := replayed(t, Config{Catalog: catalog, AppliedTiers: applied}, log)
		if (got.Denied == 0) != applied || got.Refused != got.Denied {
			t.Errorf("applied %v: got %+v", applied, got)
		}
		wantNote(t, got, "have another tier", !applied)
		wantNote(t, got, `stands in: "silver".`, !applied)
		wantNote(t, got, `apply there: "gone".`, true)
	}
}

func TestTheTimelineHoldsEveryRequest(t *testing.T) {
	for _, span := range []time.Duration{0, 118 * time.Second, 119 * time.Second, 24 * time.Hour, 100 * 365 * 24 * time.Hour} {
		line := receipt(7*time.Second+span, limiter.Receipt{Subject: "a", EstimatedCost: 9})
		got := replayed(t, Config{Catalog: rulestest.Catalog(t, "name: w, algorithm: fixed_window, limit: 1, window: 1s")},
			line+receipt(7*time.Second, limiter.Receipt{Subject: "a"})).Timeline
		if first, last := got[0], got[len(got)-1]; len(got) > maxIntervals || first.Requests == first.Refused || last.Refused != 1 {
			t.Errorf("over %v: got %v", span, got)
		}
	}
}

func TestIPv6CallersAreNetworks(t *testing.T) {
	var log string
	for _, address := range []string{"2001:db8:1:2::1", "2001:db8:1:2::2", "2001:db8:2::1", "::ffff:192.0.2.1", "192.0.2.1", "unix:"} {
		log += nginx(0, address, "-", "GET /")
	}
	for prefix, want := range map[int]int64{0: 4, 32: 3, 128: 5} {
		got := replayed(t, Config{Catalog: rulestest.Catalog(t, "name: w, algorithm: fixed_window, limit: 1, window: 1s"), IPv6Prefix: prefix}, log)
		if got.Callers != want || got.Refused != 6-want {
			t.Errorf("/%d: got %+v", prefix, got.Counts)
		}
	}
}

func TestPatternsMatchAsGinsRoutesDo(t *testing.T) {
	for pattern, paths := range map[string][2]string{
		"/":              {"/", "/a // *"},
		"/*":             {"/ /a /a/b", "*"},
		"/a":             {"/a", "/ /a/ /ab /A /a/b"},
		"/a/:id/b":       {"/a/1/b", "/a//b /a/1 /a/1/2/b"},
		"get /a/*rest":   {"/a/ /a/b/c", "/a /ab"},
		"POST /a":        {"", "/a"},
		" GET  /a:b/:c ": {"/a:b/1", "/ax/1"},
	} {
		p, err := ParsePattern(pattern)
		for i, list := range paths {
			for path := range strings.FieldsSeq(list) {
				if err != nil || p.matches(&accesslog.Entry{Method: "GET", Path: path}) != (i == 0) {
					t.Errorf("%q on %s: want a match: %v; error: %v", pattern, path, i == 0, err)
				}
			}
		}
	}
	for _, pattern := range []string{"", "search", "GET", "/a?b", "/a*", "/*/b", "/*.css*"} {
		if _, err := ParsePattern(pattern); err == nil {
			t.Errorf("%q passed", pattern)
		}
	}
}

func TestCallersAreReadAsSpreadsheetsSaveThem(t *testing.T) {
	want := Callers{"k1": {subject: "ann", tier: "gold"}, "192.0.2.1": {tier: "free"}}
	for _, text := range []string{
		"match,subject,tier\nk1,ann,gold\n192.0.2.1,,free",
		"match,subject,tier\rk1,ann,gold\r  \r192.0.2.1,,free\r",
		"\ufeff\r\nTier; Note; Match; Subject\r\ngold;a,b;k1; ann\r\n;;;\r\nfree;;192.0.2.1;\r\ngold;;k1;ann\r\n",
		"\"match\"\tsubject\ttier\nk1\t\"ann\"\tgold\n192.0.2.1\t\tfree\n",
	} {
		if got, err := ReadCallers(strings.NewReader(text)); err != nil || !maps.Equal(got, want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"": "must name the column match", "k1,ann\n": "must name the column match", "match,plan\n": "any of subject",
		"match,tier\na,x\na,y": "line 3 matches", "match,tier\n,x": "line 2 has nothing", "match,tier\na": "line 2",
	} {
		if _, err := ReadCallers(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestARunEndsWithItsContext(t *testing.T) {
	r := load(t, Config{Catalog: rulestest.Catalog(t, "name: p, algorithm: concurrency, limit: 1")},
		strings.Repeat(nginx(0, "192.0.2.1", "-", "GET /"), progressStep))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.Run(ctx, 1, new(Progress)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestWhatADurationFieldAssumesIsNoted(t *testing.T) {
	log, cfg := strings.Replace(nginx(0, "192.0.2.1", "-", "GET /"), "\n", " rt=1500us\n", 1), Config{Catalog: catalogOf(t, liveCatalog)}
	wantNote(t, replayed(t, cfg, log), "Apache's %D", false)
	cfg.Log.Fields.Duration = "rt"
	wantNote(t, replayed(t, cfg, log), "Apache's %D", true)
}

func TestALogWithoutStatusesOrAddressesIsNoted(t *testing.T) {
	cfg := Config{Catalog: catalogOf(t, liveCatalog)}
	for fields, lacking := range map[string]bool{
		`,"ClientHost":"192.0.2.1","DownstreamStatus":200`: false,
		`,"ClientHost":"","DownstreamStatus":null`:         true,
		"": true,
	} {
		result := replayed(t, cfg, `{"StartUTC":"2027-03-04T09:00:00Z","RequestMethod":"GET","RequestPath":"/"`+fields+"}")
		wantNote(t, result, "lack the status of 1 of 1 requests", lacking)
		wantNote(t, result, "lack the address of 1 of 1 requests", lacking)
	}
}
