// Package ginmw is the Gin side of the limiter: it reads a route's annotations,
// asks the engine, and writes headers and refusals. Programs use it through
// package ratelimit, which documents each function.
package ginmw

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/caller"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/wiring"
	"github.com/ratelimit/ratelimit/limiter"
)

// statusClientClosed is nginx's code for a client that left before the answer.
const statusClientClosed = 499

const slotBits = 11

type middleware struct {
	wiring.Gin
	// routes holds a *route by the address of its chain's first handler.
	routes sync.Map
	// slots is a quicker way to most of them.
	slots [1 << slotBits]atomic.Pointer[route]
	// warned holds the faults of the application that have been logged.
	warned sync.Map
}

// New returns the middleware. Only package ratelimit can call it.
func New(parts wiring.Gin) (gin.HandlerFunc, error) {
	if err := selfTest(); err != nil {
		return nil, err
	}
	return (&middleware{Gin: parts}).handle, nil
}

func (m *middleware) handle(c *gin.Context) {
	r := m.routeOf(c)
	v := newVisit(m, c, r)
	if v == nil {
		return
	}
	defer v.leave()

	switch {
	case isStrayPreflight(c):
		// CORS middleware may answer it. If none does, RequireCaller refuses it in its turn.
		if r.requireCaller {
			m.identify(v, m.Engine.Now())
		}
	case !r.disabled || r.requireCaller:
		now := m.Engine.Now()
		presented := m.identify(v, now)
		if !r.disabled && !m.admit(v, now) {
			return
		}
		if r.requireCaller && v.anonymous() {
			refuseAnonymous(c, presented)
		}
	}
	c.Next()
	v.returned = true
}

// isStrayPreflight recognises a CORS preflight that only middleware will answer.
func isStrayPreflight(c *gin.Context) bool {
	return c.Request.Method == http.MethodOptions && c.FullPath() == "" &&
		c.Request.Header.Get("Access-Control-Request-Method") != ""
}

// identify reports whether the request carried a token, valid or not.
func (m *middleware) identify(v *visit, now count.Instant) (presented bool) {
	var who caller.Caller
	if m.Identify != nil {
		who = m.Identify(v.gin)
	}
	if who.Subject == "" && who.Account == "" {
		who, presented = m.Verifier.Identify(v.gin.Request, now.Wall)
	}
	v.ticket.Subject, v.ticket.Account, v.ticket.Tier = who.Subject, who.Account, who.Tier
	v.identified = true
	return presented
}

// admit reports whether the request may go on. If not, it has been answered.
func (m *middleware) admit(v *visit, now count.Instant) bool {
	c, t, r := v.gin, &v.ticket, v.route
	t.Policy, t.Cost = r.policy, r.cost
	if r.costOf != nil {
		if t.Cost = r.costOf(c); t.Cost < 0 {
			// Most likely an overflow, so it is taken as too large rather than as free.
			m.warnOnce("ratelimit: a CostFunc returned a negative cost, which fits no limit", slog.String("route", c.FullPath()))
			t.Cost = count.MaxCost
		}
	}
	if r.costOf != nil || m.Identify != nil {
		now = m.Engine.Now() // the application's functions may have taken a while
	}
	t.Strict = r.policy != "" && gin.Mode() != gin.ReleaseMode
	if err := m.Engine.Admit(v.ctx, t, now); err != nil {
		refuseUnknownPolicy(c, r.policy)
		return false
	}

	switch t.Outcome {
	case limiter.Allowed:
		m.writeHeaders(v)
		return true
	case limiter.Refused:
		m.writeHeaders(v)
		m.refuse(c, t)
	case limiter.Unavailable:
		refuseUnavailable(c)
	case limiter.Abandoned:
		c.AbortWithStatus(statusClientClosed)
	}
	return false
}

func (m *middleware) warnOnce(message string, about slog.Attr) {
	if _, logged := m.warned.LoadOrStore(message+about.Value.String(), true); !logged {
		m.Log.LogAttrs(context.Background(), slog.LevelError, message, about)
	}
}
