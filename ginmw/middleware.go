// Package ginmw is the Gin side of the limiter: it reads a route's annotations,
// finds the caller, asks the engine, and has the answer written. Programs use it
// through package ratelimit, which documents each function.
package ginmw

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/internal/httpanswer"
	"github.com/ratelimit/ratelimit/internal/wiring"
	"github.com/ratelimit/ratelimit/limiter"
)

const slotBits = 11

type middleware struct {
	wiring.Gin
	headers httpanswer.Headers
	// routes holds a *route by the address of its chain's first handler.
	routes sync.Map
	// slots is a quicker way to most of them.
	slots [1 << slotBits]atomic.Pointer[route]
	// warned holds the faults of the application that have been logged.
	warned sync.Map
	// rejecting holds the contexts that are inside OnRejected, which may drop a request's state.
	rejecting sync.Map
}

// New returns the middleware. Only package ratelimit can call it.
func New(parts wiring.Gin) (gin.HandlerFunc, error) {
	if err := selfTest(); err != nil {
		return nil, err
	}
	headers := httpanswer.Headers{OmitRateLimit: parts.OmitRateLimitHeaders, OmitXRateLimit: parts.OmitXRateLimitHeaders}
	return (&middleware{Gin: parts, headers: headers}).handle, nil
}

func (m *middleware) handle(c *gin.Context) {
	if c.Request == nil {
		c.Set(describeKey{}, m)
		return
	}
	r := m.routeOf(c)
	// A forward clears the keys, so a state that is found there is of this run of the chain.
	outer, sameChain := stateInKeys(c)
	if outer.hasMet(m, r) {
		return
	}
	if !sameChain {
		outer = inheritedState(c)
	}
	if outer != nil && !outer.continuesIn(c) {
		outer = nil
	}
	s := m.begin(c, r, outer, sameChain)
	defer s.end()
	s.enforce()
	c.Next()
	s.returned = true
}

// enforce applies the route's annotations. If the request may not go on, it is
// answered and aborted.
func (s *requestState) enforce() {
	c, r := s.gin, s.route
	if isStrayPreflight(c) {
		// CORS middleware may answer it. If none does, RequireCaller refuses it in its turn.
		if r.requireCaller {
			s.identify(s.m.Engine.Now())
		}
		return
	}
	limited := !r.disabled && (s.m.Exempt == nil || !s.m.Exempt(c))
	if !limited && !r.requireCaller {
		return
	}
	now := s.m.Engine.Now()
	presented := s.identify(now)
	if limited && !s.admit(now) || !s.answerOthers(presented) {
		c.Abort()
	}
}

// answerOthers answers a request that no limit has stopped, if something else does,
// and reports whether it may go on.
func (s *requestState) answerOthers(presentedToken bool) bool {
	switch {
	case s.route.requireCaller && s.anonymous():
		httpanswer.Anonymous(s.gin.Writer, presentedToken)
	case s.ticket.Rejected():
		s.reject()
	case s.ticket.UnknownChoice():
		httpanswer.UnknownChoice(s.gin.Writer)
	default:
		return true
	}
	return false
}

// isStrayPreflight recognises a CORS preflight that only middleware will answer.
func isStrayPreflight(c *gin.Context) bool {
	return c.Request.Method == http.MethodOptions && c.FullPath() == "" &&
		c.Request.Header.Get("Access-Control-Request-Method") != ""
}

// identify finds the caller, and reports whether the request carried a token, valid or not.
func (s *requestState) identify(now engine.Instant) (presented bool) {
	if s.m.Identify != nil {
		s.who = s.m.Identify(s.gin)
	}
	if s.anonymous() {
		s.who, presented = s.m.Verifier.Identify(s.gin.Request, now.Wall)
	}
	s.identified = true
	return presented
}

// caller returns who made the request, as the engine takes it.
func (s *requestState) caller() limiter.Request {
	return limiter.Request{Subject: s.who.Subject, Account: s.who.Account, Tier: s.who.Tier}
}

