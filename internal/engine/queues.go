package engine

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
)

// queues holds this instance's waiters, in one line for each counter.
//
// A waiter stands in the line of each limit that refuses it, by order of arrival,
// and leaves one as soon as that limit has room: a caller who is held up by a
// limit of their own must not hold up a shared one.
type queues struct {
	// waiting lets requests skip the lock while nobody waits.
	waiting  atomic.Int64
	mu       sync.Mutex
	lines    map[counterKey][]*line
	arrivals uint64
}

type counterKey struct {
	rule  uint64
	owner count.Owner
}

func counterOf(c *count.Charge) counterKey { return counterKey{c.Rule.ID, c.Owner} }

// A line is for one amount, because tiers with different ones can share a
// counter, and the lesser must not hold up the greater.
type line struct {
	counter     counterKey
	amount      int64
	newestFirst bool
	gauges      *gauges
	// seats is in order of arrival, and units is their sum.
	seats []seat
	units int64
}

type seat struct {
	w     *waiter
	units int64
}

// A waiter's fields are guarded by the lock of the queues.
type waiter struct {
	arrival uint64
	lines   []*line
	// nudge says that the waiter's turn may have come, or that it was pushed out.
	nudge     chan struct{}
	pushedOut bool
}

func (w *waiter) wake() {
	select {
	case w.nudge <- struct{}{}:
	default:
	}
}

func (l *line) serves(c *count.Charge) bool {
	return l.counter == counterOf(c) && l.amount == c.Rule.Limit
}

func (q *queues) lineFor(c *count.Charge) *line {
	for _, l := range q.lines[counterOf(c)] {
		if l.serves(c) {
			return l
		}
	}
	return nil
}

// front returns the waiter to be served next. No line is empty.
func (l *line) front() *waiter {
	if l.newestFirst {
		return l.seats[len(l.seats)-1].w
	}
	return l.seats[0].w
}

// position returns where the waiter sits, or would.
func (l *line) position(w *waiter) (int, bool) {
	return slices.BinarySearchFunc(l.seats, w.arrival, func(s seat, arrival uint64) int {
		return cmp.Compare(s.w.arrival, arrival)
	})
}

// ahead returns, for each of the ticket's limits, the units that others wait
// for in front of it, or nil if there are none. A nil waiter is a newcomer.
// One that is leaving will come back behind everybody, in lines of either order.
func (q *queues) ahead(t *Ticket, w *waiter, leaving bool) (units []int64) {
	if q.waiting.Load() == 0 {
		return nil
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range t.op.Charges {
		c := &t.op.Charges[i]
		l := q.lineFor(c)
		if l == nil || c.Cost == 0 || c.Cost > c.Rule.Limit || t.Plan.Limits[i].Queue.Size == 0 ||
			leaving && c.Fits || !leaving && l.newestFirst {
			continue
		}
		sum := l.units
		if w != nil {
			sum = 0
			at, _ := l.position(w)
			for _, s := range l.seats[:at] {
				sum += s.units
			}
		}
		if sum > 0 {
			if units == nil {
				units = make([]int64, len(t.op.Charges))
			}
			units[i] = sum
		}
	}
	return units
}

// join seats the waiter in the line of each limit that refuses the ticket, or
// reports that one is full. It leaves every other line.
func (q *queues) join(t *Ticket, w *waiter) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if w.pushedOut {
		return false
	}
	if w.arrival == 0 {
		q.arrivals++
		w.arrival = q.arrivals
	}
	for _, l := range slices.Clone(w.lines) {
		if !slices.ContainsFunc(t.op.Charges, func(c count.Charge) bool { return l.serves(&c) && Refuses(&c) }) {
			q.unseat(w, l)
		}
	}
	var joining []int
	for i := range t.op.Charges {
		c := &t.op.Charges[i]
		l := q.lineFor(c)
		if !Refuses(c) || slices.Contains(w.lines, l) {
			continue
		}
		if l != nil && len(l.seats) >= t.Plan.Limits[i].Queue.Size && (!l.newestFirst || w.arrival < l.seats[0].w.arrival) {
			return false
		}
		joining = append(joining, i)
	}
	for _, i := range joining {
		q.seat(w, &t.Plan.Limits[i], &t.op.Charges[i])
	}
	return true
}

func (q *queues) seat(w *waiter, limit *Limit, c *count.Charge) {
	l := q.lineFor(c)
	if l == nil {
		l = &line{counter: counterOf(c), amount: c.Rule.Limit, newestFirst: limit.Queue.Order == limiter.NewestFirst, gauges: limit.gauges}
		if q.lines == nil {
			q.lines = map[counterKey][]*line{}
		}
		q.lines[l.counter] = append(q.lines[l.counter], l)
	}
	at, _ := l.position(w)
	l.seats = slices.Insert(l.seats, at, seat{w, c.Cost})
	l.units += c.Cost
	l.gauges.waiting.Add(1)
	q.waiting.Add(1)
	w.lines = append(w.lines, l)

	if len(l.seats) > limit.Queue.Size {
		oldest := l.seats[0].w
		oldest.pushedOut = true
		q.unseatAll(oldest)
		oldest.wake()
	}
}

func (q *queues) unseat(w *waiter, l *line) {
	wasFront := l.front() == w
	at, _ := l.position(w)
	l.units -= l.seats[at].units
	l.seats = slices.Delete(l.seats, at, at+1)
	l.gauges.waiting.Add(-1)
	q.waiting.Add(-1)
	w.lines = slices.DeleteFunc(w.lines, func(other *line) bool { return other == l })
	switch {
	case len(l.seats) == 0 && len(q.lines[l.counter]) == 1:
		delete(q.lines, l.counter)
	case len(l.seats) == 0:
		q.lines[l.counter] = slices.DeleteFunc(q.lines[l.counter], func(other *line) bool { return other == l })
	case wasFront:
		l.front().wake()
	}
}

func (q *queues) unseatAll(w *waiter) {
	for len(w.lines) > 0 {
		q.unseat(w, w.lines[0])
	}
}

func (q *queues) leave(w *waiter) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unseatAll(w)
}

// standing reports whether the waiter is at the front of any line, and whether it was pushed out.
func (q *queues) standing(w *waiter) (turn, pushedOut bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.ContainsFunc(w.lines, func(l *line) bool { return l.front() == w }), w.pushedOut
}

// wake tells those who wait for the counters that something came back.
func (q *queues) wake(charges []count.Charge) {
	if q.waiting.Load() == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range charges {
		for _, l := range q.lines[counterOf(&charges[i])] {
			l.front().wake()
		}
	}
}
