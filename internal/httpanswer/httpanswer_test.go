package httpanswer

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/result"
	"github.com/ratelimit/ratelimit/internal/rules/rulestest"
	"github.com/ratelimit/ratelimit/limiter"
)

var now = time.Date(2027, 2, 28, 23, 59, 0, 0, time.UTC)

func TestHeaders(t *testing.T) {
	set := rulestest.Set(t,
		"name: trial, algorithm: fixed_window, limit: 1, window: 1s, shadow: true",
		"name: burst, algorithm: token_bucket, limit: 100, refill: 20, window: 10s",
		"name: running, algorithm: concurrency, limit: 3",
		"name: monthly, algorithm: quota, limit: 50, period: month")
	r := result.New(limiter.Allowed, true, now.UnixMicro(), set, rulestest.Charges(set,
		count.Result{}, count.Result{Fits: true, Used: 1, Reset: 1}, count.Result{Fits: true, Used: 3},
		count.Result{Fits: true, Used: 8, Reset: time.Minute.Microseconds(), Mark: now.Add(time.Minute).UnixMicro()}))
	standard := http.Header{
		"Ratelimit-Policy": {`"burst";q=100;w=50,"running";q=3;qu="concurrent-requests","monthly";q=50;w=2419200`},
		"Ratelimit":        {`"burst";a=99;w=1;r=99;t=1,"running";a=0;r=0,"monthly";a=42;w=60;r=42;t=60`},
	}
	legacy := http.Header{
		"X-Ratelimit-Limit": {"50"}, "X-Ratelimit-Remaining": {"42"}, "X-Ratelimit-Reset": {fmt.Sprint(now.Unix() + 60)},
	}
	for options, want := range map[Headers]http.Header{{OmitXRateLimit: true}: standard, {OmitRateLimit: true}: legacy} {
		got := http.Header{}
		if options.Write(got, r); !reflect.DeepEqual(got, want) {
			t.Errorf("%+v: got %q, want %q", options, got, want)
		}
	}

	got := http.Header{}
	Headers{}.Write(got, r)
	if got.Add("Ratelimit-Policy", "more"); got.Get("Ratelimit") != standard.Get("Ratelimit") {
		t.Errorf("adding to one header changed another: %q", got)
	}
}

func TestHeadersLongerThanTheirBuffer(t *testing.T) {
	var limits, want []string
	var results []count.Result
	for i := range 12 {
		name := fmt.Sprint(strings.Repeat("x", 30), i)
		limits = append(limits, "name: "+name+", algorithm: fixed_window, limit: 1000, window: 1m")
		results = append(results, count.Result{Fits: true, Used: int64(i), Reset: 1})
		want = append(want, fmt.Sprintf("%q;a=%d;w=1;r=%[2]d;t=1", name, 1000-i))
	}
	set, got := rulestest.Set(t, limits...), http.Header{}
	Headers{}.Write(got, result.New(limiter.Allowed, true, 0, set, rulestest.Charges(set, results...)))
	if got.Get("Ratelimit") != strings.Join(want, ",") || got.Get("X-Ratelimit-Remaining") != "989" {
		t.Errorf("got %q", got)
	}
}

func TestARefusalSaysWhetherWaitingHelps(t *testing.T) {
	const named = `,"violated-policies":["x"]`
	for _, tt := range []struct {
		limit              string
		wait               int64
		retryAfter, ending string
	}{
		{"limit: 5", 1_000_001, "2", `x has no room for this request. Retry in 2 s."` + named},
		{"limit: 5", count.Never, "", `costs 7 and the limit x allows 5, so it can never fit."` + named},
		{`limit: 5, unit: "meter:pages"`, count.Never, "", `needs 7 pages and the limit x allows 5, so it can never fit."` + named},
		{"limit: 0", count.Never, "", `x allows nothing, so this request can never fit."` + named},
		{"limit: 5, hidden: true", 1, "1", `"There is no room for this request. Retry in 1 s."`},
		{"limit: 5, hidden: true", count.Never, "", `"This request can never fit."`},
	} {
		w, set := httptest.NewRecorder(), rulestest.Set(t, "name: x, algorithm: fixed_window, window: 1m, "+tt.limit)
		charges := rulestest.Charges(set, count.Result{Wait: tt.wait})
		charges[0].Cost = 7
		Refused(w, result.New(limiter.Refused, true, 0, set, charges))
		if body := w.Body.String(); w.Code != http.StatusTooManyRequests || w.Header().Get("Retry-After") != tt.retryAfter ||
			w.Header().Get("Cache-Control") != "no-store" || !strings.HasSuffix(body, tt.ending+"}") {
			t.Errorf("%+v: got %d %q %s", tt, w.Code, w.Header(), body)
		}
	}
}

func TestARefusalGivesNoFigureForAnEstimateOutOfRange(t *testing.T) {
	for _, unit := range []string{"cost", "meter:pages"} {
		w, set := httptest.NewRecorder(), rulestest.Set(t, `name: x, algorithm: fixed_window, window: 1m, limit: 5, unit: "`+unit+`"`)
		charges := rulestest.Charges(set, count.Result{Wait: count.Never})
		charges[0].Cost = count.MaxCost
		Refused(w, result.New(limiter.Refused, true, 0, set, charges))
		if body := w.Body.String(); !strings.Contains(body, `"This request is too large for the limit x, so it can never fit."`) {
			t.Errorf("%s: got %s", unit, body)
		}
	}
}

func TestUsage(t *testing.T) {
	w := httptest.NewRecorder()
	Usage(w, limiter.Usage{Subject: "<a>", Tier: "free", Limits: []limiter.Status{
		{Name: "monthly", Amount: 50, Used: 8, Remaining: 42, Reset: time.Minute - time.Millisecond}, {Name: "idle", Amount: 1, Remaining: 1},
	}}, now)
	const want = `{"subject":"\u003ca\u003e","tier":"free","limits":[` +
		`{"name":"monthly","limit":50,"used":8,"remaining":42,"reset_seconds":60,"reset_at":"2027-03-01T00:00:00Z"},` +
		`{"name":"idle","limit":1,"used":0,"remaining":1,"reset_seconds":0}]}`
	if w.Body.String() != want {
		t.Errorf("got %s", w.Body)
	}
}
