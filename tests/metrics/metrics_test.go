package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/golang-jwt/jwt/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/metrics"
)

func TestDecisionsAreCounted(t *testing.T) {
	a := newApp(t, ratelimit.Config{})
	a.get("/items/1", "", 200, 200, 429)
	a.get("/search", "ann", 200, 200, 429)
	a.expect(map[string]float64{
		`ratelimit_requests_total{outcome="allowed",policy="",tier="anonymous"}`:     2,
		`ratelimit_requests_total{outcome="refused",policy="",tier="anonymous"}`:     1,
		`ratelimit_requests_total{outcome="unavailable",policy="",tier="anonymous"}`: 0,
		`ratelimit_requests_total{outcome="allowed",policy="search",tier="free"}`:    2,
		`ratelimit_requests_total{outcome="refused",policy="search",tier="free"}`:    1,

		`ratelimit_decisions_total{limit="burst",outcome="refused",policy="",tier="anonymous"}`:         1,
		`ratelimit_decisions_total{limit="search.burst",outcome="allowed",policy="search",tier="free"}`: 2,
		`ratelimit_decisions_total{limit="search.burst",outcome="refused",policy="search",tier="free"}`: 1,
		`ratelimit_decisions_total{limit="monthly",outcome="allowed",policy="search",tier="free"}`:      3,
		`ratelimit_decisions_total{limit="monthly",outcome="refused",policy="search",tier="free"}`:      0,
		`ratelimit_decisions_total{limit="next",outcome="shadow_allowed",policy="search",tier="free"}`:  1,
		`ratelimit_decisions_total{limit="next",outcome="shadow_refused",policy="search",tier="free"}`:  2,

		`ratelimit_catalog_age_seconds`: 0,
		`ratelimit_fallback_active`:     0,
	})
	if scrape := a.scrape(); strings.Contains(scrape, "queue_wait") || strings.Contains(scrape, "ratelimit_store") {
		t.Errorf("nothing waited or called a store, but the scrape has:\n%s", scrape)
	}
}

func TestRefusedTokensAreCountedByReason(t *testing.T) {
	secret := []byte("a test secret that is 32 bytes long")
	a := newApp(t, ratelimit.Config{JWT: ratelimit.JWT{Secret: secret, Issuer: "ours", Query: "token"}})
	for _, issuer := range []string{"ours", "other", "another"} {
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": "ann", "exp": 4e9, "iss": issuer}).SignedString(secret)
		if err != nil {
			t.Fatal(err)
		}
		a.send(t.Context(), "/items/1?token="+token, "")
	}
	a.send(t.Context(), "/items/1?token=junk", "")
	a.expect(map[string]float64{
		`ratelimit_tokens_refused_total{reason="issuer"}`:    2,
		`ratelimit_tokens_refused_total{reason="malformed"}`: 1,
		`ratelimit_tokens_refused_total{reason="expired"}`:   0,
	})
}

func TestClientsCannotAddSeries(t *testing.T) {
	a := newApp(t, ratelimit.Config{})
	visit := func(n int) {
		a.send(t.Context(), fmt.Sprint("/items/secret", n), fmt.Sprint("secret", n))
		a.send(t.Context(), fmt.Sprint("/secret", n), "")
	}
	visit(0)
	before := testutil.CollectAndCount(a.registry)
	for n := range 50 {
		visit(n)
	}
	if after := testutil.CollectAndCount(a.registry); after != before {
		t.Errorf("new callers and paths took the series from %d to %d", before, after)
	}
	if scrape := a.scrape(); strings.Contains(scrape, "secret") || strings.Contains(scrape, "192.0.2.1") {
		t.Errorf("a subject, claim, path or address shows in:\n%s", scrape)
	}
}

func TestPolicyNameThatIsNotUTF8(t *testing.T) {
	a := newApp(t, ratelimit.Config{})
	a.router.GET("/odd", ratelimit.Policy("caf\xe9"), func(*gin.Context) {})
	a.get("/odd", "ann", 200)
	if !strings.Contains(a.scrape(), `policy="caf`) {
		t.Error("the request was not counted")
	}
}

