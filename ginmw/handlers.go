package ginmw

import (
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/internal/httpanswer"
	"github.com/ratelimit/ratelimit/limiter"
)

var warnLostSettle sync.Once

// Settle is ratelimit.Settle.
func Settle(c *gin.Context, cost int64) {
	s := stateToSettle(c)
	defer s.release()
	if s != nil && cost < 0 {
		s.m.warnOnce("ratelimit: Settle was given a negative cost, so the estimate stands", slog.String("route", c.FullPath()))
	}
	s.eachTicket(func(t *engine.Ticket) { t.Settle(cost) })
}

// SettleMeters is ratelimit.SettleMeters.
func SettleMeters(c *gin.Context, amounts map[string]int64) {
	s := stateToSettle(c)
	defer s.release()
	if _, found := engine.NegativeMeter(amounts); s != nil && found {
		s.m.warnOnce("ratelimit: SettleMeters was given a negative amount, so that estimate stands", slog.String("route", c.FullPath()))
	}
	s.eachTicket(func(t *engine.Ticket) { t.SettleMeters(amounts) })
}

// stateToSettle holds and returns the request's state, and logs once if there is none.
func stateToSettle(c *gin.Context) *requestState {
	s := stateOf(c).held()
	if s == nil {
		warnLostSettle.Do(func() {
			slog.Error("ratelimit: Settle has no effect: no limiter precedes the handler, or the request has ended", "route", c.FullPath())
		})
	}
	return s
}

// eachTicket visits the tickets that a settlement in the state, which may be nil, is for.
func (s *requestState) eachTicket(visit func(*engine.Ticket)) {
	for met := s; met != nil; met = met.outer {
		if met.ticket.Decided() && !met.route.beforeAuth && !met.forAnotherCaller(s.in(met.m)) {
			visit(met.ticket)
		}
	}
}

// Current is ratelimit.Current.
func Current(c *gin.Context) (limiter.Usage, bool) {
	s := stateOf(c).held()
	defer s.release()
	if s == nil || !s.identified {
		return limiter.Usage{}, false
	}
	usage := limiter.Usage{Subject: s.who.Subject, Account: s.who.Account, Address: s.Address(), ClaimedTier: s.who.Tier}
	if s.ticket.Decided() {
		usage.Tier, usage.Denied, usage.Limits = s.ticket.Statuses()
	} else {
		usage.Tier, usage.Denied = s.m.Engine.TierOf(s.caller())
	}
	return usage, true
}

// ClientIP is ratelimit.ClientIP.
func ClientIP(c *gin.Context) netip.Addr {
	s := stateOf(c)
	if s == nil {
		return netip.Addr{}
	}
	return s.m.Addresses.IP(s.request)
}

// showUsage is the work of UsageHandler.
func (s *requestState) showUsage(c *gin.Context) {
	now := s.m.Engine.Now()
	if !s.identified {
		s.identify(now)
	}
	usage, err := s.m.Engine.Usage(s.caller(), s)
	if err != nil {
		httpanswer.Unavailable(c.Writer)
		c.Abort()
		return
	}
	httpanswer.Usage(c.Writer, usage, time.UnixMicro(now.Wall))
}
