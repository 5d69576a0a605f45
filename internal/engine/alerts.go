package engine

import (
	"math"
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

// threshold returns the use at which a percentage of a quota's allowance is gone, rounded up.
func (t *Ticket) threshold(limit, percent int) int64 {
	return (t.set.Limits[limit].Amount*int64(percent)+99)/100 + t.termsOf(limit).BeyondAllowance()
}

// noteCrossings remembers the thresholds that a spent charge took its quota past.
// The counter is atomic, so in a whole fleet one charge sees each.
func (t *Ticket) noteCrossings(limit int, c *count.Charge) {
	if t.engine.onQuota == nil || c.Rule.Kind != count.Quota || t.set.Limits[limit].Amount == 0 {
		return
	}
	for _, percent := range [...]int{80, 100} {
		if at := t.threshold(limit, percent); c.Used-c.Cost < at && at <= c.Used {
			if s, x := &t.settlement, (crossing{limit, percent, c.Mark}); !slices.Contains(s.crossings, x) {
				s.crossings = append(s.crossings, x)
			}
		}
	}
}

// alert passes alerts to the application. No lock may be held.
func (e *Engine) alert(alerts []limiter.QuotaAlert) {
	for _, alert := range alerts {
		e.onQuota(alert)
	}
}

// alerts returns, once, the crossings that the final cost has not undone.
func (t *Ticket) alerts() (alerts []limiter.QuotaAlert) {
	for _, x := range t.settlement.crossings {
		if t.op.Charges[x.limit].Used >= t.threshold(x.limit, x.percent) {
			alert := t.alertOf(x.limit, x.end)
			alert.Percent = x.percent
			alerts = append(alerts, alert)
		}
	}
	t.settlement.crossings = nil
	return alerts
}

// alertOf returns an alert about the quota of this index, without its percentage.
func (t *Ticket) alertOf(limit int, periodEnd int64) limiter.QuotaAlert {
	decided := t.Result()
	return limiter.QuotaAlert{
		Subject: t.who.Subject, Account: t.who.Account, Tier: t.set.Tier,
		Limit: decided.Limit(limit).Status(), PeriodEnd: time.UnixMicro(periodEnd).UTC(), Shadow: t.set.Limits[limit].Shadow,
	}
}

// alertRefusals tells the application of each quota that has refused its owner for the first time.
func (t *Ticket) alertRefusals() {
	for i, l := range t.set.Limits {
		c := &t.op.Charges[i]
		if l.Rule.Kind != count.Quota || !c.Refuses() || !c.Owner.Kind.Identified() {
			continue
		}
		key := refusedQuota{c.Owner, c.Rule.ID, c.Mark, l.Amount}
		if terms := t.termsOf(i); terms.Apply() {
			key.bought = terms.Bought()
		}
		if t.engine.refusalAlerts.add(key, t.op.Time.Wall) {
			alert := t.alertOf(i, c.Mark)
			if alert.Percent = 100; alert.Limit.Amount > 0 {
				alert.Percent = int(min(alert.Limit.Used*100/alert.Limit.Amount, math.MaxInt32))
			}
			t.engine.onQuotaRefused(alert)
		}
	}
}
