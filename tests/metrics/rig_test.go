package metrics_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/metrics"
	"github.com/ratelimit/ratelimit/tiers"
)

func init() { gin.SetMode(gin.ReleaseMode) }

const catalogFile = `
default_tier: free
tiers:
  anonymous:
    limits: [{name: burst, algorithm: fixed_window, limit: 2, window: 1h}]
  free:
    limits:
      - {name: monthly, algorithm: quota, limit: 1000000, period: month}
      - {name: next, algorithm: fixed_window, limit: 1, window: 1h, shadow: true}
policies:
  search:
    limits: [{name: burst, algorithm: fixed_window, limit: 2, window: 1h}]
  chat:
    limits: [{name: out, algorithm: quota, limit: 1, period: year, unit: "meter:out", max_overage: 5}]
  reports:
    limits: [{name: running, algorithm: concurrency, limit: 1, queue: {size: 5}}]
`

func catalog(t testing.TB) *tiers.Catalog {
	t.Helper()
	c, err := tiers.Parse([]byte(catalogFile))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// An app is a Gin application with a limiter and its metrics.
type app struct {
	t        *testing.T
	limiter  *ratelimit.Limiter
	registry *prometheus.Registry
	router   *gin.Engine
	// finishReport lets one request to /reports return.
	finishReport chan struct{}
}

func newLimiter(t *testing.T, cfg ratelimit.Config) *ratelimit.Limiter {
	t.Helper()
	if cfg.Tiers == nil {
		cfg.Tiers = catalog(t)
	}
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.Identify = func(c *gin.Context) ratelimit.Caller {
		user := c.GetHeader("User")
		tier, _, _ := strings.Cut(user, "/") // "gold/ann" claims the tier gold
		return ratelimit.Caller{Subject: user, Account: user, Tier: tier}
	}
	l, err := ratelimit.New(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return l
}

func newApp(t *testing.T, cfg ratelimit.Config) *app {
	t.Helper()
	a := &app{
		t: t, limiter: newLimiter(t, cfg), registry: prometheus.NewPedanticRegistry(),
		router: gin.New(), finishReport: make(chan struct{}),
	}
	if err := metrics.Register(a.registry, a.limiter); err != nil {
		t.Fatal(err)
	}
	ok := func(*gin.Context) {}
	a.router.Use(a.limiter.Middleware())
	a.router.GET("/items/:id", ok)
	a.router.GET("/search", ratelimit.Policy("search"), ok)
	a.router.GET("/reports", ratelimit.Policy("reports"), func(*gin.Context) { <-a.finishReport })
	a.router.GET("/metrics", ratelimit.Disable(), gin.WrapH(promhttp.HandlerFor(a.registry, promhttp.HandlerOpts{})))
	return a
}

func (a *app) send(ctx context.Context, path, user string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("User", user)
	a.router.ServeHTTP(response, request)
	return response
}

// get sends one request for each status that is expected.
func (a *app) get(path, user string, statuses ...int) {
	a.t.Helper()
	for _, want := range statuses {
		if got := a.send(a.t.Context(), path, user).Code; got != want {
			a.t.Errorf("GET %s: status %d, want %d", path, got, want)
		}
	}
}

func (a *app) scrape() string {
	a.t.Helper()
	response := a.send(a.t.Context(), "/metrics", "")
	if response.Code != http.StatusOK {
		a.t.Fatalf("scraping: %d %s", response.Code, response.Body)
	}
	return response.Body.String()
}

// value returns one series, named as a scrape shows it, or -1 if it is absent.
func (a *app) value(series string) float64 {
	a.t.Helper()
	for line := range strings.Lines(a.scrape()) {
		if text, ok := strings.CutPrefix(strings.TrimSpace(line), series+" "); ok {
			value, err := strconv.ParseFloat(text, 64)
			if err != nil {
				a.t.Fatal(err)
			}
			return value
		}
	}
	return -1
}

func (a *app) expect(want map[string]float64) {
	a.t.Helper()
	for series, value := range want {
		if got := a.value(series); got != value {
			a.t.Errorf("%s = %v, want %v", series, got, value)
		}
	}
}

func (a *app) await(series string, reached func(float64) bool) {
	a.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !reached(a.value(series)); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			a.t.Fatalf("%s stays at %v", series, a.value(series))
		}
	}
}

func positive(v float64) bool { return v > 0 }
func zero(v float64) bool     { return v == 0 }
