package admin

import (
	"bytes"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/internal/dburl"
)

func TestMountNamesWhatIsMissing(t *testing.T) {
	router := gin.New()
	err := Mount(router, Config{})
	for _, field := range []string{"Config.Limiter", "Config.Store", "Config.Authorize"} {
		if err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("Mount with an empty Config: %v, want an error about %s", err, field)
		}
	}
	cfg := newRig(t).config()
	cfg.Authorize = nil
	if err := Mount(router, cfg); err == nil || len(router.Routes()) > 0 {
		t.Errorf("without an authoriser: error %v and %d routes, want an error and none", err, len(router.Routes()))
	}
}

func TestEveryRouteAsksTheAuthoriser(t *testing.T) {
	r := newRig(t)
	tests := []struct {
		name      string
		authorize func(*gin.Context) (string, bool)
		status    int
		header    string
	}{
		{"silent refusal", func(*gin.Context) (string, bool) { return "", false }, http.StatusForbidden, "Content-Security-Policy"},
		{"redirect", func(c *gin.Context) (string, bool) {
			c.Redirect(http.StatusSeeOther, "/login")
			return "", false
		}, http.StatusSeeOther, "Location"},
		{"abort, whatever it returns", func(c *gin.Context) (string, bool) {
			gin.BasicAuth(gin.Accounts{operator: "secret"})(c)
			return operator, true
		}, http.StatusUnauthorized, "WWW-Authenticate"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			router, cfg, before := gin.New(), r.config(), len(r.changes())
			cfg.Authorize = tt.authorize
			must(t, Mount(router, cfg))
			for _, route := range router.Routes() {
				got := send(t, router, route.Method, strings.NewReplacer(":name", "gold", ":id", "1").Replace(route.Path)+"?account=acme", "")
				if got.status != tt.status || got.header.Get(tt.header) == "" || strings.Contains(got.body, "acme") {
					t.Errorf("%s %s: %d %v %s, want %d with %s", route.Method, route.Path, got.status, got.header, got.body, tt.status, tt.header)
				}
			}
			if len(r.changes()) != before {
				t.Error("a refused request changed something")
			}
		})
	}
}

func TestCrossSiteWritesAreRefused(t *testing.T) {
	r := newRig(t)
	before := len(r.changes())
	for _, route := range r.router.Routes() {
		if route.Method == http.MethodGet {
			continue
		}
		for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://other.example"}} {
			send(t, r.router, route.Method, route.Path+"?account=acme", "", header...).want(http.StatusForbidden, "another site", "Host header")
		}
	}
	if len(r.changes()) != before {
		t.Error("a cross-site request changed something")
	}
	r.api(http.MethodPost, "/customer/reset?account=acme", "", "Sec-Fetch-Site", "same-origin").want(http.StatusNoContent)
	send(t, r.router, http.MethodGet, "/admin/", "", "Sec-Fetch-Site", "cross-site").want(http.StatusOK)
}

func TestAnswersAreProtectedAndNeverThrottled(t *testing.T) {
	r := newRig(t)
	for range 4 { // twelve requests, where the anonymous tier allows five
		for _, path := range []string{"/admin/", "/admin/console.css", "/admin/api/v1/tiers"} {
			got := send(t, r.router, http.MethodGet, path, "").want(http.StatusOK)
			for name, want := range map[string]string{
				"Content-Security-Policy": "default-src 'none'", "X-Frame-Options": "DENY",
				"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff",
			} {
				if !strings.Contains(got.header.Get(name), want) {
					t.Errorf("%s: %s is %q, want %q", path, name, got.header.Get(name), want)
				}
			}
		}
	}
}

func captureLog(t *testing.T) *bytes.Buffer {
	log, previous := new(bytes.Buffer), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	t.Cleanup(func() { slog.SetDefault(previous) })
	return log
}

func TestMountsQuietlyAnywhere(t *testing.T) {
	r, log := newRig(t), captureLog(t)
	for pattern, prefix := range map[string]string{"": "", "/ops/limits/": "/ops/limits", "/:region/admin": "/eu/admin"} {
		router := gin.New() // with no limiter
		must(t, Mount(router.Group(pattern), r.config()))
		send(t, router, http.MethodGet, prefix+"/api/v1/tiers/gold", "").want(http.StatusOK, "monthly")
		if home := send(t, router, http.MethodGet, prefix+"/", "").want(http.StatusOK); strings.Contains(home.body, `="/`) {
			t.Errorf("under %q, the page has an absolute link: %s", pattern, home.body)
		}
		if got := send(t, router, http.MethodPost, prefix+"/reset?subject=a", "").header.Get("Location"); got != "customer?done=reset&subject=a" {
			t.Errorf("under %q, a reset leads to %q", pattern, got)
		}
	}
	if log.Len() > 0 {
		t.Errorf("the log has: %s", log)
	}
}

func TestWithoutTheDatabase(t *testing.T) {
	r := newRig(t)
	r.exhaust(identity{Subject: "cus_1"})
	form := r.open("tier?name=gold").form("tier")
	form.values.Set("limits..0.limit", "4321")
	must(t, r.limiter.Close())
	must(t, dburl.Close(r.db))

	log := captureLog(t)
	r.api(http.MethodGet, "/tiers", "").want(http.StatusServiceUnavailable, "log has the cause").wantNo("closed")
	if !strings.Contains(log.String(), "closed") {
		t.Errorf("the log lacks the cause: %s", log)
	}
	r.open("").want(http.StatusOK, "The database failed", "cus_1")
	r.open("customer?subject=cus_1").want(http.StatusOK, "The database failed", "“monthly” refuses")
	if got := form.submit().want(http.StatusServiceUnavailable).form("tier").values.Get("limits..0.limit"); got != "4321" {
		t.Errorf("the typed limit is now %q", got)
	}
}
