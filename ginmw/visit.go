package ginmw

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/internal/engine"
)

// A visit is one request's passage through one limiter. Visits are pooled.
type visit struct {
	passage
	ticket engine.Ticket
	text   headerText
}

// A passage is the part of a visit that starts from zero each time.
type passage struct {
	m     *middleware
	route *route
	// gin is pooled too, so other goroutines may only compare it.
	gin *gin.Context
	// request and ctx are as the limiter found them, and header is the response's.
	request *http.Request
	ctx     context.Context
	header  http.Header
	// outer is the visit that this request was in already, if any.
	outer *visit
	listing

	identified, returned bool
}

var visits = sync.Pool{New: func() any { return new(visit) }}

// newVisit returns nil if the limiter has seen the request on this route.
func newVisit(m *middleware, c *gin.Context, r *route) *visit {
	v := visits.Get().(*visit)
	v.m, v.route, v.gin, v.request, v.ctx, v.header = m, r, c, c.Request, c.Request.Context(), c.Writer.Header()
	v.ticket.Keyer = v
	v.list()
	for earlier := v.outer; earlier != nil && v.ticket.Paid == nil; earlier = earlier.outer {
		if earlier.m == m && earlier.route == r {
			v.leave()
			return nil
		} else if earlier.m == m {
			v.ticket.Paid = &earlier.ticket
		}
	}
	return v
}

// leave ends a request whose handlers have returned or panicked.
func (v *visit) leave() {
	v.unlist()
	if v.ticket.NeedsFinish() {
		status := http.StatusInternalServerError
		if v.returned {
			status = v.gin.Writer.Status()
		}
		v.ticket.Finish(status, errors.Is(v.ctx.Err(), context.Canceled))
	}
	if !v.lent.Load() {
		v.passage = passage{}
		v.ticket.Clear()
		visits.Put(v)
	}
}

func (v *visit) anonymous() bool { return v.ticket.Subject == "" && v.ticket.Account == "" }

// Address implements engine.Keyer.
func (v *visit) Address() string { return v.m.Proxies.Address(v.request) }

// Agent implements engine.Keyer.
func (v *visit) Agent() string { return v.request.UserAgent() }

// Key implements engine.Keyer.
func (v *visit) Key(name string) string {
	key := v.m.Keys[name]
	if key == nil {
		v.m.warnOnce("ratelimit: a limit counts by a key that Config.Keys lacks, so it counts by address", slog.String("key", name))
		return ""
	}
	return key(v.gin)
}
