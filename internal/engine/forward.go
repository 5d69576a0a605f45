package engine

import (
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
)

// deductPaid lowers each charge of a forwarded request by what it has paid already.
func (t *Ticket) deductPaid() {
	t.carried = make([]bool, len(t.op.Charges))
	for i := range t.op.Charges {
		c := &t.op.Charges[i]
		paid, carried := t.paidEarlier(c)
		c.Cost, c.NeedsRoom, t.carried[i] = max(c.Cost-paid, 0), c.NeedsRoom && paid == 0, carried
	}
}

// paidEarlier returns what the request's earlier tickets have spent on a charge's
// counter. A refused one paid for nothing. carried is true if one of them will be
// settled together with this ticket, as those of the same caller are.
func (t *Ticket) paidEarlier(c *count.Charge) (units int64, carried bool) {
	for e := t.earlier; e != nil; e = e.earlier {
		e.mu.Lock()
		e.flushLocked()
		for i := range e.op.Charges {
			if paid := &e.op.Charges[i]; e.outcome == limiter.Allowed && paid.Fits && paid.SameCounter(c) {
				units += paid.Cost
				carried = carried || e.sameCaller(t)
			}
		}
		e.mu.Unlock()
	}
	return units, carried
}

// markNeverFitting gives a refused forward its whole cost under each limit that is smaller
// than that, and says that waiting will not help: a retry would pay for the first route again.
// Only a queue can get such a request through, by waiting between the two routes.
func (t *Ticket) markNeverFitting() {
	for i, l := range t.set.Limits {
		c := &t.op.Charges[i]
		mayQueue := l.Queue.Size > 0 && c.Wait != count.Never
		if cost, _ := t.costUnder(l); c.Refuses() && cost > c.Rule.Limit && !mayQueue {
			c.Cost, c.Wait = cost, count.Never
		}
	}
}

func (t *Ticket) sameCaller(other *Ticket) bool {
	return t.who.Subject == other.who.Subject && t.who.Account == other.who.Account
}

// forwardedBy returns the ticket that this one goes on from, if both were allowed
// and are of one caller. To that caller the two are one request.
func (t *Ticket) forwardedBy() *Ticket {
	if e := t.earlier; e != nil && e.outcome == limiter.Allowed && t.outcome == limiter.Allowed && e.sameCaller(t) {
		return e
	}
	return nil
}
