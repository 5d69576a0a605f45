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
// A waiter stays in the line of every limit that has refused it. Oldest-first
// lines all agree on the order, which is that of arrival. A waiter in one of
// them ignores the order of newest-first lines, or two could wait for each other.
type queues struct {
	// waiting lets requests skip the lock while nobody waits.
	waiting  atomic.Int64
	mu       sync.Mutex
	lines    map[lineKey]*line
	arrivals uint64
}

type lineKey struct {
	rule  uint64
	owner count.Owner
}

func lineOf(c *count.Charge) lineKey { return lineKey{c.Rule.ID, c.Owner} }

type line struct {
	key         lineKey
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

func (w *waiter) keepsArrivalOrder() bool {
	return slices.ContainsFunc(w.lines, func(l *line) bool { return !l.newestFirst })
}

// front returns the waiter to be served next, or nil.
func (l *line) front() *waiter {
	if !l.newestFirst && len(l.seats) > 0 {
		return l.seats[0].w
	}
	for _, s := range slices.Backward(l.seats) {
		if !s.w.keepsArrivalOrder() {
			return s.w
		}
	}
	return nil
}

func (l *line) wakeFront() {
	if w := l.front(); w != nil {
		w.wake()
	}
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
		l := q.lines[lineOf(c)]
		if l == nil || c.Cost == 0 || c.Cost > c.Rule.Limit || t.Plan.Limits[i].Queue.Size == 0 ||
			l.newestFirst && (!leaving || c.Fits) {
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
// reports that one is full. It leaves lines that a change of plan made void.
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
		if !slices.ContainsFunc(t.op.Charges, func(c count.Charge) bool { return lineOf(&c) == l.key }) {
			q.unseat(w, l)
		}
	}
	var joining []int
	for i := range t.op.Charges {
		c := &t.op.Charges[i]
		l := q.lines[lineOf(c)]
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
	if len(joining) > 0 && w.keepsArrivalOrder() {
		for _, l := range w.lines {
			if l.newestFirst {
				l.wakeFront()
			}
		}
	}
	return true
}

func (q *queues) seat(w *waiter, limit *Limit, c *count.Charge) {
	l := q.lines[lineOf(c)]
	if l == nil {
		l = &line{key: lineOf(c), newestFirst: limit.Queue.Order == limiter.NewestFirst, gauges: limit.gauges}
		if q.lines == nil {
			q.lines = map[lineKey]*line{}
		}
		q.lines[l.key] = l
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
	if len(l.seats) == 0 {
		delete(q.lines, l.key)
	} else if wasFront {
		l.wakeFront()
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

// standing reports whether the waiter may try now, and whether it was pushed out.
func (q *queues) standing(w *waiter) (turn, pushedOut bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	inOrder := w.keepsArrivalOrder()
	behind := slices.ContainsFunc(w.lines, func(l *line) bool { return l.newestFirst != inOrder && l.front() != w })
	return !behind && !w.pushedOut, w.pushedOut
}

// wake tells those who wait for the counters that something came back.
func (q *queues) wake(charges []count.Charge) {
	if q.waiting.Load() == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range charges {
		if l := q.lines[lineOf(&charges[i])]; l != nil {
			l.wakeFront()
		}
	}
}
