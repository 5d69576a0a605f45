package queue

import (
	"cmp"
	"slices"

	"github.com/ratelimit/ratelimit/internal/count"
)

type counterKey struct {
	rule  uint64
	owner count.Owner
}

func counterOf(c *count.Charge) counterKey { return counterKey{c.Rule.ID, c.Owner} }

// A queue is the waiters for one counter under one amount. Tiers with different
// amounts can share a counter, and the lesser must not hold up the greater.
type queue struct {
	counter     counterKey
	amount      int64
	limit       string
	newestFirst bool
	// notice is the counter's name in notices, if it is a shared one of permits.
	notice string
	// entries is in order of arrival and never empty, and units is their sum.
	entries []entry
	units   int64
}

type entry struct {
	waiter *Waiter
	units  int64
}

func (q *queue) serves(c *count.Charge) bool {
	return q.counter == counterOf(c) && q.amount == c.Rule.Limit
}

// front returns the waiter to be served next.
func (q *queue) front() *Waiter {
	if q.newestFirst {
		return q.entries[len(q.entries)-1].waiter
	}
	return q.entries[0].waiter
}

// admits reports whether a queue of the given size has room for the waiter, or
// would make room by pushing out an older one.
func (q *queue) admits(w *Waiter, size int) bool {
	return len(q.entries) < size || q.newestFirst && w.arrival >= q.entries[0].waiter.arrival
}

// position returns where the waiter stands, or would.
func (q *queue) position(w *Waiter) int {
	at, _ := slices.BinarySearchFunc(q.entries, w.arrival, func(e entry, arrival uint64) int {
		return cmp.Compare(e.waiter.arrival, arrival)
	})
	return at
}

// unitsBefore returns what those who arrived before the waiter wait for. A nil
// waiter is a newcomer.
func (q *queue) unitsBefore(w *Waiter) (sum int64) {
	if w == nil {
		return q.units
	}
	for _, e := range q.entries[:q.position(w)] {
		sum += e.units
	}
	return sum
}

func (q *queue) insert(w *Waiter, units int64) {
	q.entries = slices.Insert(q.entries, q.position(w), entry{w, units})
	q.units += units
}

func (q *queue) remove(w *Waiter) {
	at := q.position(w)
	q.units -= q.entries[at].units
	q.entries = slices.Delete(q.entries, at, at+1)
}