// admit charges the request. If it reports false, a limit has stopped the request, and it has been answered.
func (s *requestState) admit(now engine.Instant) bool {
	m, c, r := s.m, s.gin, s.route
	request := engine.Request{Request: s.caller(), Keyer: s, Cost: s.cost(), At: now, EndsSoon: true}
	request.Meters = s.meters()
	if r.choosePolicy != nil {
		// No policy has a longer name, so the rest need not be read.
		name := r.choosePolicy(c)
		request.Policy, request.ClientChose = r.policy+strings.ToLower(name[:min(len(name), engine.MaxName)]), true
	} else if r.policy != "" && !s.leavesPolicyToAnother() {
		request.Policy, request.Strict = r.policy, gin.Mode() != gin.ReleaseMode
	}
	if r.costOf != nil || r.metersOf != nil || r.choosePolicy != nil || m.Identify != nil {
		request.At = m.Engine.Now() // the application's functions may have taken a while
	}
	for earlier := s.outer.in(m); earlier != nil && request.Earlier == nil; earlier = earlier.outer.in(m) {
		if earlier.ticket.Decided() {
			request.Earlier = earlier.ticket
		}
	}
	if err := m.Engine.Admit(s.request.Context(), &request, s.ticket); err != nil {
		httpanswer.UnknownPolicy(c.Writer, r.policy)
		return false
	}

	outcome := s.ticket.Result().Outcome
	switch outcome {
	case limiter.Allowed:
		if !r.omitHeaders {
			s.writeHeaders()
		}
	case limiter.Denied: // RequireCaller's answer comes first
	case limiter.Refused:
		s.writeHeaders()
		s.reject()
	case limiter.Unavailable:
		httpanswer.Unavailable(c.Writer)
	case limiter.Abandoned:
		c.AbortWithStatus(engine.StatusOf(outcome))
	}
	return outcome == limiter.Allowed || outcome == limiter.Denied
}

// leavesPolicyToAnother reports whether the route's policy is for the other of two
// limiters that stand before and after authentication. If neither catalog has it, the
// later one says so.
func (s *requestState) leavesPolicyToAnother() bool {
	policy := s.route.policy
	isElsewhere := s.route.beforeAuth
	for at := s; at.sameChain && at.outer != nil && !isElsewhere; at = at.outer {
		isElsewhere = at.outer.route.beforeAuth && at.outer.m.Engine.HasPolicy(policy)
	}
	return isElsewhere && !s.m.Engine.HasPolicy(policy)
}

// writeHeaders shows the decided request's limits, beside those of any other limiter.
func (s *requestState) writeHeaders() {
	if decided := s.ticket.Result(); s.followsAnotherLimiter() {
		s.m.headers.Merge(s.header, decided)
	} else {
		s.m.headers.Write(s.header, decided)
	}
}

func (s *requestState) cost() int64 {
	if s.route.costOf == nil {
		return s.route.cost
	}
	cost := s.route.costOf(s.gin)
	if cost < 0 {
		// Most likely an overflow, so it is taken as too large rather than as free.
		s.m.warnOnce("ratelimit: a CostFunc returned a negative cost, which fits no limit", slog.String("route", s.gin.FullPath()))
		return engine.MaxCost
	}
	return cost
}

func (s *requestState) meters() map[string]int64 {
	if s.route.metersOf == nil {
		return nil
	}
	meters := s.route.metersOf(s.gin)
	if _, found := engine.NegativeMeter(meters); found {
		s.m.warnOnce("ratelimit: a MetersFunc returned a negative amount, which fits no limit", slog.String("route", s.gin.FullPath()))
	}
	return meters
}

// reject answers 429 or 403, through OnRejected if the application has one. A request that
// OnRejected has forwarded gets the plain answer, since it would be forwarded for ever.
func (s *requestState) reject() {
	c, plain, decided := s.gin, s.m.OnRejected == nil, s.ticket.Result()
	for earlier := s.outer.in(s.m); earlier != nil; earlier = earlier.outer.in(s.m) {
		plain = plain || earlier.ticket.Rejected()
	}
	if !plain {
		_, plain = s.m.rejecting.LoadOrStore(c, true)
	}
	switch {
	case plain && decided.Outcome == limiter.Denied:
		httpanswer.Denied(c.Writer)
	case plain:
		httpanswer.Refused(c.Writer, decided)
	default:
		defer s.m.rejecting.Delete(c)
		d := decided.Decision()
		httpanswer.RefusalHeaders(c.Writer.Header(), d)
		c.Status(engine.StatusOf(decided.Outcome))
		c.Abort()
		s.m.OnRejected(c, d)
	}
}

func (m *middleware) warnOnce(message string, about slog.Attr) {
	if _, logged := m.warned.LoadOrStore(message+about.Value.String(), true); !logged {
		m.Log.LogAttrs(context.Background(), slog.LevelError, message, about)
	}
}
