package faults

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/testrig"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// newsTime is how soon the docs say that every instance knows of a change.
const newsTime = 2 * time.Second

var acme = tiers.Customer{Account: "acme"}

// A life plays one account's purchases and requests on two limiters, and on a ledger.
type life struct {
	*world
	ledger
	fleet []*instance
	// sent has every billing event and purchase so far, to be delivered again.
	sent     []func()
	anchor   time.Time
	sequence int64
	jobs     []*admission
	// seen counts the kinds of things that happened, to show that the test reached them.
	seen map[string]int
}

// An admission is a job that runs, with what was in force when it began.
type admission struct {
	*ratelimit.Job
	estimate int64
	standing
}

// TestSubscriptions holds every decision, and the record in the end, to a plain ledger.
func TestSubscriptions(t *testing.T) {
	testrig.Binary(t, "redis-server", "redis-server") // without it, no history is run
	seen := map[string]int{}
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			inWorldOf(t, subscriptionCatalog, seed, func(w *world) {
				l := &life{world: w, ledger: ledger{barred: map[string]bool{}}, seen: seen}
				l.fleet = []*instance{w.start(ratelimit.FailClosed), w.start(ratelimit.FailClosed)}
				l.billingEvent(true)()
				for range 60 {
					l.awaitNews()
					l.work()
					time.Sleep(newsTime)
					l.change()
				}
				l.endJobs()
				l.checkRecord()
			})
		})
	}
	for _, kind := range []string{"refusal", "last unit", "credits", "overage", "excess", "rollover", "late job"} {
		if seen[kind] == 0 && !t.Failed() {
			t.Errorf("no history had a %s: %v", kind, seen)
		}
	}
}

func (l *life) between(low, high int64) int64 { return low + l.random.Int64N(high-low+1) }

func (l *life) soon() time.Time { return time.Now().Add(time.Duration(l.between(3, 40)) * time.Second) }

// awaitNews returns once the last change, by anybody or by the clock, is two seconds old.
func (l *life) awaitNews() {
	for time.Sleep(newsTime); time.Since(l.lastChange()) < newsTime; {
		time.Sleep(newsTime)
	}
}

// work sends requests, all in one instant. Each must pass exactly if the ledger has room for it.
func (l *life) work() {
	for range l.between(1, 8) {
		left := l.left()
		cost := max([]int64{left, left + 1, l.between(1, 15), l.between(1, 15), l.between(1, 60)}[l.random.IntN(5)], 1)
		who := ratelimit.Request{Subject: fmt.Sprint("member-", l.random.IntN(3)), Account: "acme", Tier: "gold"}
		job, err := l.fleet[l.random.IntN(2)].Begin(l.Context(), who, cost)
		check(l.T, err)
		if job.Decision.Allowed != (cost <= left) {
			l.Fatalf("at %v, with %d left, a cost of %d got %+v\nthe ledger has %+v, and %+v", time.Now(), left, cost, job.Decision, l.terms(), l.current())
		}
		if !job.Decision.Allowed {
			l.seen["refusal"]++
			continue
		}
		if got := job.Decision.Limit.Remaining; got != left-cost {
			l.Fatalf("at %v, %d of %d leaves %+v\nthe ledger has %+v", time.Now(), cost, left, job.Decision.Limit, l.current())
		} else if got == 0 {
			l.seen["last unit"]++
		}
		a := &admission{job, cost, l.standing()}
		if a.period.running += cost; l.random.IntN(8) == 0 {
			l.jobs = append(l.jobs, a)
		} else {
			l.end(a)
		}
	}
}

// end refunds a job, or finishes it at its estimate or at another cost.
func (l *life) end(a *admission) {
	cost, status := a.estimate, http.StatusOK
	switch l.random.IntN(6) {
	case 0:
		cost, status = 0, http.StatusBadGateway
	case 1, 2:
		// More than the estimate would go to the period that runs now.
		if cost = l.between(0, cost); a.period == l.current() {
			cost = l.between(0, 2*a.estimate)
		}
		a.Settle(cost)
	}
	a.Done(status)
	a.period.running -= a.estimate
	l.record(cost, a.standing)
}

// endJobs ends the jobs that have run on, each once the one before is saved.
func (l *life) endJobs() {
	for _, a := range l.jobs {
		l.awaitNews()
		l.end(a)
		l.seen["late job"]++
	}
	l.jobs = nil
	time.Sleep(newsTime)
}

