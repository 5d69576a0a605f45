package ginmw

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/gin-gonic/gin"
)

// A route is what the annotations of one handler chain add up to.
type route struct {
	policy                  string
	disabled, requireCaller bool
	cost                    int64
	costOf                  func(*gin.Context) int64

	// address is where the chain is, which names it.
	address     uintptr
	annotations []*annotation
	// mounts counts the limiters in the chain.
	mounts int
}

func (r *route) disable() { r.policy, r.disabled = "", true }

// An annotation is read by the limiter, which stands earlier in the chain. When
// its own turn comes, it only checks that this happened.
type annotation struct {
	name  string
	apply func(*route)
	// guards makes it refuse an anonymous caller, should the limiter not have.
	guards bool
	// answers makes it the usage handler.
	answers bool
	warn    sync.Once
}

// Policy is ratelimit.Policy.
func Policy(name string) gin.HandlerFunc {
	name = strings.ToLower(strings.TrimSpace(name))
	return (&annotation{name: "Policy", apply: func(r *route) { r.policy, r.disabled = name, false }}).handle
}

// Disable is ratelimit.Disable.
func Disable() gin.HandlerFunc {
	return (&annotation{name: "Disable", apply: (*route).disable}).handle
}

// RequireCaller is ratelimit.RequireCaller.
func RequireCaller() gin.HandlerFunc {
	return (&annotation{name: "RequireCaller", guards: true, apply: func(r *route) { r.requireCaller = true }}).handle
}

// Cost is ratelimit.Cost.
func Cost(n int64) gin.HandlerFunc {
	if n < 0 {
		panic(fmt.Sprintf("ratelimit: Cost(%d): want zero or more", n))
	}
	return (&annotation{name: "Cost", apply: func(r *route) { r.cost, r.costOf = n, nil }}).handle
}

// CostFunc is ratelimit.CostFunc.
func CostFunc(cost func(*gin.Context) int64) gin.HandlerFunc {
	if cost == nil {
		panic("ratelimit: CostFunc(nil): want a function that returns the request's cost")
	}
	return (&annotation{name: "CostFunc", apply: func(r *route) { r.costOf = cost }}).handle
}

// UsageHandler is ratelimit.UsageHandler.
func UsageHandler() gin.HandlerFunc {
	return (&annotation{name: "UsageHandler", answers: true, apply: (*route).disable}).handle
}

func (a *annotation) handle(c *gin.Context) {
	if c.Request == nil {
		c.Set(describeKey{}, a)
		return
	}
	v := visitOf(c)
	switch {
	case v == nil:
		a.complain(slog.Default(), c, "no limiter precedes it; call r.Use(ratelimit.Tiered(...)) before adding the route or its group")
	case !slices.Contains(v.route.annotations, a):
		a.complain(v.m.Log, c, "the limiter cannot see it; pass it to Gin itself, not from inside another handler")
	}

	switch {
	case a.guards && (v == nil || v.anonymous()):
		refuseAnonymous(c, false)
	case a.answers && v == nil:
		refuseUnavailable(c)
	case a.answers:
		v.showUsage(c)
	}
}

func (a *annotation) complain(log *slog.Logger, c *gin.Context, fault string) {
	a.warn.Do(func() {
		log.Error("ratelimit: "+a.name+" is misplaced: "+fault, "method", c.Request.Method, "route", c.FullPath())
	})
}
