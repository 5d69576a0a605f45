package gormstore_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// The dumps of schema 2 are what sellPlans left in an empty database, from salesStart on.
var (
	salesStart = time.Date(2097, 1, 10, 12, 0, 0, 0, time.UTC)
	salesEnd   = salesStart.Add(10 * time.Second)

	initech, globex, hooli = tiers.Customer{Account: "initech"}, tiers.Customer{Account: "globex"}, tiers.Customer{Account: "hooli"}
	cancelled, late        = tiers.Customer{Account: "cancelled"}, tiers.Customer{Account: "late"}
	prepaid                = subject("pre\x00paid\xff")
	salesCustomers         = []tiers.Customer{initech, globex, hooli, cancelled, late, prepaid, subject("ian"), subject("gus"), subject("rita"), subject("sam"), subject("erased")}
)

// at runs test with a simulated clock that starts at the given time.
func at(t *testing.T, start time.Time, test func(t *testing.T)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(start))
		test(t)
	})
}

// sellPlans uses all that schema 2 added, as an application would.
func sellPlans(t *testing.T, db *sqlrig.DB) {
	s, ctx := open(t, db), gormstore.WithActor(t.Context(), "billing")
	must(t, s.Apply(t.Context(), parseFile(t, "testdata/schema2/catalog.yaml")))
	gold, anchor := new("gold"), time.Date(2097, 1, 5, 9, 0, 0, 0, time.UTC)

	// An allowance of 2 × 100 + 10 + 5, then 20 credits, then an overage of 30.
	must(t, s.SetOverride(ctx, initech, gormstore.Patch{
		Tier: gold, Anchor: &anchor, Seats: new(int64(2)), Sequence: new(int64(7)),
		Next:   &tiers.Scheduled{At: anchor.AddDate(0, 1, 0), Seats: 1},
		Extras: []tiers.Extra{{Name: "monthly", Add: 10, MaxOverage: new(int64(30))}},
	}))
	must(t, s.SetTemporaryOverride(ctx, initech, salesStart.Add(7*day), gormstore.Patch{Extras: []tiers.Extra{{Name: "monthly", Add: 5}}, Sequence: new(int64(3))}))
	must(t, s.AddCredits(ctx, initech, gormstore.Credit{ID: "spent", Limit: "monthly", Amount: 20}))
	must(t, s.AddCredits(ctx, prepaid, gormstore.Credit{ID: "expired", Limit: "monthly", Amount: 9, Expires: salesStart.Add(time.Second)}))
	must(t, s.AddCredits(ctx, prepaid, gormstore.Credit{ID: "voided", Limit: "monthly", Amount: 15, Expires: salesStart.Add(day)}))
	must(t, s.AddCredits(ctx, prepaid, gormstore.Credit{ID: "live é", Limit: "monthly", Amount: 999_999_999_000, Expires: salesStart.Add(90*day + time.Microsecond), Note: "it's \\ 🎉"}))
	must(t, s.VoidCredits(ctx, prepaid, "barred"))
	must(t, s.SetOverride(ctx, globex, gormstore.Patch{Tier: gold}))
	must(t, s.SetOverride(ctx, late, gormstore.Patch{Tier: new("suspended")}))
	must(t, s.SetOverride(ctx, cancelled, gormstore.Patch{Tier: gold, Sequence: new(int64(1 << 53))}))
	must(t, s.DeleteOverride(ctx, cancelled))

	l, err := ratelimit.New(ctx, ratelimit.Config{Tiers: s.Store})
	must(t, err)
	work := func(who ratelimit.Request, estimate, cost int64, allowed bool) {
		t.Helper()
		job, err := l.Begin(ctx, who, estimate)
		must(t, err)
		equal(t, fmt.Sprintf("whether %+v is allowed", who), job.Decision.Allowed, allowed)
		job.Settle(cost)
		job.Done(200)
	}
	aSecondLater := func() {
		must(t, l.Sync(ctx))
		time.Sleep(time.Second)
		must(t, l.Sync(ctx))
	}
	ian, gus := ratelimit.Request{Subject: "ian", Account: "initech", Tier: "free"}, ratelimit.Request{Subject: "gus", Account: "globex"}
	aSecondLater()
	aSecondLater()
	work(ian, 200, 300, true)
	work(ian, 1, 1, false)
	work(gus, 40, 40, true)
	work(ratelimit.Request{Subject: prepaid.Subject}, 104, 104, true)
	work(ratelimit.Request{Subject: "rita"}, 30, 30, true)
	work(ratelimit.Request{Subject: "erased"}, 2, 2, true)
	aSecondLater()
	must(t, s.VoidCredits(ctx, prepaid, "voided"))
	must(t, s.SetOverride(ctx, globex, gormstore.Patch{Anchor: new(time.Now().Add(time.Minute)), RestartPeriod: true}))
	must(t, s.SetOverride(ctx, subject("sam"), gormstore.Patch{Anchor: &anchor, RestartPeriod: true, Sequence: new(int64(0))}))
	must(t, s.ResetUsage(ctx, subject("rita")))
	must(t, s.EraseActivity(ctx, subject("erased")))
	aSecondLater()
	work(ratelimit.Request{Subject: prepaid.Subject}, 6, 6, true)
	gus.Policy, gus.Meters = "model", ratelimit.Meters{"output_tokens": 700}
	work(gus, 3, 3, true)
	work(gus, 3, 3, false)
	work(ratelimit.Request{Subject: "lena", Account: "late"}, 1, 1, false)
	for _, allowed := range []bool{true, false} {
		work(ratelimit.Request{Address: "203.0.113.9"}, 1, 1, allowed)
		work(ratelimit.Request{Subject: "rita", Address: "192.0.2.1", Policy: "search"}, 1, 1, allowed)
	}
	must(t, l.Close())
}