func TestQueuesAndPermits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const (
			length  = `ratelimit_queue_length{limit="reports.running"}`
			permits = `ratelimit_permits_held{limit="reports.running"}`
		)
		a := newApp(t, ratelimit.Config{})
		impatient, leave := context.WithCancel(t.Context())
		for _, ctx := range []context.Context{t.Context(), t.Context(), impatient, t.Context()} {
			go a.send(ctx, "/reports", "ann")
			synctest.Wait()
		}
		a.expect(map[string]float64{length: 3, permits: 1})

		for _, step := range []func(){leave, func() { a.finishReport <- struct{}{} }, a.limiter.Drain} {
			time.Sleep(time.Second)
			step()
			synctest.Wait()
		}
		a.expect(map[string]float64{length: 0, permits: 1})
		close(a.finishReport)
		synctest.Wait()
		a.expect(map[string]float64{
			permits: 0,
			`ratelimit_requests_total{outcome="allowed",policy="reports",tier="free"}`:             2,
			`ratelimit_requests_total{outcome="abandoned",policy="reports",tier="free"}`:           1,
			`ratelimit_requests_total{outcome="unavailable",policy="reports",tier="free"}`:         1,
			`ratelimit_queue_wait_seconds_sum{outcome="abandoned",policy="reports",tier="free"}`:   1,
			`ratelimit_queue_wait_seconds_count{outcome="allowed",policy="reports",tier="free"}`:   1,
			`ratelimit_queue_wait_seconds_sum{outcome="allowed",policy="reports",tier="free"}`:     2,
			`ratelimit_queue_wait_seconds_sum{outcome="unavailable",policy="reports",tier="free"}`: 3,

			`ratelimit_decisions_total{limit="reports.running",outcome="refused",policy="reports",tier="free"}`: 0,
		})
	})
}

func TestConcurrentRequestsAreAllCounted(t *testing.T) {
	a := newApp(t, ratelimit.Config{})
	var wg sync.WaitGroup
	for range 40 {
		wg.Go(func() {
			a.send(t.Context(), "/search", "ann")
			a.send(t.Context(), "/metrics", "")
		})
	}
	wg.Wait()
	a.expect(map[string]float64{
		`ratelimit_requests_total{outcome="allowed",policy="search",tier="free"}`: 2,
		`ratelimit_requests_total{outcome="refused",policy="search",tier="free"}`: 38,
	})
}

func TestCountingAllocatesNothing(t *testing.T) {
	allocations := func(l *ratelimit.Limiter) float64 {
		return testing.AllocsPerRun(200, func() {
			if job, err := l.Begin(t.Context(), ratelimit.Request{Subject: "ann"}, 1); err != nil || !job.Decision.Allowed {
				t.Fatalf("Begin: %+v, %v", job, err)
			}
		})
	}
	plain := newLimiter(t, ratelimit.Config{})
	if with, without := allocations(newApp(t, ratelimit.Config{}).limiter), allocations(plain); with > without {
		t.Errorf("%v allocations with metrics, and %v without", with, without)
	}
}

func TestSeveralLimitersOnOneRegistry(t *testing.T) {
	a := newApp(t, ratelimit.Config{})
	err := metrics.Register(a.registry, a.limiter)
	if !errors.As(err, new(prometheus.AlreadyRegisteredError)) || !strings.Contains(err.Error(), "WrapRegistererWith") {
		t.Errorf("registering twice: %v, want an error that names the fix", err)
	}

	registry := prometheus.NewPedanticRegistry()
	for _, name := range []string{"api", "jobs"} {
		labelled := prometheus.WrapRegistererWith(prometheus.Labels{"limiter": name}, registry)
		if err := metrics.Register(labelled, newLimiter(t, ratelimit.Config{})); err != nil {
			t.Fatal(err)
		}
	}
	if n := testutil.CollectAndCount(registry, "ratelimit_fallback_active"); n != 2 {
		t.Errorf("%d series for two limiters, want 2", n)
	}
}

func TestMissingArguments(t *testing.T) {
	for name, err := range map[string]error{
		"registry is nil": metrics.Register(nil, newLimiter(t, ratelimit.Config{})),
		"limiter is nil":  metrics.Register(prometheus.NewRegistry(), nil),
		"or zero":         metrics.Register(prometheus.NewRegistry(), new(ratelimit.Limiter)),
	} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("got %v, want an error with %q", err, name)
		}
	}
}
