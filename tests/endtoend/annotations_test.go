package endtoend

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit"
)

var withPolicies = oneTier(perMinute(10)) + `
policies:
  one: {limits: [{` + perMinute(1) + `}]}
  three: {limits: [{` + perMinute(3) + `}]}
`

func TestTheLastAnnotationWins(t *testing.T) {
	a := newApp(t, withPolicies, ratelimit.Config{})
	limited := a.Group("/g", ratelimit.Policy("three"))
	limited.GET("/inherits", ok)
	limited.GET("/shares", ok)
	limited.GET("/replaces", ratelimit.Policy("One"), ok)
	limited.GET("/tier-only", ratelimit.Policy(""), ok)
	limited.GET("/off", ratelimit.Disable(), ok)
	// The same prefix, so that paths cannot tell the groups apart.
	open := a.Group("/g", ratelimit.Disable())
	open.GET("/open", ok)
	open.GET("/on", ratelimit.Policy("one"), ok)

	for path, want := range map[string]int{"inherits": 3, "replaces": 1, "tier-only": 10, "off": 20, "open": 20, "on": 1} {
		a.wantPasses(want, 20, "/g/"+path, as(path, ""))
	}
	a.wantPasses(0, 1, "/g/shares", as("inherits", ""))
	wantHeaders(t, a.get("/g/off"), map[string]string{"RateLimit": "", "X-RateLimit-Limit": ""})
}

func TestTheLastCostWins(t *testing.T) {
	a := newApp(t, withPolicies, ratelimit.Config{})
	g := a.Group("/g", ratelimit.Cost(5))
	g.GET("/five", ok)
	g.GET("/two", ratelimit.CostFunc(func(*gin.Context) int64 { return 9 }), ratelimit.Cost(2), ok)
	g.GET("/free", ratelimit.Cost(0), ok)
	a.wantPasses(2, 9, "/g/five", as("a", ""))
	a.wantPasses(9, 9, "/g/free", as("a", ""))
	a.wantPasses(5, 9, "/g/two", as("b", ""))
}

func TestRequireCaller(t *testing.T) {
	a := newApp(t, oneTier(perMinute(2)), ratelimit.Config{})
	g := a.Group("/private", ratelimit.RequireCaller())
	g.GET("", ok)
	g.GET("/unlimited", ratelimit.Disable(), func(c *gin.Context) {
		usage, _ := ratelimit.Current(c)
		c.String(http.StatusOK, usage.Subject+" "+usage.Tier)
	})

	wantHeaders(t, a.get("/private"), map[string]string{"WWW-Authenticate": `Bearer realm="api"`})
	wantHeaders(t, a.get("/private", header("Authorization", "Bearer junk")),
		map[string]string{"WWW-Authenticate": `Bearer realm="api", error="invalid_token"`})
	a.want([]int{429}, "/private")
	a.want([]int{401, 401, 401}, "/private/unlimited")
	a.want([]int{200, 200, 429}, "/private", as("a", ""))
	if got := a.get("/private/unlimited", as("a", "")).Body.String(); got != "a free" {
		t.Errorf("the handler saw %q, want the caller and the tier", got)
	}
}

func TestAnAbortingMiddlewareCannotHideRequests(t *testing.T) {
	a := newApp(t, withPolicies, ratelimit.Config{})
	a.GET("/login", func(c *gin.Context) { c.AbortWithStatus(http.StatusForbidden) }, ratelimit.Policy("one"), ok)
	a.want([]int{403, 429}, "/login")
}

func TestUnknownPolicy(t *testing.T) {
	a := newApp(t, oneTier(perMinute(2)), ratelimit.Config{})
	a.GET("/typo", ratelimit.Policy("serach"), ok)
	if w := a.get("/typo"); w.Code != 500 || !strings.Contains(w.Body.String(), "serach") {
		t.Errorf("outside release mode: got %d %s, want 500 with the name", w.Code, w.Body)
	}
	gin.SetMode(gin.ReleaseMode)
	defer gin.SetMode(gin.TestMode)
	a.want([]int{200, 200, 429}, "/typo")
	a.log.wantOnce(t, "policy=serach")
}

func captureDefaultLog(t *testing.T) *logBuffer {
	log, before := new(logBuffer), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return log
}

