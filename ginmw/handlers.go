package ginmw

import (
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/ratelimit/ratelimit/limiter"
)

var warnLostVisit sync.Once

// Settle is ratelimit.Settle.
func Settle(c *gin.Context, cost int64) {
	v := visitOf(c)
	switch {
	case v == nil:
		warnLostVisit.Do(func() {
			slog.Error("ratelimit: Settle has no effect: no limiter precedes the handler, or the request has ended", "route", c.FullPath())
		})
	case cost < 0:
		v.m.warnOnce("ratelimit: Settle was given a negative cost, so the estimate stands", slog.String("route", c.FullPath()))
	default:
		for ; v != nil; v = v.outer {
			v.ticket.Settle(cost)
		}
	}
}

// Current is ratelimit.Current.
func Current(c *gin.Context) (limiter.Usage, bool) {
	v := visitOf(c)
	if v == nil || !v.identified {
		return limiter.Usage{}, false
	}
	var usage limiter.Usage
	if who := &v.ticket.Request; v.ticket.Plan == nil {
		usage = limiter.Usage{Subject: who.Subject, Account: who.Account, Tier: v.m.Engine.TierOf(*who)}
	} else {
		usage = v.ticket.Usage()
	}
	usage.Address, usage.ClaimedTier = v.Address(), v.ticket.Tier
	return usage, true
}

type usageBody struct {
	Subject string       `json:"subject,omitempty"`
	Account string       `json:"account,omitempty"`
	Tier    string       `json:"tier"`
	Limits  []usageLimit `json:"limits"`
}

type usageLimit struct {
	Name         string `json:"name"`
	Limit        int64  `json:"limit"`
	Used         int64  `json:"used"`
	Remaining    int64  `json:"remaining"`
	ResetSeconds int64  `json:"reset_seconds"`
	ResetAt      string `json:"reset_at,omitempty"`
}

func (v *visit) showUsage(c *gin.Context) {
	now := v.m.Engine.Now()
	if !v.identified {
		v.m.identify(v, now)
	}
	usage, err := v.m.Engine.Usage(v.ticket.Request, v)
	if err != nil {
		refuseUnavailable(c)
		return
	}
	body := usageBody{Subject: usage.Subject, Account: usage.Account, Tier: usage.Tier, Limits: []usageLimit{}}
	for _, s := range usage.Limits {
		l := usageLimit{Name: s.Name, Limit: s.Amount, Used: s.Used, Remaining: s.Remaining, ResetSeconds: seconds(s.Reset.Microseconds())}
		if s.Reset > 0 {
			// Rounding keeps a period's end on the hour, though two clocks were read.
			l.ResetAt = time.UnixMicro(now.Wall).Add(s.Reset).Round(time.Second).UTC().Format(time.RFC3339)
		}
		body.Limits = append(body.Limits, l)
	}
	c.Header("Cache-Control", "no-store")
	c.JSON(http.StatusOK, body)
}
