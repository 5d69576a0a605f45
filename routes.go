package ratelimit

import (
	"net/netip"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/ginmw"
)

// Policy annotates a group or a route: the limits of the named policy apply on
// top of the tier's. Routes that name one policy share its counters, and the
// empty name means the tier's limits alone.
//
// Of the Policy, [PolicyFunc] and [Disable] annotations in a route's chain the last wins. A
// policy that the catalog lacks is logged; in Gin's release mode the tier's
// limits stay in force, and in other modes the route answers 500.
func Policy(name string) gin.HandlerFunc { return ginmw.Policy(name) }

// PolicyFunc is [Policy], chosen for each request: the policy is prefix followed by
// the function's result in lower case. That may come from the client, as a model's
// name in the body does, because the prefix keeps them from choosing any other policy.
// It panics if the prefix is empty.
//
// A request for a policy that the catalog lacks is charged to the tier's limits,
// without its meters, and answered 400 in every Gin mode. Nothing is logged.
func PolicyFunc(prefix string, name func(*gin.Context) string) gin.HandlerFunc {
	return ginmw.PolicyFunc(prefix, name)
}

// Disable annotates a group or a route: no limit applies, and no token is read
// unless the route has [RequireCaller].
func Disable() gin.HandlerFunc { return ginmw.Disable() }

// RequireCaller annotates a group or a route: anonymous callers are charged by
// address, and then get 401. No other annotation switches it off.
func RequireCaller() gin.HandlerFunc { return ginmw.RequireCaller() }

// Cost annotates a group or a route with what a request costs. The last cost in
// the chain wins, and the default is 1. Zero fits any limit counted in cost.
// Cost panics if n is negative.
func Cost(n int64) gin.HandlerFunc { return ginmw.Cost(n) }

// CostFunc is [Cost], computed from the request. The function runs where the
// limiter stands, before any later middleware. A negative result fits no limit.
func CostFunc(cost func(*gin.Context) int64) gin.HandlerFunc { return ginmw.CostFunc(cost) }

// MetersFunc annotates a group or a route with the estimates of its meters, which
// limits with "unit: meter:NAME" are charged. The last in the chain wins, and it runs
// where the limiter stands. An estimate of zero spends nothing, but needs room for 1.
// A negative one fits no limit.
func MetersFunc(estimates func(*gin.Context) Meters) gin.HandlerFunc {
	return ginmw.MetersFunc(estimates)
}

// OmitHeaders annotates a group or a route whose answers may be cached for others:
// they get no RateLimit or X-RateLimit headers. The limits still apply, and a
// refusal, which is never cached, keeps its headers.
func OmitHeaders() gin.HandlerFunc { return ginmw.OmitHeaders() }

// Settle replaces the request's estimated cost with its real one. A lower cost
// is given back to the window that was charged, never to a later one. A higher
// one is charged now, even past the limit. A settled cost is not refunded. On Redis
// a lower cost may take 10 ms to be in force, but always is before the request ends.
//
// The last call wins, and a negative cost is ignored. Settle works until the
// handlers return, on a copy of the context too; for later work see [Limiter.Begin].
func Settle(c *gin.Context, cost int64) { ginmw.Settle(c, cost) }

// SettleMeters is [Settle] for meters. It changes only those that it names, which
// need not have been estimated.
func SettleMeters(c *gin.Context, amounts Meters) { ginmw.SettleMeters(c, amounts) }

// Current returns who made the request, their tier, and what the route's limits
// have left after it. It reports false if no limiter identified the caller, as
// on a route with [Disable] alone, and once the limiter's handler has returned.
func Current(c *gin.Context) (Usage, bool) { return ginmw.Current(c) }

// ClientIP returns the client's whole address, as the limiter finds it behind
// [Config.TrustedProxies]. It works in Config's functions and after the limiter.
// Elsewhere, and for a client that has no IP address, it returns the zero Addr,
// which is in no range.
func ClientIP(c *gin.Context) netip.Addr { return ginmw.ClientIP(c) }

// UsageHandler answers with the caller's tier and each limit's allowance, use
// and reset, as JSON. Its route spends nothing and is never refused by a limit.
func UsageHandler() gin.HandlerFunc { return ginmw.UsageHandler() }
