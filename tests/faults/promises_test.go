package faults

import (
	"fmt"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// A payer is one customer of a walk, with all that they have bought and done.
type payer struct {
	who        ratelimit.Request
	maxOverage int64
	// overruns is set if their jobs may cost more than the estimate.
	buysCredits, overruns bool

	// tasks still run, and done have finished.
	tasks, done []*task
	// granted is the sum of their credits, and cleared what resets took out of their record.
	granted, cleared int64
	// restartedAt and resetAt are the last of restarts and resets.
	restartAnchor, restartedAt, resetAt time.Time
	restarts, resets                    []time.Time
	// unheard are the restarts that an instance may have missed for longer than restartGrace.
	unheard []time.Time
	// moves are when the anchor changed without a restart.
	moves []time.Time
	// events is printed with a failure.
	events []string
}

// A task is a job that was admitted.
type task struct {
	*ratelimit.Job
	payer *payer
	on    *instance
	// end is that of the period, as the decision gave it.
	began, end, finished time.Time
	// raised is the part of cost that was added as the job ended.
	cost, raised int64
	settled      bool
	// A job may be lost if it meets a reset or a crash. It may move to another period if it is admitted in
	// an outage of the counter, or before the news of a restart. It is unsure if either held at its start.
	mayBeLost, mayMove, unsure bool
	// missedBoth is set if it may have been admitted before the news of a restart and of a later reset.
	missedBoth bool
}

type span struct{ start, end time.Time }

func (s span) holds(t time.Time) bool { return !t.Before(s.start) && t.Before(s.end) }

func (s span) overlaps(other span) bool {
	return s.start.Before(other.end) && other.start.Before(s.end)
}

func (p *payer) customer() tiers.Customer { return tiers.Customer{Subject: p.who.Subject} }

// anchored returns whose anchor the customer follows.
func (p *payer) anchored() tiers.Customer {
	if p.who.Account != "" {
		return tiers.Customer{Account: p.who.Account}
	}
	return p.customer()
}

func (p *payer) isDaily() bool { return strings.HasPrefix(p.who.Tier, "daily") }

func (p *payer) look(in *instance) limiter.Status {
	usage, err := in.Usage(in.world.Context(), p.who)
	check(in.world.T, err)
	return usage.Limits[0]
}

// estimates returns the least and the most that running jobs may hold of the running period.
func (p *payer) estimates() (least, most int64) {
	for _, t := range p.tasks {
		switch {
		case t.unsure:
			most += t.cost
		case t.end.After(time.Now()) && t.began.After(p.restartedAt) && t.began.After(p.resetAt):
			least, most = least+t.cost, most+t.cost
		}
	}
	return least, most
}

func clockTime(t time.Time) string { return t.UTC().Format("Jan 2 15:04:05.000") }

func (w *walk) note(p *payer, format string, args ...any) {
	p.events = append(p.events, clockTime(time.Now())+": "+fmt.Sprintf(format, args...))
}

// fail ends the test with a customer's history and record.
func (w *walk) fail(p *payer, format string, args ...any) {
	w.Helper()
	for _, row := range w.rows(p) {
		w.note(p, "the row from %s to %s has %d: %d of credits, %d of overage, %d of excess",
			clockTime(row.Start), clockTime(row.End), row.Used, row.FromCredits, row.Overage, row.Excess)
	}
	w.Log(strings.Join(p.events, "\n"))
	w.Fatalf("%s on %s: %s", p.who.Subject, p.who.Tier, fmt.Sprintf(format, args...))
}

// rows returns a customer's record, oldest first.
func (w *walk) rows(p *payer) []gormstore.Usage {
	rows, _, err := w.store.Usage(w.Context(), gormstore.UsageQuery{Customer: p.customer(), Page: gormstore.Page{Size: 1000}})
	check(w.T, err)
	slices.SortFunc(rows, func(a, b gormstore.Usage) int { return a.End.Compare(b.End) })
	return rows
}

// runningRow returns the zero Usage if the running period has no row.
func (w *walk) runningRow(p *payer) gormstore.Usage {
	for _, row := range w.rows(p) {
		if (span{row.Start, row.End}).holds(time.Now()) {
			return row
		}
	}
	return gormstore.Usage{}
}

func (w *walk) creditsLeft(p *payer) (left int64) {
	credits, _, err := w.store.Credits(w.Context(), gormstore.CreditQuery{Customer: p.customer(), Page: gormstore.Page{Size: 1000}})
	check(w.T, err)
	for _, c := range credits {
		if left += c.Left; c.Spent < 0 || c.Spent > c.Amount {
			w.fail(p, "a credit is overspent: %+v", c)
		}
	}
	return left
}

// checkCounters holds every instance's counter to the record plus the running estimates.
// All finished use must have had time to be saved.
func (w *walk) checkCounters(p *payer) {
	synctest.Wait()
	row := w.runningRow(p)
	least, most := p.estimates()
	for i, in := range w.fleet {
		got := p.look(in)
		if got.Used < row.Used+least || got.Used > row.Used+most {
			w.fail(p, "instance %d counts %d, with %d recorded and %d to %d running", i, got.Used, row.Used, least, most)
		}
		if end := time.Now().Add(got.Reset); row.Used > 0 && !end.Equal(row.End) {
			w.fail(p, "instance %d ends the period at %s, and the record at %s", i, clockTime(end), clockTime(row.End))
		}
	}
}

// checkDecisions sends requests in one instant. Each must pass exactly if the customer has room for it.
func (w *walk) checkDecisions(p *payer) {
	w.checkCounters(p)
	row := w.runningRow(p)
	running, _ := p.estimates()
	left := max(0, allowance-(row.Used-row.FromCredits-row.Overage-row.Excess)) + w.creditsLeft(p) + max(0, p.maxOverage-row.Overage) - running
	var admitted []*task
	for _, cost := range []int64{max(left, 0) + 1, 1 + w.random.Int64N(200), 0} {
		if cost == 0 {
			cost = max(left, 1)
		}
		t := w.begin(p, cost)
		if (t != nil) != (cost <= left) {
			w.fail(p, "with %d left, a cost of %d was admitted: %t", left, cost, t != nil)
		}
		if t == nil {
			w.seen["refusal"]++
		} else if left, admitted = left-cost, append(admitted, t); left == 0 {
			w.seen["last unit"]++
		}
	}
	for _, t := range admitted {
		if t.cost > 200 && w.random.IntN(4) > 0 { // or customers would seldom have room
			w.settle(t, 0)
		}
		w.end(t)
	}
}

// checkRecords holds the record to the finished jobs, which must have had time to be saved.
func (w *walk) checkRecords() {
	for _, p := range w.payers {
		var recorded, fromCredits, least, most int64
		var previous gormstore.Usage
		for _, row := range w.rows(p) {
			if row.Start.Before(previous.End) || !row.Start.Before(row.End) {
				w.fail(p, "the row that ends at %s is empty, or overlaps the one before", clockTime(row.End))
			}
			w.checkRow(p, row)
			recorded, fromCredits, previous = recorded+row.Used, fromCredits+row.FromCredits, row
		}
		for _, t := range p.done {
			if most += t.cost; !t.mayBeLost {
				least += t.cost
			}
		}
		if got := recorded + p.cleared; got < least || got > most {
			w.fail(p, "%d units were recorded, want %d to %d", got, least, most)
		}
		if left := w.creditsLeft(p); fromCredits+left != p.granted {
			w.fail(p, "of %d credits, %d are in the record and %d are left", p.granted, fromCredits, left)
		}
	}
}

func (w *walk) checkRow(p *payer, row gormstore.Usage) {
	period, name := span{row.Start, row.End}, "the row that ends at "+clockTime(row.End)
	wasReset, restarted := slices.ContainsFunc(p.resets, period.holds), slices.ContainsFunc(p.restarts, row.End.Equal)
	// Of the use that was admitted in the row's time, own must be in it, and moved may have been on another counter.
	var own, moved int64
	for _, t := range p.done {
		switch {
		case restarted && t.missedBoth && t.began.After(row.End):
			moved += t.cost // it may have been saved together with the row's own use
		case !period.holds(t.began):
		case t.mayMove:
			moved += t.cost
		case !t.mayBeLost:
			own += t.cost - t.raised
		}
	}
	// Past the grace, use can be recorded on either side of a restart. So it can if the closed period's
	// counter reaches its own end after a new anchor, which hides from the store that it has.
	unheard := slices.ContainsFunc(p.unheard, row.End.Equal)
	endedSoon := slices.ContainsFunc(p.done, func(t *task) bool { return period.holds(t.began) && t.end.Sub(row.End) < restartGrace })
	inexact := unheard || restarted && endedSoon && slices.ContainsFunc(p.moves, period.holds) || slices.ContainsFunc(w.outages, period.overlaps)
	fromAllowance := row.Used - row.FromCredits - row.Overage - row.Excess
	switch {
	case min(fromAllowance, row.FromCredits, row.Overage, row.Excess) < 0 || fromAllowance > allowance || row.Overage > p.maxOverage:
		w.fail(p, "%s has a part that is out of range", name)
	case !wasReset && row.Used > fromAllowance && fromAllowance < allowance, row.Excess > 0 && row.Overage < p.maxOverage:
		w.fail(p, "%s has a part that was used before its turn", name)
	case row.Excess > moved && !p.overruns && !p.buysCredits && !inexact:
		w.fail(p, "%s has more than could be admitted", name)
	// Of two restarts with no row between them, the store remembers only the later.
	case !restarted && slices.ContainsFunc(p.restarts, func(at time.Time) bool { return at.After(row.Start) && at.Before(row.End) }):
		w.fail(p, "%s runs across a restart", name)
	case row.Used < own && !wasReset:
		w.fail(p, "%s lacks some of the %d units that were admitted in its time", name, own)
	}
	for kind, happened := range map[string]bool{
		"credits": row.FromCredits > 0, "overage": row.Overage > 0, "excess": row.Excess > 0,
		"natural end": row.End.Before(time.Now()) && !restarted,
	} {
		if happened {
			w.seen[kind]++
		}
	}
}
