package faults

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testrig"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// allowance and maxOverage are those of walkCatalog.
const allowance, maxOverage = 1000, 400

const walkCatalog = `
default_tier: monthly
tiers:
  monthly: {limits: [{name: quota, algorithm: quota, period: month, limit: 1000, refund: [5xx]}]}
  monthly-over: {limits: [{name: quota, algorithm: quota, period: month, limit: 1000, refund: [5xx], max_overage: 400}]}
  daily: {limits: [{name: quota, algorithm: quota, period: day, limit: 1000, refund: [5xx]}]}
  daily-over: {limits: [{name: quota, algorithm: quota, period: day, limit: 1000, refund: [5xx], max_overage: 400}]}
`

// restartGrace is how long the docs say that use stays in a closed period, on an instance that has not heard.
const restartGrace = time.Minute

// A phase says which faults a walk may meet.
type phase int

const (
	noFaults phase = iota
	databaseFaults
	allFaults
)

// A walk serves some customers on a few limiters, while their periods end, move and restart.
type walk struct {
	*world
	fleet  []*instance
	payers []*payer
	phase  phase
	// stormBegan is when the latest faults began.
	stormBegan time.Time
	// outages are the times when the counter may have been away, so that too much may have been admitted.
	outages []span
	// seen counts the kinds of things that happened, to show that the test reached them.
	seen map[string]int
}

// TestPeriods goes through rounds of work with and without faults, across the ends of
// periods, new anchors, restarts and resets. promises_test.go has what must hold.
func TestPeriods(t *testing.T) {
	testrig.Binary(t, "redis-server", "redis-server") // without it, no history is run
	seen, ran := map[string]int{}, uint64(0)
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			ran++
			inWorldOf(t, walkCatalog, seed, func(world *world) {
				w := newWalk(world, seen)
				for range 2 {
					w.calm()
					w.storm()
					w.recover()
				}
				w.calm()
				w.endTasks(func(*task) bool { return true })
				time.Sleep(newsTime)
				w.checkRecords()
			})
		})
	}
	for _, kind := range []string{"refusal", "last unit", "credits", "overage", "excess", "natural end", "restart", "retry", "reset", "late job"} {
		if seen[kind] == 0 && ran >= 4 && !t.Failed() {
			t.Errorf("no history had a %s: %v", kind, seen)
		}
	}
}

func newWalk(world *world, seen map[string]int) *walk {
	w := &walk{world: world, seen: seen}
	// The day and the month both end during the walk.
	time.Sleep(time.Until(time.Date(2000, 2, 1, 0, 0, 0, 0, time.UTC)) - w.upTo(4*time.Minute))
	for range 2 + w.random.IntN(2) {
		w.fleet = append(w.fleet, w.startAny())
	}
	w.payers = []*payer{
		{who: ratelimit.Request{Subject: "plain", Tier: "monthly"}},
		{who: ratelimit.Request{Subject: "member", Account: "acme", Tier: "monthly-over"}, maxOverage: maxOverage},
		{who: ratelimit.Request{Subject: "prepaid", Tier: oneOf(w, "monthly", "monthly", "daily")}, buysCredits: true, overruns: true},
		{who: ratelimit.Request{Subject: "metered", Tier: oneOf(w, "monthly-over", "daily-over")}, maxOverage: maxOverage, buysCredits: true, overruns: true},
	}
	return w
}

