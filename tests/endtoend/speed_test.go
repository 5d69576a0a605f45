package endtoend

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/tiers"
)

// headerSink is a response writer that costs next to nothing.
type headerSink http.Header

func (s headerSink) Header() http.Header       { return http.Header(s) }
func (headerSink) Write(p []byte) (int, error) { return len(p), nil }
func (headerSink) WriteHeader(int)             {}

func roomyLimiter(t testing.TB) *ratelimit.Limiter {
	catalog, err := tiers.Parse([]byte(oneTier("name: burst, algorithm: token_bucket, limit: 1000000000, window: 1h")))
	if err != nil {
		t.Fatal(err)
	}
	l, err := ratelimit.New(t.Context(), ratelimit.Config{Tiers: catalog, JWT: ratelimit.JWT{Secret: secret}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// requestLoop returns a function that serves the next of 1,000 callers.
func requestLoop(t testing.TB) func() {
	r := gin.New()
	r.Use(roomyLimiter(t).Middleware())
	r.GET("/", func(*gin.Context) {})
	requests := make([]*http.Request, 1000)
	for i := range requests {
		requests[i] = httptest.NewRequest(http.MethodGet, "/", nil)
		as("customer-"+strconv.Itoa(i), "free")(requests[i])
	}
	w, i := headerSink{}, 0
	serve := func() {
		clear(w)
		r.ServeHTTP(w, requests[i%len(requests)])
		if i++; len(w) != 5 {
			t.Fatalf("the headers are %v", w)
		}
	}
	for range requests {
		serve()
	}
	return serve
}

func decisionLoop(t testing.TB) func() {
	l, ctx := roomyLimiter(t), t.Context()
	return func() {
		if d, err := l.Allow(ctx, ratelimit.Request{Subject: "customer-1"}, 1); err != nil || !d.Allowed {
			t.Fatal("refused: ", err)
		}
	}
}

// The average is rounded down, which hides the pools that the race detector empties.
func TestAllocations(t *testing.T) {
	if n := testing.AllocsPerRun(1000, requestLoop(t)); n > 6 {
		t.Errorf("a request makes %v allocations, want at most 6", n)
	}
	if n := testing.AllocsPerRun(1000, decisionLoop(t)); n > 0 {
		t.Errorf("a decision that is not kept makes %v allocations; is Allow still inlined?", n)
	}
}

// Allow brings room for two limits. Each kept decision has its own, and more limits get more.
func TestKeptDecisionsKeepTheirLimits(t *testing.T) {
	var limits []string
	for n := 1; n <= 4; n++ {
		limits = append(limits, "name: l"+strconv.Itoa(n)+", algorithm: fixed_window, window: 1h, limit: 9")
		l := newApp(t, oneTier(limits...), ratelimit.Config{}).limiter
		var kept []ratelimit.Decision
		for range 3 {
			d, err := l.Allow(t.Context(), ratelimit.Request{Subject: "a"}, 1)
			if err != nil {
				t.Fatal(err)
			}
			kept = append(kept, d)
		}
		for i, d := range kept {
			if len(d.Limits) != n || d.Limits[0].Used != int64(i+1) || d.Limits[n-1].Used != int64(i+1) {
				t.Errorf("decision %d under %d limits has %+v", i, n, d.Limits)
			}
		}
		if d, err := l.Allow(t.Context(), ratelimit.Request{Policy: "unknown"}, 1); err == nil || d.Limits != nil {
			t.Errorf("an unknown policy gives %+v, %v", d, err)
		}
	}
}

func BenchmarkRequest(b *testing.B) {
	serve := requestLoop(b)
	for b.Loop() {
		serve()
	}
}

func BenchmarkAllow(b *testing.B) {
	decide := decisionLoop(b)
	for b.Loop() {
		decide()
	}
}