// A report lists what a database holds of sellPlans, one fact to a line.
type report struct {
	*instance
	ctx   context.Context
	lines []string
}

// add appends a line. Strings are quoted, and times are written in UTC.
func (r *report) add(what string, facts ...any) {
	for _, fact := range facts {
		switch fact := fact.(type) {
		case time.Time:
			what += " " + fact.UTC().Format(time.RFC3339Nano)
		case tiers.Customer:
			what += fmt.Sprintf(" %q/%q", fact.Subject, fact.Account)
		case feed.Caller:
			what += fmt.Sprintf(" %q/%q/%q/%q", fact.Subject, fact.Account, fact.Address, fact.ClaimedTier)
		case string:
			what += fmt.Sprintf(" %q", fact)
		default:
			what += fmt.Sprint(" ", fact)
		}
	}
	r.lines = append(r.lines, what)
}

func (r *report) customer(c tiers.Customer) {
	items, _, err := r.Overrides(r.ctx, gormstore.OverrideQuery{Customer: c})
	must(r.t, err)
	for _, item := range items {
		o := item.Override
		r.add("override", c, item.Version, o.Tier, o.Anchor, o.Expires, o.Seats, o.Next.At, o.Next.Tier, o.Next.Seats)
		for _, extra := range o.Extras {
			if r.add("extra", c, item.Key.Temporary, extra.Name, extra.Add); extra.MaxOverage != nil {
				r.add("extra overage", c, extra.Name, *extra.MaxOverage)
			}
		}
	}
	for _, temporary := range []bool{false, true} {
		if highest, err := r.Sequence(r.ctx, gormstore.Key{Kind: gormstore.KindOverride, Customer: c, Temporary: temporary}); err == nil {
			r.add("sequence", c, temporary, highest)
		} else {
			wantError(r.t, err, gormstore.ErrNotFound)
		}
	}
	credits, _, err := r.Credits(r.ctx, gormstore.CreditQuery{Customer: c})
	must(r.t, err)
	for _, b := range credits {
		r.add("credit", c, b.ID, b.Limit, b.State, b.Amount, b.Spent, b.Left, b.Added, b.Expires, b.Voided, b.Note)
	}
	for _, u := range r.usage(gormstore.UsageQuery{Customer: c}) {
		r.add("usage", c, u.Limit, u.Period, u.By, u.Tier, u.Start, u.End, u.Amount, u.Shadow, u.Used, u.FromCredits, u.Overage, u.Excess)
	}
	for _, change := range r.history(gormstore.HistoryQuery{Customer: c}) {
		r.add("change", c, change.Time, change.Actor, change.Key.Kind, change.Key.Name, change.Key.Temporary, change.Before != "", change.After != "")
	}
}