// change does one thing that a billing system or an operator would.
func (l *life) change() {
	switch roll := l.random.IntN(20); {
	case roll < 5:
		l.send(l.billingEvent(l.random.IntN(3) == 0), l.billingEvent(false))
	case roll < 9:
		l.send(l.purchase())
	case roll < 10:
		id := fmt.Sprint("order-", l.between(0, int64(len(l.sent))))
		check(l.T, l.store.VoidCredits(l.Context(), acme, id))
		if c := l.credit(id); c != nil {
			c.voided = true
		} else {
			l.barred[id] = true
		}
	case roll < 12:
		l.grant, l.grantEnds = l.between(1, 50), l.soon()
		check(l.T, l.store.SetTemporaryOverride(l.Context(), acme, l.grantEnds, gormstore.Patch{Extras: []tiers.Extra{{Name: "monthly", Add: l.grant}}}))
	case roll < 13:
		l.endJobs()
		l.awaitNews()
		check(l.T, l.store.ResetUsage(l.Context(), acme))
		l.current().fromAllowance, l.current().excess = 0, 0
	case roll < 17:
		l.endJobs()
	default:
		l.send()
	}
}

// send delivers events twice each and in any order, along with an old one.
func (l *life) send(events ...func()) {
	deliveries := slices.Repeat(events, 2)
	if len(l.sent) > 0 {
		deliveries = append(deliveries, l.sent[l.random.IntN(len(l.sent))])
	}
	for _, i := range l.random.Perm(len(deliveries)) {
		deliveries[i]()
	}
	l.sent = append(l.sent, events...)
}

// billingEvent returns the delivery of a new state of the subscription.
func (l *life) billingEvent(newPeriod bool) (deliver func()) {
	if newPeriod { // it rolls over within a minute
		l.anchor = time.Now().Add(time.Minute).AddDate(0, -1, 0)
	}
	names := []string{"free", "prepaid", "pro", "pro", "gold"}
	l.sequence++
	s := subscription{sequence: l.sequence, tier: names[l.random.IntN(5)], seats: l.between(1, 4), maxOverage: -1, anchor: l.anchor, restart: true}
	patch := gormstore.Patch{
		Tier: &s.tier, Seats: &s.seats, Next: new(tiers.Scheduled), RemoveExtras: []string{"monthly"},
		Anchor: &s.anchor, RestartPeriod: true, Sequence: &s.sequence,
	}
	if l.random.IntN(3) == 0 {
		s.nextTier, s.nextAt = names[l.random.IntN(5)], l.soon()
		patch.Next = &tiers.Scheduled{At: s.nextAt, Tier: s.nextTier}
	}
	if l.random.IntN(4) == 0 {
		s.maxOverage = l.between(0, 2) * 25
		patch.Extras = []tiers.Extra{{Name: "monthly", MaxOverage: &s.maxOverage}}
	}
	return func() {
		check(l.T, l.store.SetOverride(l.Context(), acme, patch))
		l.deliver(s)
	}
}

// purchase returns the delivery of a new credit.
func (l *life) purchase() (deliver func()) {
	bought := gormstore.Credit{ID: fmt.Sprint("order-", len(l.sent)), Limit: "monthly", Amount: l.between(1, 80)}
	expires := time.Now().AddDate(100, 0, 0)
	if l.random.IntN(3) > 0 {
		expires = l.soon().Add(time.Duration(len(l.sent)) * time.Millisecond)
		bought.Expires = expires
	}
	return func() {
		check(l.T, l.store.AddCredits(l.Context(), acme, bought))
		if l.credit(bought.ID) == nil && !l.barred[bought.ID] {
			l.credits = append(l.credits, &credit{id: bought.ID, amount: bought.Amount, expires: expires})
		}
	}
}

// checkRecord compares each period's parts, and what was spent of each credit.
func (l *life) checkRecord() {
	rows, _, err := l.store.Usage(l.Context(), gormstore.UsageQuery{Page: gormstore.Page{Size: 1000}})
	check(l.T, err)
	slices.SortFunc(rows, func(a, b gormstore.Usage) int { return a.End.Compare(b.End) })
	var got, want []string
	for _, row := range rows {
		if row.Used > 0 {
			got = append(got, fmt.Sprint(row.End.UTC(), split{row.Used - row.FromCredits - row.Overage - row.Excess, row.FromCredits, row.Overage, row.Excess}))
		}
	}
	for _, p := range l.periods {
		if p.split != (split{}) {
			want = append(want, fmt.Sprint(p.end.UTC(), p.split))
		}
		for kind, happened := range map[string]bool{"credits": p.fromCredits > 0, "overage": p.overage > 0, "excess": p.excess > 0, "rollover": p.end.Month() == time.February} {
			if happened {
				l.seen[kind]++
			}
		}
	}
	if !slices.Equal(got, want) {
		l.Errorf("the record is\n%q\nand the ledger\n%q", got, want)
	}
	for _, c := range l.credits {
		stored, _, err := l.store.Credits(l.Context(), gormstore.CreditQuery{Customer: acme, ID: c.id})
		if err != nil || len(stored) != 1 || stored[0].Spent != c.spent {
			l.Errorf("the ledger has %+v, and the database %+v, %v", c, stored, err)
		}
	}
}
