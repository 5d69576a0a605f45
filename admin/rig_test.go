package admin

import (
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"gorm.io/gorm"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const (
	operator = "support-desk"
	// awkward has markup, a slash, a query's delimiters, a line break, a NUL and a byte that is not UTF-8.
	awkward = "<img src=x onerror=alert(1)>/../\"a&b=c#d\r\n\x00\xff"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	os.Exit(m.Run())
}

// A rig is one instance of an application on SQLite, with the console at /admin/.
type rig struct {
	t        *testing.T
	database *sqlrig.DB
	db       *gorm.DB
	store    *gormstore.Store
	limiter  *ratelimit.Limiter
	router   *gin.Engine
}

func newRig(t *testing.T) *rig { return newInstance(t, sqlrig.New(t, sqlrig.SQLite), nil) }

func newInstance(t *testing.T, database *sqlrig.DB, counter limiter.Counter) *rig {
	t.Helper()
	r := &rig{t: t, database: database, db: database.Open(t), router: gin.New()}
	text, err := os.ReadFile("testdata/plans.yaml")
	must(t, err)
	catalog, err := tiers.Parse(text)
	must(t, err)
	r.store, err = gormstore.Open(t.Context(), r.db)
	must(t, err)
	must(t, r.store.Seed(t.Context(), catalog))
	r.limiter, err = ratelimit.New(t.Context(), ratelimit.Config{Tiers: r.store, Counter: counter, Identify: func(c *gin.Context) ratelimit.Caller {
		return ratelimit.Caller{Subject: c.Query("sub"), Account: c.Query("org"), Tier: c.Query("claim")}
	}})
	must(t, err)
	t.Cleanup(func() { _ = r.limiter.Close() }) // one test takes the database away

	r.router.Use(r.limiter.Middleware())
	cost := ratelimit.CostFunc(func(c *gin.Context) int64 {
		n, _ := strconv.ParseInt(c.Query("cost"), 10, 64)
		return n
	})
	r.router.GET("/work", cost, func(*gin.Context) {})
	r.router.GET("/search", cost, ratelimit.Policy("search"), func(*gin.Context) {})
	must(t, Mount(r.router.Group("/admin"), r.config()))
	return r
}

func (r *rig) config() Config {
	return Config{Limiter: r.limiter, Store: r.store, Authorize: func(*gin.Context) (string, bool) { return operator, true }}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, within time.Duration, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(within); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("after %v, still not true: %s", within, what)
		}
	}
}

// call makes a customer's request, and returns its status.
func (r *rig) call(path string, who identity, cost int64) int {
	query := url.Values{"sub": {who.Subject}, "org": {who.Account}, "claim": {who.Claim}, "cost": {strconv.FormatInt(cost, 10)}}
	request := httptest.NewRequest(http.MethodGet, path+"?"+query.Encode(), nil)
	if who.Address != "" {
		request.RemoteAddr = who.Address + ":1234"
	}
	w := httptest.NewRecorder()
	r.router.ServeHTTP(w, request)
	return w.Code
}

func (r *rig) wantCall(who identity, cost int64, want int) {
	r.t.Helper()
	if got := r.call("/work", who, cost); got != want {
		r.t.Fatalf("a request of %+v costing %d got %d, want %d", who, cost, got, want)
	}
}

// exhaust uses up a free caller's monthly quota, and has one request refused.
func (r *rig) exhaust(who identity) {
	r.t.Helper()
	r.wantCall(who, 10000, http.StatusOK)
	r.wantCall(who, 1, http.StatusTooManyRequests)
}

func (r *rig) waitForUsage(periods int) {
	r.t.Helper()
	eventually(r.t, 10*time.Second, "usage is recorded", func() bool {
		running, _, err := r.store.Usage(r.t.Context(), gormstore.UsageQuery{Limit: "monthly", From: time.Now()})
		return err == nil && len(running) >= periods
	})
}

func (r *rig) item(key gormstore.Key) gormstore.Item {
	r.t.Helper()
	item, err := r.store.Get(r.t.Context(), key)
	must(r.t, err)
	return item
}

func (r *rig) changes() []gormstore.Change {
	r.t.Helper()
	changes, _, err := r.store.History(r.t.Context(), gormstore.HistoryQuery{})
	must(r.t, err)
	return changes
}

var gold = gormstore.Key{Kind: gormstore.KindTier, Name: "gold"}

func temporaryKey(c tiers.Customer) gormstore.Key {
	return gormstore.Key{Kind: gormstore.KindOverride, Customer: c, Temporary: true}
}

type reply struct {
	t      *testing.T
	status int
	header http.Header
	body   string
}

// send takes headers as names and values in turn.
func send(t *testing.T, to http.Handler, method, target, body string, headers ...string) reply {
	t.Helper()
	var content io.Reader
	if body != "" {
		content = strings.NewReader(body)
	}
	request := httptest.NewRequest(method, target, content)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	w := httptest.NewRecorder()
	to.ServeHTTP(w, request)
	return reply{t, w.Code, w.Header(), w.Body.String()}
}

var tags = regexp.MustCompile(`<[^>]*>`)

// text is the body as a person reads it.
func (r reply) text() string {
	if !strings.HasPrefix(r.header.Get("Content-Type"), "text/html") {
		return r.body
	}
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(r.body, ""))), " ")
}

func (r reply) want(status int, phrases ...string) reply {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("status %d, want %d; the body: %s", r.status, status, r.text())
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.text(), phrase) {
			r.t.Errorf("%q is missing from: %s", phrase, r.text())
		}
	}
	return r
}

func (r reply) wantNo(phrase string) {
	r.t.Helper()
	if strings.Contains(r.text(), phrase) {
		r.t.Errorf("%q should not be in: %s", phrase, r.text())
	}
}