func (r *report) activity() {
	log := feed.ActivityOf(r.Store)
	refusal := func(what string, f feed.Refusal) {
		r.add(what, f.Kind, f.Group, f.Caller, f.Limit, f.Count, f.Since, f.Last, f.Until, f.Tier, feed.OwnerName(f.Owner), f.Need, f.Meter, f.Used, f.Amount, f.RetryAfter)
	}
	sightings, err := log.Sightings(r.ctx, feed.SightingQuery{Size: 100})
	must(r.t, err)
	for _, s := range sightings {
		r.add("seen", s.Caller, s.Tier, s.Last)
	}
	found, err := log.Sightings(r.ctx, feed.SightingQuery{Text: "GLOB", Size: 100})
	must(r.t, err)
	r.add("found by a part of the name", len(found))
	minutes, err := log.Refusals(r.ctx, feed.RefusalQuery{Size: 100})
	must(r.t, err)
	for _, f := range minutes {
		refusal("refusal", f)
	}
	for _, kind := range []feed.RefusalKind{feed.Refused, feed.Shadow, feed.Denied} {
		streaks, _, err := log.Streaks(r.ctx, feed.StreakQuery{Now: salesEnd, Kind: kind, Size: 100})
		must(r.t, err)
		for _, f := range streaks {
			refusal("streak", f)
		}
	}
	for _, span := range []time.Duration{time.Minute, time.Hour} {
		traffic, err := log.Traffic(r.ctx, salesStart, span)
		must(r.t, err)
		for _, total := range traffic {
			r.add("traffic", span, total.Start, total.Tier, total.Allowed, total.Refused, total.Denied)
		}
	}
	use, err := log.InUse(r.ctx, salesStart)
	must(r.t, err)
	for _, p := range use.Policies {
		r.add("policy", p.Policy, p.Tier, p.Last)
	}
}

// enforced adds what a limiter that starts on the database would let each customer do.
func (r *report) enforced() {
	update := pollToTheEnd(r.t, r.watch())
	for _, restart := range update.Restarts {
		r.add("restart", restart.Customer, time.UnixMicro(restart.At), time.UnixMicro(restart.Anchor))
	}
	for _, reset := range update.Resets {
		r.add("reset", reset.Customer)
	}
	l, err := ratelimit.New(r.ctx, ratelimit.Config{Tiers: r.Store})
	must(r.t, err)
	for _, who := range []ratelimit.Request{
		{Subject: "ian", Account: "initech"}, {Subject: "gus", Account: "globex"}, {Account: "hooli"}, {Account: "late"}, {Subject: prepaid.Subject}, {Subject: "rita"},
	} {
		usage, err := l.Usage(r.ctx, who)
		must(r.t, err)
		caller := tiers.Customer{Subject: who.Subject, Account: who.Account}
		r.add("plan", caller, usage.Tier, usage.Denied, usage.Seats)
		for _, s := range usage.Limits {
			p := s.Parts
			r.add("enforced", caller, s.Name, s.Amount, s.Used, s.Reset, p.Allowance, p.CreditsLeft, p.MaxOverage, p.FromAllowance, p.FromCredits, p.Overage, p.Excess)
		}
	}
	must(r.t, l.Close())
}

