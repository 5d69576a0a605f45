package metrics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/golang-jwt/jwt/v5"
	"gorm.io/gorm"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testrig/promrig"
	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/store/redisstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const fleetCatalog = `
default_tier: free
tiers:
  anonymous:
    limits: [{name: burst, algorithm: sliding_window, limit: 1000, window: 1h}]
  free:
    limits: [{name: burst, algorithm: sliding_window, limit: 3, window: 1h}]
  gold:
    limits:
      - {name: yearly, algorithm: quota, limit: 1000000, period: year}
      - {name: next, algorithm: sliding_window, limit: 2, window: 1h, shadow: true}
policies:
  search:
    limits: [{name: burst, algorithm: sliding_window, limit: 1, window: 1h}]
  chat:
    limits: [{name: out, algorithm: quota, limit: 10, period: year, unit: "meter:out", max_overage: 5}]
  reports:
    limits: [{name: running, algorithm: concurrency, limit: 1, queue: {size: 5, max_wait: 5m}}]
  export: {deny: true}
`

const (
	fleetSecret = "a secret of at least thirty-two bytes"
	queued      = `ratelimit_queue_length{limit="reports.running"}`
	held        = `ratelimit_permits_held{limit="reports.running"}`
)

// A fleet is what Prometheus scrapes. The job "api" has the instances a and b, which
// share Redis and a database and get the same requests, and one that is down. The job
// "staging" has one limiter in memory, and the job "other" has no limiter.
type fleet struct {
	t       *testing.T
	api     map[string]*app
	staging *app
	targets []promrig.Target
	redis   *redisrig.Server
	network *redisrig.Proxy
	db      *gorm.DB
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	f := &fleet{t: t, api: map[string]*app{}, redis: redisrig.Start(t), db: sqlrig.New(t, sqlrig.SQLite).Open(t)}
	f.network = redisrig.StartProxy(t, f.redis.Addr)
	catalog, err := tiers.Parse([]byte(fleetCatalog))
	must(t, err)
	plans, err := gormstore.Open(t.Context(), f.db)
	must(t, err)
	must(t, plans.Seed(t.Context(), catalog))
	for _, user := range []string{"gold/chat-a-1", "gold/chat-a-2", "gold/chat-b-1", "gold/chat-b-2"} {
		credit := gormstore.Credit{ID: user, Limit: "chat.out", Amount: 3}
		must(t, plans.AddCredits(t.Context(), tiers.Customer{Subject: user}, credit))
	}

	for _, name := range []string{"a", "b"} {
		a := newApp(t, ratelimit.Config{
			Tiers:            plans,
			JWT:              ratelimit.JWT{Secret: []byte(fleetSecret), Audience: "api"},
			Counter:          redisstore.New(f.network.Client(), redisstore.WithTimeout(30*time.Second), redisstore.WithLease(5*time.Minute)),
			WhenCounterFails: ratelimit.FailClosed,
		})
		a.router.GET("/export", ratelimit.Policy("export"), func(*gin.Context) {})
		a.router.GET("/chat", ratelimit.Policy("chat"), func(c *gin.Context) { ratelimit.SettleMeters(c, ratelimit.Meters{"out": 25}) })
		t.Cleanup(func() { close(a.finishReport) })
		f.api[name] = a
		f.serve("api", name, a.router)
	}
	f.serve("api", "down", http.NotFoundHandler())
	f.serve("other", "down", http.NotFoundHandler())
	f.staging = newApp(t, ratelimit.Config{Tiers: catalog})
	f.serve("staging", "c", f.staging.router)
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve adds a target. It answers one scrape at a time and does not compress, because
// on a busy machine scrapes that had timed out would pile up and starve the limiters.
func (f *fleet) serve(job, instance string, handler http.Handler) {
	var scraping sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !scraping.TryLock() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		defer scraping.Unlock()
		r.Header.Del("Accept-Encoding")
		handler.ServeHTTP(w, r)
	}))
	f.t.Cleanup(server.Close)
	f.targets = append(f.targets, promrig.Target{Address: server.Listener.Addr().String(), Job: job, Instance: instance})
}

