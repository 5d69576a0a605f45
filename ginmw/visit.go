package ginmw

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"sync/atomic"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/internal/engine"
)

// A visit is one request's passage through one limiter, in one allocation.
// It is also the request's context; see visitOf.
type visit struct {
	context.Context
	request http.Request
	ticket  engine.Ticket
	// header is the response's, and headerValues backs the slices put in it.
	header       http.Header
	headerValues [5]string

	m     *middleware
	route *route
	// gin is pooled, so after leave it may only be compared.
	gin      *gin.Context
	original *http.Request
	// outer is the visit that this request was in already, if any.
	outer *visit

	// slot is where the visit is published, if anywhere, in place of displaced.
	slot      *atomic.Pointer[visit]
	displaced *visit

	identified, returned bool
	left                 atomic.Bool
}

type visitKey struct{}

// Value implements context.Context.
func (v *visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

// String keeps the request's headers out of a context that is printed.
func (v *visit) String() string { return fmt.Sprint(v.Context) + ".WithRateLimit" }

// newVisit returns nil if the limiter has seen the request on this route.
func newVisit(m *middleware, c *gin.Context, r *route) *visit {
	// A request made in-process may inherit a context, but has a response of its own.
	slot, header := slotOf(c), c.Writer.Header()
	outer := findVisit(c, slot)
	if outer != nil && (outer.left.Load() || outer.gin != c && !sameHeader(outer.header, header)) {
		outer = nil
	}
	var paid *engine.Ticket
	for earlier := outer; earlier != nil && paid == nil; earlier = earlier.outer {
		if earlier.m == m && earlier.route == r {
			return nil
		} else if earlier.m == m {
			paid = &earlier.ticket
		}
	}

	v := new(visit)
	v.Context, v.m, v.route, v.gin, v.original, v.outer = c.Request.Context(), m, r, c, c.Request, outer
	v.header, v.ticket.Keyer, v.ticket.Paid = header, v, paid
	v.request = *c.Request.WithContext(v)
	c.Request = &v.request
	v.publish(slot)
	return v
}

func sameHeader(a, b http.Header) bool {
	return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
}

// leave ends a request whose handlers have returned or panicked.
func (v *visit) leave() {
	v.left.Store(true)
	v.withdraw()
	// net/http deletes an upload's temporary files through the request that it made.
	if form := v.gin.Request.MultipartForm; form != nil && v.original.MultipartForm == nil {
		v.original.MultipartForm = form
	}
	if !v.ticket.NeedsFinish() {
		return
	}
	status := http.StatusInternalServerError
	if v.returned {
		status = v.gin.Writer.Status()
	}
	v.ticket.Finish(status, errors.Is(v.Err(), context.Canceled))
}

// Address implements engine.Keyer.
func (v *visit) Address() string { return v.m.Proxies.Address(&v.request) }

// Agent implements engine.Keyer.
func (v *visit) Agent() string { return v.gin.Request.UserAgent() }

// Key implements engine.Keyer.
func (v *visit) Key(name string) string {
	key := v.m.Keys[name]
	if key == nil {
		v.m.warnOnce("ratelimit: a limit counts by a key that Config.Keys lacks, so it counts by address", slog.String("key", name))
		return ""
	}
	return key(v.gin)
}
