// Package queue decides whose turn it is among the requests that wait for a
// limit. It has no goroutine, timer or clock: each step takes plain values and a
// time, and says when the next one is due. Times are steady microseconds.
package queue

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/limiter"
)

// An Attempt is one try of a request at its limits. The two slices run in step.
type Attempt struct {
	Limits  []*rules.Limit
	Charges []count.Charge
}

// Queues holds one instance's waiters, in a queue for each counter. The zero
// value is empty, and safe for concurrent use.
//
// A waiter stands in the queue of each limit that refuses it, by order of arrival,
// and leaves one as soon as that limit has room: a caller who is held up by a
// limit of their own must not hold up a shared one.
type Queues struct {
	// entries counts those of all queues, so that requests skip the lock while nobody waits.
	entries    atomic.Int64
	mu         sync.Mutex
	byCounter  map[counterKey][]*queue
	byLimit    map[string]int64
	arrivals   uint64
	queueCount int64

	// These are for shared counters; see polls.go.
	noticeName func(*count.Charge) string
	byNotice   map[string]counterKey
	polls      uint32
}

// Lengths returns how many requests wait, by the name of the limit.
func (qs *Queues) Lengths() map[string]int64 {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return maps.Clone(qs.byLimit)
}

func (qs *Queues) queueFor(c *count.Charge) *queue {
	for _, q := range qs.byCounter[counterOf(c)] {
		if q.serves(c) {
			return q
		}
	}
	return nil
}

// Ahead returns, for each of the attempt's limits, the units that others wait for
// in front of a waiter, or nil if there are none. A nil waiter is a newcomer.
func (qs *Queues) Ahead(a Attempt, w *Waiter) []int64 {
	return qs.unitsAhead(a, func(q *queue, _ *count.Charge) int64 {
		if q.newestFirst {
			return 0
		}
		return q.unitsBefore(w)
	})
}

// AheadOfRetry is Ahead for a refused request that will be sent again. It comes
// back behind everybody, in queues of either order.
func (qs *Queues) AheadOfRetry(a Attempt) []int64 {
	return qs.unitsAhead(a, func(q *queue, c *count.Charge) int64 {
		if c.Fits {
			return 0
		}
		return q.units
	})
}

func (qs *Queues) unitsAhead(a Attempt, inQueue func(*queue, *count.Charge) int64) (units []int64) {
	if qs.entries.Load() == 0 {
		return nil
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for i := range a.Charges {
		c := &a.Charges[i]
		q := qs.queueFor(c)
		// What needs no room, can never fit or may not wait takes no turn.
		if q == nil || c.Need() == 0 || c.Need() > c.Rule.Limit || a.Limits[i].Queue.Size == 0 {
			continue
		}
		if sum := inQueue(q, c); sum > 0 {
			if units == nil {
				units = make([]int64, len(a.Charges))
			}
			units[i] = sum
		}
	}
	return units
}

// Join puts the waiter in the queue of each limit that refused its attempt, and
// takes it out of every other. It reports false if one of them has no room for it.
func (qs *Queues) Join(w *Waiter, a Attempt) bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if w.pushedOut {
		return false
	}
	if w.arrival == 0 {
		qs.arrivals++
		w.arrival, w.promptAt = qs.arrivals, w.start
	}
	for _, q := range slices.Clone(w.queues) {
		if !slices.ContainsFunc(a.Charges, func(c count.Charge) bool { return q.serves(&c) && c.Refuses() }) {
			qs.remove(w, q)
		}
	}
	var joining []int
	for i := range a.Charges {
		c := &a.Charges[i]
		q := qs.queueFor(c)
		if !c.Refuses() || slices.Contains(w.queues, q) {
			continue
		}
		if q != nil && !q.admits(w, a.Limits[i].Queue.Size) {
			return false
		}
		joining = append(joining, i)
	}
	for _, i := range joining {
		qs.insert(w, a.Limits[i], &a.Charges[i])
	}
	return true
}

