package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/failover"
	"github.com/ratelimit/ratelimit/limiter"
)

// giveBackDelay is how long a lower cost waits for its request to end. With the call
// that follows, it is in force within 10 ms.
const giveBackDelay = 5 * time.Millisecond

// A delayedGiveBack is a lower cost that the counter has not been told of. Most handlers
// return right after Settle, and one call then both lowers the cost and frees the permits.
type delayedGiveBack struct {
	// timer is nil while nothing is delayed.
	timer count.Timer
	// shared is set once the timer's goroutine or another may still use the ticket,
	// which must then not be recycled.
	shared bool
}

// mayDelayGiveBack reports whether the end of the request will call a remote counter anyway.
func (t *Ticket) mayDelayGiveBack() bool {
	if !t.endsSoon || t.place != failover.Remote {
		return false
	}
	for i := range t.op.Charges {
		if t.holdsPermit(i) {
			return true
		}
	}
	return false
}

// delayGiveBack leaves the overcharges for the end of the request, unless that is slow to come.
func (t *Ticket) delayGiveBack() {
	if d := &t.settlement.delayed; d.timer == nil {
		d.timer = t.engine.clock.AfterFunc(giveBackDelay, t.flush)
		t.engine.delayed.add(t)
	}
}

// endDelay reports whether a give-back was delayed. Making it is up to the caller.
func (t *Ticket) endDelay() bool {
	d := &t.settlement.delayed
	if d.timer == nil {
		return false
	}
	fired, lent := !d.timer.Stop(), t.engine.delayed.remove(t)
	d.timer, d.shared = nil, d.shared || fired || lent
	return true
}

// flush makes the delayed give-back now, if there is one.
func (t *Ticket) flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flushLocked()
}

func (t *Ticket) flushLocked() {
	if t.settlement.delayed.timer != nil {
		// The ticket stays listed during the call, so that other flushes wait for its answer.
		t.giveBack(t.overcharge)
		t.endDelay()
	}
}

// delayedTickets lists those with a delayed give-back. It is safe for concurrent use.
type delayedTickets struct {
	// size lets readers skip the lock while the list is empty.
	size atomic.Int64
	mu   sync.Mutex
	// lent says of each ticket whether a flush has taken it from the list.
	lent map[*Ticket]bool
}

func (d *delayedTickets) add(t *Ticket) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lent == nil {
		d.lent = map[*Ticket]bool{}
	}
	d.lent[t] = false
	d.size.Add(1)
}

func (d *delayedTickets) remove(t *Ticket) (lent bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	lent = d.lent[t]
	delete(d.lent, t)
	d.size.Add(-1)
	return lent
}

// flushCaller makes the delayed give-backs of one caller, or of all if who is nil. A handler
// that has settled thus never meets its own estimate in a job or in a look at the usage.
func (d *delayedTickets) flushCaller(who *limiter.Request) {
	if d.size.Load() == 0 {
		return
	}
	var tickets []*Ticket
	d.mu.Lock()
	for t := range d.lent {
		if who == nil || t.who.Subject == who.Subject && t.who.Account == who.Account {
			d.lent[t], tickets = true, append(tickets, t)
		}
	}
	d.mu.Unlock()
	for _, t := range tickets {
		t.flush()
	}
}
