package ginmw

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/caller"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/internal/httpanswer"
)

// A requestState is one request's pass through one limiter, on one route.
type requestState struct {
	m     *middleware
	route *route
	// outer is the state that this request was in already, if any.
	outer *requestState
	// gin is pooled, so other goroutines may only compare it.
	gin *gin.Context
	// request is as the limiter found it, and header is the response's.
	request *http.Request
	header  http.Header
	// handedOn is the copy of the request that later handlers get, and context is its context.
	handedOn http.Request
	context  stateContext

	who caller.Caller
	// sameChain is true if outer is of an earlier mount in this run of the chain,
	// and false if the request was forwarded since.
	sameChain            bool
	identified, returned bool
	ended                atomic.Bool
	// holds counts who may use the ticket: the middleware until its end, inner states, and
	// calls such as Settle, which may run on other goroutines. The last one recycles it.
	holds  atomic.Int32
	ticket *engine.Ticket
}

// hold lets the caller use the tickets of the state and of its outer ones, until release.
// It reports false if the request is over.
func (s *requestState) hold() bool {
	for n := s.holds.Load(); n > 0; n = s.holds.Load() {
		if s.holds.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// release ends a hold. The last one recycles the ticket, and ends the hold on the outer state.
func (s *requestState) release() {
	for ; s != nil && s.holds.Add(-1) == 0; s = s.outer {
		s.m.Engine.Recycle(s.ticket)
		s.ticket = nil
	}
}

// held returns the state or the nearest outer one that can still be held, and holds it.
func (s *requestState) held() *requestState {
	for s != nil && !s.hold() {
		s = s.outer
	}
	return s
}

// begin gives the request a new innermost state. end must follow.
func (m *middleware) begin(c *gin.Context, r *route, outer *requestState, sameChain bool) *requestState {
	s := &requestState{
		m: m, route: r, outer: outer.held(), sameChain: sameChain,
		gin: c, request: c.Request, header: c.Writer.Header(), ticket: m.Engine.NewTicket(),
	}
	s.holds.Store(1)
	s.attach(c)
	return s
}

// end finishes a request whose handlers have returned or panicked.
func (s *requestState) end() {
	s.ended.Store(true)
	s.returnForms()
	status, hungUp := http.StatusInternalServerError, false
	if s.returned {
		status = s.gin.Writer.Status()
	}
	if ctx := s.request.Context(); s.ticket.NeedsFinish() && ctx.Err() != nil {
		hungUp = errors.Is(ctx.Err(), context.Canceled)
		if httpanswer.TimedOut(ctx, s.gin.Writer) {
			status = http.StatusServiceUnavailable
		}
	}
	s.ticket.Finish(status, hungUp)
	s.release()
}

// hasMet reports whether the limiter has had its turn in the state's run of a route's chain.
func (s *requestState) hasMet(m *middleware, r *route) bool {
	return s != nil && (s.m == m && s.route == r || s.sameChain && s.outer.hasMet(m, r))
}

// running returns the state or, if it has ended, the nearest outer one that has not.
func (s *requestState) running() *requestState {
	for s != nil && s.ended.Load() {
		s = s.outer
	}
	return s
}

// in returns the innermost of the state and its outer ones that belongs to the limiter, or nil.
func (s *requestState) in(m *middleware) *requestState {
	for s != nil && s.m != m {
		s = s.outer
	}
	return s
}

// forAnotherCaller reports whether the request was forwarded from the state to an inner
// one of the same limiter under another name. Each caller then pays for their own part.
func (s *requestState) forAnotherCaller(inner *requestState) bool {
	return inner.identified && (inner.who.Subject != s.who.Subject || inner.who.Account != s.who.Account)
}

// followsAnotherLimiter reports whether the request has met a limiter other than the state's.
func (s *requestState) followsAnotherLimiter() bool {
	outer := s.outer
	for outer != nil && outer.m == s.m {
		outer = outer.outer
	}
	return outer != nil
}

func (s *requestState) anonymous() bool { return s.who.Subject == "" && s.who.Account == "" }

// Address implements engine.Keyer.
func (s *requestState) Address() string { return s.m.Addresses.Key(s.request) }

// Agent implements engine.Keyer.
func (s *requestState) Agent() string { return s.request.UserAgent() }

// Key implements engine.Keyer.
func (s *requestState) Key(name string) string {
	key := s.m.Keys[name]
	if key == nil {
		s.m.warnOnce("ratelimit: a limit counts by a key that Config.Keys lacks, so it counts by address", slog.String("key", name))
		return ""
	}
	return key(s.gin)
}