func TestAnnotationsWithoutALimiter(t *testing.T) {
	a := &app{Engine: gin.New(), t: t, log: captureDefaultLog(t)}
	a.GET("/policy", ratelimit.Policy("one"), ok)
	a.GET("/private", ratelimit.RequireCaller(), ok)
	a.want([]int{200, 200}, "/policy")
	a.want([]int{401, 401}, "/private", as("a", ""))
	a.log.wantOnce(t, "Policy is misplaced")
	a.log.wantOnce(t, "RequireCaller is misplaced")
}

func TestAWrappedAnnotationIsReportedAndStillGuards(t *testing.T) {
	a := newApp(t, withPolicies, ratelimit.Config{})
	guard := ratelimit.RequireCaller()
	a.GET("/private", func(c *gin.Context) { guard(c) }, ok)
	a.want([]int{401}, "/private")
	a.want([]int{200}, "/private", as("a", ""))
	a.log.wantOnce(t, "cannot see it")
}

func TestALaterMiddlewareMayReplaceTheContext(t *testing.T) {
	a := newApp(t, withPolicies, ratelimit.Config{})
	detach := func(c *gin.Context) { c.Request = c.Request.WithContext(context.Background()) }
	a.addMetered(detach, a.limiter.Middleware(), ratelimit.RequireCaller())
	a.want([]int{401}, "/work")
	a.want([]int{200}, "/work?cost=1&settle=7", as("a", ""))
	a.wantUsed(7, "a", "burst")

	clone := func(c *gin.Context) { c.Request = c.Request.Clone(c.Request.Context()) }
	a.GET("/cloned", clone, a.limiter.Middleware(), ratelimit.RequireCaller(), ratelimit.Cost(2), ok)
	a.want([]int{200}, "/cloned", as("b", ""))
	a.wantUsed(2, "b", "burst")
}

func TestAStrayPreflightStillMeetsRequireCaller(t *testing.T) {
	a := newApp(t, oneTier(perMinute(1)), ratelimit.Config{})
	a.NoRoute(ratelimit.RequireCaller(), ok)
	a.want([]int{401, 401}, "/any", method(http.MethodOptions), header("Access-Control-Request-Method", "GET"))
}

func TestAForwardedRequestPaysTheHigherCost(t *testing.T) {
	a := newApp(t, withPolicies, ratelimit.Config{})
	a.addMetered()
	a.NoRoute(func(c *gin.Context) {
		c.Request.URL.Path = strings.ToLower(c.Request.URL.Path)
		a.HandleContext(c)
		c.Abort()
	})
	for query, want := range map[string]int64{"cost=6": 6, "cost=6&settle=2": 2, "cost=6&settle=9": 9, "cost=6&settle=0": 0} {
		a.get("/WORK?"+query, as(query, ""))
		a.wantUsed(want, query, "burst")
	}
}

func TestOneRequestIsChargedOnce(t *testing.T) {
	a := newApp(t, withPolicies, ratelimit.Config{})
	a.GET("/twice", a.limiter.Middleware(), ratelimit.Policy("three"), ok)
	a.wantPasses(3, 9, "/twice", as("a", ""))
	a.wantUsed(3, "a", "burst")

	a.GET("/target", ratelimit.Policy("three"), ok)
	a.GET("/forwards", a.forward("/target"))
	a.want([]int{200, 200, 200, 429}, "/forwards", as("b", ""))
	a.wantUsed(4, "b", "burst")

	inner := gin.New()
	inner.Use(a.limiter.Middleware()).GET("/nested", ok)
	a.GET("/nested", gin.WrapH(inner))
	a.wantPasses(10, 12, "/nested", as("c", ""))
}

func TestARequestMadeInProcessIsChargedItself(t *testing.T) {
	a := newApp(t, oneTier(perMinute(3)), ratelimit.Config{})
	a.GET("/batch", func(c *gin.Context) { a.wantPasses(2, 5, "/", within(c.Request.Context())) })
	a.want([]int{200}, "/batch")
}

func TestUnknownPathsAreCharged(t *testing.T) {
	a := newApp(t, oneTier(perMinute(2)), ratelimit.Config{})
	a.want([]int{404}, "/a")
	a.want([]int{404}, "/b")
	a.want([]int{429}, "/c")
	a.want([]int{429}, "/d", method(http.MethodOptions))
}