// reportOfSales returns the report's lines in order. The time must be salesEnd.
func reportOfSales(s *instance) []string {
	r, want := &report{instance: s, ctx: s.t.Context()}, parseFile(s.t, "testdata/schema2/catalog.yaml")
	got := s.catalog()
	got.Overrides = slices.DeleteFunc(got.Overrides, func(o tiers.Override) bool { return o.Customer != hooli })
	sameCatalog(s.t, got, want)
	for name := range got.Tiers {
		r.add("tier", name, s.get(tierKey(name)).Version)
	}
	for name := range got.Policies {
		r.add("policy", name, s.get(policyKey(name)).Version)
	}
	for _, c := range salesCustomers {
		r.customer(c)
	}
	r.activity()
	r.enforced()
	slices.Sort(r.lines)
	return r.lines
}

func wantSales(s *instance) {
	s.t.Helper()
	file, err := os.ReadFile("testdata/schema2/report.txt")
	must(s.t, err)
	got, want := reportOfSales(s), strings.FieldsFunc(string(file), func(r rune) bool { return r == '\n' || r == '\r' })
	if slices.Equal(got, want) {
		return
	}
	s.t.Errorf("the report has %d lines, and report.txt %d", len(got), len(want))
	for _, line := range slices.Concat(got, want) {
		if has := slices.Contains(got, line); has != slices.Contains(want, line) {
			s.t.Errorf("%s: %s", map[bool]string{true: "unexpected", false: "missing"}[has], line)
		}
	}
}

func TestSchema2OpensWhole(t *testing.T) {
	t.Parallel()
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		loadDump(t, db, "schema2")
		at(t, salesEnd, func(t *testing.T) {
			s, ctx := open(t, db), t.Context()
			wantSales(s)

			// What guards against repeated and late events is still in force.
			before := s.lastChange().ID
			must(t, s.SetOverride(ctx, cancelled, gormstore.Patch{Tier: new("gold"), Sequence: new(int64(1<<53 - 1))}))
			must(t, s.SetOverride(ctx, globex, gormstore.Patch{Anchor: new(s.get(overrideKey(globex)).Override.Anchor), RestartPeriod: true}))
			must(t, s.AddCredits(ctx, initech, gormstore.Credit{ID: "spent", Limit: "monthly", Amount: 20}))
			must(t, s.AddCredits(ctx, prepaid, gormstore.Credit{ID: "barred", Limit: "monthly", Amount: 1}))
			must(t, feed.ActivityOf(s.Store).Save(ctx, feed.ActivityBatch{
				Writer: feed.NewWriter(), Sequence: 1, Now: salesEnd, Sightings: []feed.Sighting{{Caller: feed.Caller{Subject: "erased"}, Tier: "free", Last: salesStart}},
			}))
			equal(t, "the last change", s.lastChange().ID, before)
			wantSales(s)

			// The stored credit is spent further, and a restart finds the account's member.
			l, err := ratelimit.New(ctx, ratelimit.Config{Tiers: s.Store})
			must(t, err)
			d, err := l.Allow(ctx, ratelimit.Request{Subject: prepaid.Subject}, 1000)
			must(t, err)
			must(t, l.Close())
			equal(t, "allowed on credits", d.Allowed, true)
			equal(t, "credits", s.creditStates(gormstore.CreditQuery{Live: true}), []string{"live é live 999999997994"})
			restart := s.restart(initech, salesEnd)
			equal(t, "the member's period", s.around(subject("ian"), restart), []string{"closed 300"})

			// A change rolls back only if its stored form still reads the same.
			for _, c := range []tiers.Customer{initech, cancelled, hooli} {
				for _, change := range s.history(gormstore.HistoryQuery{Kind: gormstore.KindOverride, Customer: c}) {
					_, err := s.Rollback(ctx, change.ID)
					must(t, err)
				}
			}
			equal(t, "overrides left", s.count("ratelimit_overrides"), 3)
		})
	})
}

func TestAnUpgradedDatabaseSellsPlansAsANewOne(t *testing.T) {
	t.Parallel()
	sqlrig.Each(t, func(t *testing.T, db *sqlrig.DB) {
		loadDump(t, db, "schema1")
		at(t, salesStart, func(t *testing.T) { sellPlans(t, db) })
		at(t, salesEnd, func(t *testing.T) { wantSales(open(t, db)) })
	})
}
