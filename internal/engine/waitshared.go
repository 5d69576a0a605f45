package engine

import (
	"slices"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/failover"
	"github.com/ratelimit/ratelimit/internal/rules"
)

// This file is about waiting for counters that other instances share.

// shareQueues connects the queues to a remote counter's notices of freed permits.
func (e *Engine) shareQueues() {
	if notifier := e.counter.Notifier(); notifier != nil {
		e.queues.Share(notifier.NoticeName)
		notifier.SetListener(permitListener{e})
	}
}

type permitListener struct{ *Engine }

func (l permitListener) Freed(name string) { l.queues.Freed(name) }

func (l permitListener) Missed() { l.queues.Missed(l.clock.Now().Steady) }

// listen asks for notices of the permits that the ticket was refused, and reports
// whether they all arrive. They do not while the remote counter is down.
func (t *Ticket) listen() (noticesArrive bool) {
	if t.place != failover.Remote {
		return false
	}
	noticesArrive = true
	for i := range t.op.Charges {
		if c := &t.op.Charges[i]; c.Rule.Kind == count.Concurrency && c.Refuses() {
			noticesArrive = t.engine.counter.Notifier().Listen(c) && noticesArrive
		}
	}
	return noticesArrive
}

// review finds the ticket's limits anew, and reports whether they have changed, by an
// edit, a purchase or a date. If not, its refusal stands, with the waits counted down.
func (w *Wait) review(now Instant) (changed bool) {
	t := w.ticket
	set, then := t.set, t.op.Time
	w.refusal = append(w.refusal[:0], t.op.Charges...)
	t.op.Time = now
	t.resolve(false)
	sameQueue := func(a, b *rules.Limit) bool { return a.Queue == b.Queue }
	if t.set.Denied != set.Denied || !slices.EqualFunc(t.set.Limits, set.Limits, sameQueue) ||
		!slices.EqualFunc(t.op.Charges, w.refusal, count.SameQuestion) {
		return true
	}
	elapsed := max(now.Steady-then.Steady, 0)
	copy(t.op.Charges, w.refusal)
	for i := range t.op.Charges {
		t.op.Charges[i].Age(elapsed)
	}
	// The refusal's wall time is the counter's own.
	t.op.Time.Wall = then.Wall + elapsed
	return false
}
