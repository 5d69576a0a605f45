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
	// maxLeaseTick is the longest that renewLoop sleeps.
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
	mu sync.Mutex
	// held and abandoned are keyed by the permit's id.
	held      map[int64]heldPermit
	abandoned map[int64]permit
	// running is set while renewLoop runs.
	running bool
}

type heldPermit struct {
	permit
	renewAt time.Time
}

// hold starts renewing a permit.
func (l *leases) hold(p permit) {
	renewAt := time.Now().Add(l.lease / 3)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ensureRunning()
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
	l.ensureRunning()
	for _, p := range permits {
		delete(l.held, p.id)
		if len(l.abandoned) < maxAbandoned {
			l.abandoned[p.id] = p
		}
	}
}

// ensureRunning starts renewLoop if it is not running. The caller holds l.mu.
func (l *leases) ensureRunning() {
	if !l.running {
		l.running, l.held, l.abandoned = true, map[int64]heldPermit{}, map[int64]permit{}
		l.tasks.start(l.renewLoop)
	}
}

// renewLoop renews held permits and frees abandoned ones, until none is left or the
// backend is closed.
func (l *leases) renewLoop() {
	ticker := time.NewTicker(min(l.lease/6, maxLeaseTick))
	defer ticker.Stop()
	for {
		select {
		case <-l.lifetime.Done():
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

// due returns the permits that need renewing. If there are no permits at all it
// reports idle, and renewLoop must end.
func (l *leases) due() (due []permit, idle bool) {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, h := range l.held {
		if !h.renewAt.After(now) {
			due = append(due, h.permit)
		}
	}
	l.running = len(l.held)+len(l.abandoned) > 0
	return due, !l.running
}

// renew extends the permits' leases. It also puts back those that Redis has lost, in
// a restart or a long outage, since their requests still run. What fails stays due.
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
	l.send(lost, jobPermits, 1, func(permit, bool) {})
	// One of them may have been released just before it was put back.
	l.mu.Lock()
	released := slices.DeleteFunc(lost, func(p permit) bool { return l.held[p.id].id != 0 })
	l.mu.Unlock()
	l.abandon(released...)
}

// freeAbandoned releases the abandoned permits. Those that fail are kept for next time.
func (l *leases) freeAbandoned() {
	l.mu.Lock()
	permits := slices.Collect(maps.Values(l.abandoned))
	l.mu.Unlock()
	l.send(permits, jobPermits, -1, func(p permit, _ bool) { delete(l.abandoned, p.id) })
}

// send has the script do the job on each permit: renew it, take it (a cost of 1) or
// free it (-1). It calls done, with l.mu held, for each that Redis answered about.
// A failure needs no report: requests meet the same one, and the next tick retries.
func (l *leases) send(permits []permit, j job, cost int64, done func(p permit, found bool)) {
	_ = l.callMany(len(permits), func(i int, c *call) {
		p := permits[i]
		key := ownerKey(l.prefix, p.owner)
		c.add(item{job: j, kind: count.Concurrency, ruleID: p.rule.ID, cost: cost, limit: noLimit, mark: p.id}, key, extraKey(key, p.rule))
	}, func(i int, c *call) {
		l.mu.Lock()
		defer l.mu.Unlock()
		done(permits[i], c.reply[0].used > 0)
	})
}