// work sends an ordinary day's requests, from customers that are new in each round.
// Each instance of "api" gets 17: 5 free, 11 gold and 1 anonymous.
func (f *fleet) work(round int) {
	for name, a := range f.api {
		id := fmt.Sprint(name, "-", round)
		a.get("/items/1", "free/"+id, 200, 200, 200, 429)
		a.get("/export", "free/"+id, 403)
		a.get("/items/1", "gold/"+id, 200, 200, 200, 200, 200, 200, 200, 200, 200) // the shadow limit would refuse 7
		a.get("/search", "gold/search-"+id, 200)
		a.get("/chat", "gold/chat-"+id, 200) // 25 units: 10 of the allowance, 3 credits, 5 overage and 7 excess
		f.sendToken(a, "api", -time.Hour)
	}
	f.staging.get("/items/1", fmt.Sprint("free/", round), 200, 200, 200, 429, 429, 429)
}

func (f *fleet) sendToken(a *app, audience string, life time.Duration) {
	claims := jwt.MapClaims{"sub": "ann", "aud": audience, "exp": time.Now().Add(life).Unix()}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(fleetSecret))
	if err != nil {
		f.t.Error(err)
	}
	request := httptest.NewRequestWithContext(f.t.Context(), http.MethodGet, "/items/1", nil)
	request.Header.Set("Authorization", "Bearer "+token)
	a.router.ServeHTTP(httptest.NewRecorder(), request)
}

// queue has one request hold a permit on each instance of "api", and three wait for it.
// The function that it returns has two of those leave, and the third admitted.
func (f *fleet) queue() (finish func()) {
	var leaving, staying sync.WaitGroup
	impatient, leave := context.WithCancel(f.t.Context())
	for name, a := range f.api {
		user := "gold/reports-" + name
		staying.Go(func() { a.send(f.t.Context(), "/reports", user) })
		a.await(held, positive)
		staying.Go(func() { a.send(f.t.Context(), "/reports", user) })
		for range 2 {
			leaving.Go(func() { a.send(impatient, "/reports", user) })
		}
		a.await(queued, func(n float64) bool { return n == 3 })
	}
	return func() {
		leave()
		for _, a := range f.api {
			a.await(queued, func(n float64) bool { return n == 1 })
			a.finishReport <- struct{}{}
			a.await(queued, zero)
			a.finishReport <- struct{}{}
		}
		leaving.Wait()
		staying.Wait()
	}
}

// awaitSaved waits until each instance has saved its usage and read the catalog.
func (f *fleet) awaitSaved() {
	for _, a := range f.api {
		a.await("ratelimit_usage_unsaved_tallies", zero)
		a.await(`ratelimit_store_call_duration_seconds_count{operation="record",store="database"}`, positive)
		a.await(`ratelimit_store_call_duration_seconds_count{operation="poll",store="database"}`, positive)
	}
}

// fail makes everything go wrong. Each instance of "api" gets 89 requests: 40 anonymous,
// 5 gold, and 44 free that get 503.
func (f *fleet) fail() {
	f.awaitSaved()
	f.hideTables()

	f.burst(func(a *app) { f.sendToken(a, "another API", time.Hour) })

	for name, a := range f.api {
		a.get("/search", "gold/unsaved-"+name, 200, 429, 429)
		a.get("/items/1", "gold/"+name+strings.Repeat("too long to store", 100), 200, 200)
	}

	f.redis.Do("CONFIG", "SET", "maxmemory", "1")
	// Sent in turn, only three calls fail before the breaker opens. Beside the waiters' hundreds
	// of checks, that is too small a share for the alert.
	f.burst(func(a *app) { a.get("/items/1", "free/late", 503) })
	for _, a := range f.api {
		a.get("/items/1", "free/late", 503, 503, 503, 503)
	}
	for _, a := range f.api {
		a.await(`ratelimit_store_errors_total{operation="record",store="database"}`, positive)
		a.await(`ratelimit_store_errors_total{operation="poll",store="database"}`, positive)
		a.await("ratelimit_catalog_age_seconds", func(age float64) bool { return age > 1 })
	}
}

// burst sends each instance of "api" 40 requests at once, while Redis is slow to answer.
func (f *fleet) burst(send func(*app)) {
	f.network.Delay(60 * time.Millisecond)
	defer f.network.Delay(0)
	var requests sync.WaitGroup
	for _, a := range f.api {
		for range 40 {
			requests.Go(func() { send(a) })
		}
	}
	requests.Wait()
}

// hideTables makes polls and saves fail, until the limiters are about to close.
func (f *fleet) hideTables() {
	for _, table := range []string{"ratelimit_settings", "ratelimit_usage"} {
		must(f.t, f.db.Migrator().RenameTable(table, "hidden_"+table))
		f.t.Cleanup(func() { must(f.t, f.db.Migrator().RenameTable("hidden_"+table, table)) })
	}
}