func oneOf[T any](w *walk, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// upTo returns a random time in whole milliseconds, which is not zero.
func (w *walk) upTo(most time.Duration) time.Duration {
	return time.Duration(1+w.random.Int64N(most.Milliseconds())) * time.Millisecond
}

// tick moves on to the next whole millisecond.
func (w *walk) tick() {
	time.Sleep(time.Until(time.Now().Truncate(time.Millisecond).Add(time.Millisecond)))
}

func (w *walk) startAny() *instance {
	return w.start(oneOf(w, ratelimit.FailLocal, ratelimit.FailOpen, ratelimit.FailClosed))
}

// calm makes changes without faults, works on while their news spreads, and then checks each decision.
func (w *walk) calm() {
	for range 6 {
		p := oneOf(w, w.payers...)
		w.change(p)
		for range w.random.IntN(10) {
			w.work(oneOf(w, p, oneOf(w, w.payers...)))
			time.Sleep(w.upTo(400 * time.Millisecond))
		}
		w.endTasks(func(t *task) bool { return t.unsure })
		time.Sleep(newsTime + w.upTo(time.Second))
		for _, p := range w.payers {
			w.checkDecisions(p)
		}
	}
}

// storm works and makes changes for up to two and a half minutes, while links fail and instances go.
func (w *walk) storm() {
	w.phase = oneOf(w, databaseFaults, databaseFaults, allFaults)
	began, favourite, restoreRedis := time.Now(), oneOf(w, w.payers[0], w.payers[1], oneOf(w, w.payers...)), w.snapshotRedis()
	w.stormBegan = began
	toSQL := []weather{{}, cut, {lostPolls: true}, {lostPolls: true}, {lostReplies: 1}, {latency: time.Second, lostReplies: 0.3}}
	for _, in := range w.fleet {
		in.toSQL.set(oneOf(w, toSQL...))
	}
	if w.random.IntN(2) == 0 {
		w.tick()
		w.restart(favourite, w.anchorSoon())
		w.tick()
	}
	for length := oneOf(w, 20*time.Second, 45*time.Second, 45*time.Second, 150*time.Second); time.Since(began) < length; time.Sleep(w.upTo(length / 60)) {
		i, p := w.random.IntN(len(w.fleet)), oneOf(w, favourite, oneOf(w, w.payers...))
		switch roll := w.random.IntN(100); {
		case roll < 3:
			w.fleet[i].toSQL.set(oneOf(w, toSQL...))
		case roll < 4:
			w.replace(i)
		case roll < 11:
			w.change(p)
		case roll < 12 && w.phase == allFaults:
			restoreRedis()
		case roll < 18 && w.phase == allFaults:
			w.fleet[i].toRedis.set(oneOf(w, weather{}, weather{}, cut, weather{lostReplies: 1}, weather{lateCalls: 1}))
		default:
			w.work(p)
		}
	}
	for _, in := range w.fleet {
		in.toSQL.set(weather{})
		in.toRedis.set(weather{})
	}
	for _, p := range w.payers {
		for _, at := range p.restarts {
			if at.After(began.Add(-newsTime)) && time.Since(at) > restartGrace {
				p.unheard = append(p.unheard, at)
			}
		}
	}
	if w.phase == allFaults {
		w.outages = append(w.outages, span{began, time.Now().Add(repairTime)})
	}
}

// recover looks once at each customer, and checks the counters when their repair is due.
func (w *walk) recover() {
	// The faults are over when the last late call has come, and the breakers have closed.
	time.Sleep(4 * time.Second)
	w.phase = noFaults
	for _, p := range w.payers {
		p.look(oneOf(w, w.fleet...))
	}
	time.Sleep(repairTime)
	for _, p := range w.payers {
		w.checkCounters(p)
	}
	w.endTasks(func(t *task) bool { return t.unsure })
	time.Sleep(newsTime)
	w.checkRecords()
	for _, p := range w.payers {
		p.look(oneOf(w, w.fleet...))
	}
	time.Sleep(repairTime)
}

// work begins, settles, refunds or finishes one of a customer's jobs.
func (w *walk) work(p *payer) {
	if len(p.tasks) == 0 || w.random.IntN(2) == 0 {
		if t := w.begin(p, oneOf[int64](w, 1, 10, 40, 40, 150, 300)); t != nil && w.random.IntN(3) > 0 {
			w.end(t)
		}
		return
	}
	// The newest is the likeliest, so that some run for minutes.
	if t := oneOf(w, p.tasks[len(p.tasks)-1], oneOf(w, p.tasks...)); w.random.IntN(3) == 0 {
		w.settle(t, w.random.Int64N(t.cost+1))
	} else {
		w.end(t)
	}
}

// begin starts a job on any instance. It returns nil if that is not admitted.
func (w *walk) begin(p *payer, estimate int64) *task {
	in, began := oneOf(w, w.fleet...), time.Now()
	job, err := in.Begin(w.Context(), p.who, estimate)
	if err != nil || !job.Decision.Allowed {
		w.note(p, "%d is refused on instance %d: %v", estimate, slices.Index(w.fleet, in), err)
		return nil
	}
	t := &task{Job: job, payer: p, on: in, began: began, end: began.Add(job.Decision.Limit.Reset), cost: estimate}
	t.mayBeLost = w.mayNotKnow(p.resetAt)
	t.mayMove = w.mayNotKnow(p.restartedAt) || w.phase == allFaults
	t.unsure = t.mayBeLost || t.mayMove
	t.missedBoth = slices.ContainsFunc(p.restarts, func(at time.Time) bool { return w.mayNotKnow(at) && p.resetAt.After(at) })
	p.tasks = append(p.tasks, t)
	w.note(p, "%d is admitted on instance %d: %d used until %s", estimate, slices.Index(w.fleet, in), job.Decision.Limit.Used, clockTime(t.end))
	return t
}

// mayNotKnow reports whether an instance may have yet to hear of a change.
func (w *walk) mayNotKnow(change time.Time) bool {
	return time.Since(change) < newsTime || w.phase != noFaults && change.After(w.stormBegan.Add(-newsTime))
}

func (w *walk) settle(t *task, cost int64) {
	w.note(t.payer, "the job of %s is settled from %d to %d", clockTime(t.began), t.cost, cost)
	t.Settle(cost)
	t.raised, t.cost, t.settled = max(cost-t.cost, 0), cost, true
}

// end finishes a job at its cost, at a higher or a lower one, or with a refund.
func (w *walk) end(t *task) {
	p, status := t.payer, http.StatusOK
	switch roll := w.random.IntN(8); {
	case roll == 0 && !t.settled:
		t.cost, status = 0, http.StatusBadGateway
	case roll == 1:
		w.settle(t, w.random.Int64N(t.cost+1))
	case roll < 4 && p.overruns:
		w.settle(t, t.cost+w.random.Int64N(200))
	}
	t.Done(status)
	w.note(p, "the job of %s ends at %d", clockTime(t.began), t.cost)
	if !t.end.After(time.Now()) || t.began.Before(p.restartedAt) {
		w.seen["late job"]++
	}
	t.mayBeLost = t.mayBeLost || t.raised > 0 && w.mayNotKnow(p.resetAt)
	t.finished = time.Now()
	p.tasks, p.done = slices.DeleteFunc(p.tasks, func(other *task) bool { return other == t }), append(p.done, t)
}

func (w *walk) endTasks(which func(*task) bool) {
	for _, p := range w.payers {
		for _, t := range slices.Clone(p.tasks) {
			if which(t) {
				w.end(t)
			}
		}
	}
}

// replace closes or kills an instance in the middle of its jobs, and starts another.
func (w *walk) replace(i int) {
	in, killed := w.fleet[i], w.random.IntN(3) == 0
	if killed {
		in.kill()
		go func() { _ = in.Close() }() // it reaches nothing, and only ends the goroutines
	} else {
		in.toSQL.set(weather{lostPolls: true})
		check(w.T, in.Close())
	}
	for _, p := range w.payers {
		w.note(p, "instance %d is replaced; killed: %t", i, killed)
		for _, t := range p.done {
			t.mayBeLost = t.mayBeLost || killed && t.on == in && w.mayNotKnow(t.finished)
		}
		p.tasks = slices.DeleteFunc(p.tasks, func(t *task) bool { return t.on == in })
	}
	w.fleet[i] = w.startAny()
	w.tick()
}

// change does one thing that a billing system or an operator would.
func (w *walk) change(p *payer) {
	w.tick() // so that no job has the change's time
	defer w.tick()
	anchor := w.anchorSoon()
	switch roll := w.random.IntN(12); {
	case roll < 2:
		w.note(p, "the anchor becomes %s", clockTime(anchor))
		check(w.T, w.store.SetOverride(w.Context(), p.anchored(), gormstore.Patch{Anchor: &anchor}))
		p.moves = append(p.moves, time.Now())
	case roll < 6:
		w.restart(p, anchor)
	case roll < 7:
		w.restart(p, time.Now().Add(oneOf(w, 0, w.upTo(30*time.Second))))
	case roll < 8 && !p.restartAnchor.IsZero():
		w.restart(p, p.restartAnchor)
	case roll < 9:
		w.resetUsage(p)
	case p.buysCredits:
		credit := gormstore.Credit{ID: fmt.Sprint("order-", p.granted), Limit: "quota", Amount: 1 + w.random.Int64N(500)}
		w.note(p, "%d credits are bought", credit.Amount)
		check(w.T, w.store.AddCredits(w.Context(), p.customer(), credit))
		p.granted += credit.Amount
	}
}

// anchorSoon returns an anchor whose anniversary comes within the walk.
func (w *walk) anchorSoon() time.Time {
	return time.Now().Add(w.upTo(90*time.Second)).AddDate(0, -1, 0)
}

func (w *walk) restart(p *payer, anchor time.Time) {
	w.note(p, "a restart is sent with the anchor %s", clockTime(anchor))
	check(w.T, w.store.SetOverride(w.Context(), p.anchored(), gormstore.Patch{Anchor: &anchor, RestartPeriod: true}))
	if !anchor.After(p.restartAnchor) {
		w.seen["retry"]++
		p.moves = append(p.moves, time.Now()) // the rest of the patch applies
		return
	}
	if p.restartAnchor = anchor; !p.isDaily() {
		w.seen["restart"]++
		p.restartedAt, p.restarts = time.Now(), append(p.restarts, time.Now())
	}
}

func (w *walk) resetUsage(p *payer) {
	synctest.Wait() // so that no save comes between the reading and the reset
	row := w.runningRow(p)
	w.note(p, "usage is reset from %d", row.Used)
	check(w.T, w.store.ResetUsage(w.Context(), tiers.Customer{Subject: p.who.Subject}))
	w.seen["reset"]++
	p.resetAt, p.resets = time.Now(), append(p.resets, time.Now())
	p.cleared += row.Used - row.FromCredits - row.Overage
	for _, t := range slices.Concat(p.tasks, p.done) {
		// A reset spares the periods that are over. A raise can be in a later period than its job.
		isPast := !t.mayMove && t.raised == 0 && (t.began.Before(p.restartedAt) || !t.end.After(time.Now()))
		if !isPast && (t.finished.IsZero() || w.mayNotKnow(t.finished)) { // it may not be saved
			t.mayBeLost = true
		}
	}
}
