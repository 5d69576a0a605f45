package engine

import (
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
)

// A crossing is a charge that took a quota past a threshold, in the period with this end.
type crossing struct {
	limit, percent int
	end            int64
}

func threshold(amount int64, percent int) int64 { return (amount*int64(percent) + 99) / 100 }

// noteCrossings relies on the counter being atomic: in a whole fleet, one
// charge sees the use pass a threshold.
func (t *Ticket) noteCrossings(limit int, c *count.Charge) {
	if t.engine.onQuota == nil || c.Rule.Kind != count.Quota {
		return
	}
	for _, percent := range [...]int{80, 100} {
		if at := threshold(c.Rule.Limit, percent); c.Used-c.Cost < at && at <= c.Used {
			if a, x := t.ensureAccount(), (crossing{limit, percent, c.Mark}); !slices.Contains(a.crossings, x) {
				a.crossings = append(a.crossings, x)
			}
		}
	}
}

// alerts returns, once, the crossings that the final cost has not undone.
func (t *Ticket) alerts() (alerts []limiter.QuotaAlert) {
	for _, x := range t.account.crossings {
		l, c := &t.Plan.Limits[x.limit], &t.op.Charges[x.limit]
		if c.Used >= threshold(l.Amount, x.percent) {
			alerts = append(alerts, limiter.QuotaAlert{
				Subject: t.Subject, Account: t.Account, Tier: t.Plan.Tier, Percent: x.percent,
				Limit: l.status(c), PeriodEnd: time.UnixMicro(x.end).UTC(), Shadow: l.Shadow,
			})
		}
	}
	t.account.crossings = nil
	return alerts
}
