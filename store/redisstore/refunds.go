package redisstore

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

// A refund to a sliding window rewrites every record made since its charge. The script
// does that at once for a recent charge. The others come here, where all those that are
// waiting for one log share one pass over it, and only one pass is under way at a time.

// maxListedRefunds is how many refunds share a pass.
const maxListedRefunds = 1024

// logRefunds makes the refunds that the script has left undone.
type logRefunds struct {
	*backend
	mu sync.Mutex
	// queues has the passes that have yet to start, for each log that has a sender.
	queues  map[logID][]*refundPass
	senders tasks
}

type logID struct {
	owner  count.Owner
	ruleID uint64
}

// A refundPass is the refunds that share a pass over a log.
type refundPass struct {
	// owed is the units to give back, by the start of their segment.
	owed map[int64]int64
	// done is closed once the outcome below is set.
	done        chan struct{}
	used, reset int64
	err         error
}

// isLogRefund reports whether the charge gives back to a sliding window that may be long.
func isLogRefund(c *count.Charge) bool { return c.Cost < 0 && hasLogKey(c.Rule) }

func splitLogRefunds(charges []*count.Charge) (refunds, others []*count.Charge) {
	for _, c := range charges {
		if isLogRefund(c) {
			refunds = append(refunds, c)
		} else {
			others = append(others, c)
		}
	}
	return refunds, others
}

// apply makes the refunds and sets their results. Those that are not made by the deadline
// go on in the background, and their results are estimates. That is no error, because
// Redis has just answered.
func (l *logRefunds) apply(charges []*count.Charge, deadline time.Time) (err error) {
	if len(charges) == 0 {
		return nil
	}
	passes := make([]*refundPass, len(charges))
	for i, c := range charges {
		passes[i] = l.enqueue(c)
	}
	for i, c := range charges {
		select {
		case <-passes[i].done:
			c.Result, err = count.Result{Fits: true, Used: passes[i].used, Reset: passes[i].reset}, cmp.Or(err, passes[i].err)
		case <-time.After(time.Until(deadline)):
			c.Result = count.Result{Fits: true, Used: max(c.Used+c.Cost, 0), Reset: c.Reset}
		}
	}
	return err
}

// enqueue adds a refund to the next pass over its log that has room, and returns that pass.
func (l *logRefunds) enqueue(c *count.Charge) *refundPass {
	id, rule := logID{c.Owner, c.Rule.ID}, c.Rule
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.queues == nil {
		l.queues = map[logID][]*refundPass{}
	}
	queue, hasSender := l.queues[id]
	if len(queue) == 0 || len(queue[len(queue)-1].owed) == maxListedRefunds {
		queue = append(queue, &refundPass{owed: map[int64]int64{}, done: make(chan struct{})})
		l.queues[id] = queue
	}
	pass := queue[len(queue)-1]
	pass.add(c.Mark, -c.Cost)
	if !hasSender {
		l.senders.start(func() { l.sendAll(id, rule) })
	}
	return pass
}

func (p *refundPass) add(mark, units int64) { p.owed[mark] = min(p.owed[mark]+units, count.MaxUsed) }

// sendAll makes pass after pass over a log, until none is waiting.
func (l *logRefunds) sendAll(id logID, rule *count.Rule) {
	for pass := l.dequeue(id); pass != nil; pass = l.dequeue(id) {
		for over := false; !over; {
			over = l.send(pass, ownerKey(l.prefix, id.owner), rule)
		}
		close(pass.done)
	}
}

// dequeue returns the next pass over a log. If there is none, its sender must end.
func (l *logRefunds) dequeue(id logID) *refundPass {
	l.mu.Lock()
	defer l.mu.Unlock()
	queue := l.queues[id]
	if len(queue) == 0 {
		delete(l.queues, id)
		return nil
	}
	l.queues[id] = queue[1:]
	return queue[0]
}

// send makes one call for the pass, and reports whether the pass is over. A call that
// fails ends it, since sending that again might refund twice.
func (l *logRefunds) send(pass *refundPass, key string, rule *count.Rule) (over bool) {
	marks := slices.Sorted(maps.Keys(pass.owed))
	c := l.newCall(time.Now().Add(l.timeout))
	defer l.recycle(c)
	c.clear()
	it := chargeItem(actionAdjust, &count.Charge{Rule: rule, Cost: -1, Result: count.Result{Mark: marks[0]}}, 0)
	it.epoch = int64(len(marks))
	c.add(it, key, extraKey(key, rule))
	for _, mark := range marks {
		c.operation = appendNumbers(c.operation, mark, pass.owed[mark])
	}
	c.returnIfPostponed = true
	l.start(c, true)
	if pass.err = l.await(c); pass.err != nil {
		return !errors.Is(pass.err, errPostponed)
	}
	if reached := c.reply[0].wait; reached > 0 {
		if reached <= marks[0] {
			return true // the log is damaged, and out of order
		}
		// The log is too long for one script, which has moved the earlier units to this segment.
		maps.DeleteFunc(pass.owed, func(mark, _ int64) bool { return mark < reached })
		pass.add(reached, c.reply[0].used)
		return false
	}
	if pass.used = c.reply[0].used; pass.used > 0 {
		pass.reset = c.reply[0].expires - c.serverTime
	}
	return true
}
