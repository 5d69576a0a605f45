package redisstore

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

const (
	// maxAbandoned bounds the memory of an outage. Permits beyond it lapse.
	maxAbandoned = 10_000
	maxLeaseTick = 250 * time.Millisecond
)

// A permit is one request's place in a concurrency limit.
type permit struct {
	id    int64
	rule  *count.Rule
	owner count.Owner
}

// newPermitID returns a positive number that a double holds. It need only differ
// from the permits that the same counter has out.
func newPermitID() int64 { return 1 + rand.Int64N(1<<53-1) }

// leases renews the permits of running requests, and frees those that may be in
// Redis with no request behind them. Its goroutine runs while there are any.
type leases struct {
	*backend
	mu        sync.Mutex
	held      map[int64]heldPermit
	abandoned map[int64]permit
	tending   bool
}

type heldPermit struct {
	permit
	renewAt time.Time
}

func (l *leases) hold(p permit) {
	renewAt := time.Now().Add(l.lease / 3)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wake()
	l.held[p.id] = heldPermit{p, renewAt}
}

// drop stops renewing a permit.
func (l *leases) drop(id int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.held, id)
}

// abandon stops renewing the permits, and frees them once Redis answers.
func (l *leases) abandon(permits ...permit) {
	if len(permits) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wake()
	for _, p := range permits {
		delete(l.held, p.id)
		if len(l.abandoned) < maxAbandoned {
			l.abandoned[p.id] = p
		}
	}
}

// wake is called with the lock held.
func (l *leases) wake() {
	if !l.tending {
		l.tending, l.held, l.abandoned = true, map[int64]heldPermit{}, map[int64]permit{}
		l.tasks.start(l.tend)
	}
}

func (l *leases) tend() {
	ticker := time.NewTicker(min(l.lease/6, maxLeaseTick))
	defer ticker.Stop()
	for {
		select {
		case <-l.life.Done():
			return
		case <-ticker.C:
		}
		due, idle := l.due()
		if idle {
			return
		}
		l.renew(due)
		l.freeAbandoned()
	}
}

func (l *leases) due() (due []permit, idle bool) {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range l.held {
		if !h.renewAt.After(now) {
			due = append(due, h.permit)
		}
	}
	l.tending = len(l.held)+len(l.abandoned) > 0
	return due, !l.tending
}

// renew also puts back permits that Redis has lost, in a restart or a long
// outage, since their requests still run. What fails stays due.
func (l *leases) renew(due []permit) {
	renewAt := time.Now().Add(l.lease / 3)
	var lost []permit
	l.send(due, jobRenew, 0, func(p permit, found bool) {
		if h, held := l.held[p.id]; held && found {
			l.held[p.id] = heldPermit{h.permit, renewAt}
		} else if held {
			lost = append(lost, p)
		}
	})
	l.send(lost, job(count.Concurrency), 1, func(permit, bool) {})
	// One of them may have been released just before it was put back.
	l.mu.Lock()
	released := slices.DeleteFunc(lost, func(p permit) bool { return l.held[p.id].id != 0 })
	l.mu.Unlock()
	l.abandon(released...)
}

func (l *leases) freeAbandoned() {
	l.mu.Lock()
	permits := slices.Collect(maps.Values(l.abandoned))
	l.mu.Unlock()
	l.send(permits, job(count.Concurrency), -1, func(p permit, _ bool) { delete(l.abandoned, p.id) })
}

// send calls done, with the lock held, for each permit that Redis answered about.
// A failure needs no report: requests meet the same one, and the next tick retries.
func (l *leases) send(permits []permit, j job, cost int64, done func(p permit, found bool)) {
	_ = l.each(len(permits), func(i int, c *call) {
		p := permits[i]
		key := ownerKey(l.prefix, p.owner)
		c.add(item{job: j, kind: count.Concurrency, ruleID: p.rule.ID, cost: cost, limit: noLimit, mark: p.id}, key, extraKey(key, p.rule))
	}, func(i int, c *call) {
		l.mu.Lock()
		defer l.mu.Unlock()
		done(permits[i], c.reply.used(0) > 0)
	})
}