// insert adds the waiter to a limit's queue, and pushes the oldest out if that overfills it.
func (qs *Queues) insert(w *Waiter, limit *rules.Limit, c *count.Charge) {
	if qs.byCounter == nil {
		qs.byCounter, qs.byLimit = map[counterKey][]*queue{}, map[string]int64{}
	}
	q := qs.queueFor(c)
	if q == nil {
		q = &queue{counter: counterOf(c), amount: c.Rule.Limit, limit: limit.Name, newestFirst: limit.Queue.Order == limiter.NewestFirst}
		qs.byCounter[q.counter] = append(qs.byCounter[q.counter], q)
		qs.queueCount++
		if qs.Shared() && c.Rule.Kind == count.Concurrency {
			q.notice = qs.noticeName(c)
			qs.byNotice[q.notice] = q.counter
		}
	}
	if q.notice != "" {
		// A notice that came since the refusal had nobody to wake.
		w.promptAt = w.start
	}
	q.insert(w, c.Need())
	qs.byLimit[q.limit]++
	qs.entries.Add(1)
	w.queues = append(w.queues, q)

	if len(q.entries) > limit.Queue.Size {
		oldest := q.entries[0].waiter
		oldest.pushedOut = true
		qs.removeFromAll(oldest)
		oldest.wake()
	}
}

// remove takes the waiter out of one queue, and wakes whoever is then at its front.
func (qs *Queues) remove(w *Waiter, q *queue) {
	wasFront := q.front() == w
	q.remove(w)
	qs.byLimit[q.limit]--
	qs.entries.Add(-1)
	w.queues = slices.DeleteFunc(w.queues, func(other *queue) bool { return other == q })
	switch {
	case len(q.entries) == 0 && len(qs.byCounter[q.counter]) == 1:
		qs.queueCount--
		delete(qs.byCounter, q.counter)
		delete(qs.byNotice, q.notice)
	case len(q.entries) == 0:
		qs.queueCount--
		qs.byCounter[q.counter] = slices.DeleteFunc(qs.byCounter[q.counter], func(other *queue) bool { return other == q })
	case wasFront:
		q.front().prompt()
	}
}

func (qs *Queues) removeFromAll(w *Waiter) {
	for len(w.queues) > 0 {
		qs.remove(w, w.queues[0])
	}
}

// Leave takes the waiter out of every queue.
func (qs *Queues) Leave(w *Waiter) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.removeFromAll(w)
}

// A Turn is what a waiter should do next.
type Turn int

// The turns.
const (
	// Sleep means to wait until woken, or until the waiter's deadline.
	Sleep Turn = iota
	// Try means to make another attempt.
	Try
	// PushedOut means that a newer request has taken the waiter's place.
	PushedOut
	// Review means to make another attempt only if the request's limits have changed.
	Review
)

// Turn says what the waiter should do now. It may try when it is at the front of
// any queue, and once more at its deadline wherever it stands. It tries shared counters
// only when it was prompted, or its poll is due.
func (qs *Queues) Turn(w *Waiter, now int64) Turn {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	switch {
	case w.pushedOut:
		return PushedOut
	case now >= w.deadline:
	case !slices.ContainsFunc(w.queues, func(q *queue) bool { return q.front() == w }):
		return Sleep
	case qs.Shared() && now < min(w.pollAt, w.promptAt):
		return Review
	}
	w.triedAt, w.promptAt = now, notPrompted
	return Try
}

// Wake tells the first waiter for each charge's counter that something came back.
func (qs *Queues) Wake(charges []count.Charge) {
	if qs.entries.Load() == 0 {
		return
	}
	qs.mu.Lock()
	defer qs.mu.Unlock()
	for i := range charges {
		for _, q := range qs.byCounter[counterOf(&charges[i])] {
			q.front().prompt()
		}
	}
}
