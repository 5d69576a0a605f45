package gormstore_test

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

var (
	longAgo = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	farOff  = time.Date(2097, 3, 1, 0, 0, 0, 0, time.UTC)
)

// patched applies a patch to bob's lasting override, and returns what is stored then.
func (s *instance) patched(p gormstore.Patch) tiers.Override {
	s.t.Helper()
	must(s.t, s.SetOverride(s.t.Context(), bob, p))
	o := s.get(overrideKey(bob)).Override
	o.Customer = tiers.Customer{}
	return o
}

func TestSubscriptionsAreStoredDiffedAndRolledBack(t *testing.T) {
	eachSeeded(t, "subscriptions", func(t *testing.T, s *instance) {
		before, after := s.catalog(), sample(t, "subscriptions")
		sameCatalog(t, before, after)
		changes, err := s.Diff(t.Context(), after)
		must(t, err)
		equal(t, "differences from the same file", len(changes), 0)

		after.Tiers["pro"].Limits[0].PerSeat, after.Tiers["starter"].Limits[0].MaxOverage = false, 0
		after.Overrides[2].Extras, after.Overrides[3].Next.Tier, after.Overrides[4].Seats = nil, "pro", 4
		lost := map[gormstore.Key]string{
			tierKey("pro"): "window: 1m, per_seat: true", tierKey("starter"): "max_overage: 2500",
			overrideKey(after.Overrides[2].Customer): "extras:\n  - {name: monthly, max_overage: 0}",
			overrideKey(after.Overrides[3].Customer): "next: {at: 2097-06-30T12:00:00Z, tier: free}",
			overrideKey(after.Overrides[4].Customer): "seats: 3",
		}
		changes, err = s.Diff(t.Context(), after)
		must(t, err)
		must(t, s.Apply(t.Context(), after))
		sameCatalog(t, s.catalog(), after)
		equal(t, "differences", len(changes), len(lost))
		for _, c := range append(changes, s.history(gormstore.HistoryQuery{Page: gormstore.Page{Size: len(lost)}})...) {
			if !strings.Contains(c.Before, lost[c.Key]) || strings.Contains(c.After, lost[c.Key]) {
				t.Errorf("%s does not lose %q, from\n%s\nto\n%s", c.Key, lost[c.Key], c.Before, c.After)
			}
		}
		_, err = s.RollbackWrite(t.Context(), s.lastChange().ID)
		must(t, err)
		sameCatalog(t, s.catalog(), before)

		wantError(t, s.delete(tierKey("starter")), gormstore.ErrInUse, `override for account "acme"`)
		wantError(t, s.delete(policyKey("search")), gormstore.ErrInUse, `override for account "acme"`)
	})
}

func TestSubscriptionsEditedInPlainSQL(t *testing.T) {
	eachSeeded(t, "subscriptions", func(t *testing.T, s *instance) {
		w := s.watch()
		poll(t, w)
		s.sql("UPDATE ratelimit_limits SET per_seat = TRUE WHERE tier = 'free'")
		equal(t, "per_seat", poll(t, w).Catalog.Tiers["free"].Limits[0].PerSeat, true)
		s.sql("UPDATE ratelimit_limits SET max_overage = 7 WHERE tier = 'free'")
		equal(t, "max_overage", poll(t, w).Catalog.Tiers["free"].Limits[0].MaxOverage, 7)

		want := s.get(overrideKey(tiers.Customer{Account: "leaving"})).Override
		for assignment, edit := range map[string]func(){
			"seats = 9":                     func() { want.Seats = 9 },
			"next_at_us = 1577836800000000": func() { want.Next.At = longAgo },
			"next_tier = 'Pro'":             func() { want.Next.Tier = "pro" },
			"next_seats = 2":                func() { want.Next.Seats = 2 },
			`extras = '[{"name": "Monthly", "add": "10_000", "max_overage": null}]'`: func() { want.Extras = []tiers.Extra{{Name: "monthly", Add: 10000}} },
		} {
			s.sql("UPDATE ratelimit_overrides SET " + assignment + " WHERE account = 'leaving'")
			edit()
			if update := reread(t, w); len(update.Overrides) != 1 {
				t.Errorf("%s gave %+v", assignment, update)
			} else {
				equal(t, assignment, *update.Overrides[0].Override, want)
			}
		}

		s.sql("UPDATE ratelimit_overrides SET seats = -1, next_at_us = 1900000000, next_tier = 'tin' WHERE account = 'leaving'",
			"UPDATE ratelimit_overrides SET extras = 'monthly=5' WHERE account = 'small'",
			`UPDATE ratelimit_overrides SET extras = '[{"name": "monthly", "add": -5}]' WHERE account = 'capped'`)
		_, err := s.Catalog(t.Context())
		wantError(t, err, nil, "5 problems", "column seats: -1 is out of range", "column next_at_us: 1900000000 is in 1970",
			`column next_tier: there is no tier "tin"`, `column extras: "monthly=5" is not a JSON list`, "column extras (add of extra 1): -5 is out of range")

		capped := tiers.Customer{Account: "capped"}
		wantProblems(t, s.SetOverride(t.Context(), capped, gormstore.Patch{Note: new("hello")}), "add")
		must(t, s.SetOverride(t.Context(), capped, gormstore.Patch{Extras: []tiers.Extra{{Name: "monthly", Add: 5}}}))
	})
}

func TestPatchingSeatsAndExtras(t *testing.T) {
	eachSeeded(t, "subscriptions", func(t *testing.T, s *instance) {
		burst, capped := tiers.Extra{Name: "search.burst", Add: 5}, tiers.Extra{Name: "monthly", MaxOverage: new(int64(0))}
		equal(t, "seats alone", s.patched(gormstore.Patch{Seats: new(int64(4))}), tiers.Override{Seats: 4})
		s.patched(gormstore.Patch{Extras: []tiers.Extra{{Name: " Monthly", Add: 100}, burst}})
		equal(t, "extras alone", s.patched(gormstore.Patch{Seats: new(int64(0)), Extras: []tiers.Extra{capped}}), tiers.Override{Extras: []tiers.Extra{capped, burst}})
		next := tiers.Scheduled{At: farOff, Seats: 2}
		equal(t, "next alone", s.patched(gormstore.Patch{Next: &next, RemoveExtras: []string{"MONTHLY", "search.burst", "absent"}}), tiers.Override{Next: next})
		must(t, s.SetOverride(t.Context(), bob, gormstore.Patch{Next: &tiers.Scheduled{}}))
		equal(t, "overrides left", s.count("ratelimit_overrides WHERE subject = 'bob'"), 0)

		last := s.lastChange().ID
		extra := func(e tiers.Extra) gormstore.Patch { return gormstore.Patch{Extras: []tiers.Extra{e}} }
		for want, p := range map[string]gormstore.Patch{
			"seats: -1 is out of range":      {Seats: new(int64(-1))},
			"next.at: it is missing":         {Next: &tiers.Scheduled{Tier: "free"}},
			`there is no tier "tin"`:         {Next: &tiers.Scheduled{At: farOff, Tier: "tin"}},
			"add: -5 is out of range":        extra(tiers.Extra{Name: "monthly", Add: -5}),
			"max_overage: -5 is out of":      extra(tiers.Extra{Name: "monthly", MaxOverage: new(int64(-5))}),
			"the extra changes nothing":      extra(tiers.Extra{Name: "monthly"}),
			`has a limit named "exports"`:    extra(tiers.Extra{Name: "exports", Add: 1}), // it is another customer's
			`named "requests" is a quota by`: extra(tiers.Extra{Name: "requests", MaxOverage: new(int64(5))}),
		} {
			p.Tier, p.Sequence = new("pro"), new(int64(9))
			wantError(t, s.SetOverride(t.Context(), bob, p), nil, want)
		}
		wantProblems(t, s.SetTemporaryOverride(t.Context(), bob, farOff, gormstore.Patch{Next: &next, Extras: []tiers.Extra{capped}}), "next", "max_overage")
		equal(t, "the last change", s.lastChange().ID, last)
		equal(t, "sequences", s.count("ratelimit_override_sequences"), 0)
	})
}

func TestAnExtraNeedsItsLimitOnlyWhenItIsWritten(t *testing.T) {
	eachSeeded(t, "subscriptions", func(t *testing.T, s *instance) {
		grant := gormstore.Patch{Extras: []tiers.Extra{{Name: "own", Add: 1}}}
		s.patched(gormstore.Patch{Limits: []limiter.Limit{perMinute("own", 5)}})
		must(t, s.SetTemporaryOverride(t.Context(), bob, farOff, grant))
		must(t, s.DeleteOverride(t.Context(), bob))
		grant.Note = new("the limit has gone")
		must(t, s.SetTemporaryOverride(t.Context(), bob, farOff, grant))
		must(t, s.Apply(t.Context(), s.catalog()))

		file := sample(t, "subscriptions")
		file.Overrides[1].Extras[0].Name = "own"
		_, err := s.Diff(t.Context(), file)
		wantError(t, err, nil, `extra "own"`, "or use monthly, requests or search.burst")
		wantProblems(t, s.Apply(t.Context(), file), "name")
		file.Overrides[0].Limits = []limiter.Limit{perMinute("own", 5)}
		must(t, s.Apply(t.Context(), file))
	})
}

func TestAnExtraMayNameALimitOfAnAccountOrOfAMember(t *testing.T) {
	eachSeeded(t, "subscriptions", func(t *testing.T, s *instance) {
		globex := tiers.Customer{Account: "globex"}
		grant := func(to tiers.Customer, name string) error {
			return s.SetTemporaryOverride(t.Context(), to, farOff, gormstore.Patch{Extras: []tiers.Extra{{Name: name, Add: 1}}})
		}
		must(t, s.SetOverride(t.Context(), globex, gormstore.Patch{Limits: []limiter.Limit{perMinute("of-account", 5)}}))
		s.patched(gormstore.Patch{Limits: []limiter.Limit{perMinute("of-member", 5)}})
		must(t, grant(alice, "of-account"))
		must(t, grant(globex, "of-member"))
		wantProblems(t, grant(alice, "of-member"), "name")
		wantProblems(t, grant(acme, "of-account"), "name")

		file := sample(t, "subscriptions")
		file.Overrides = []tiers.Override{
			{Customer: subject("carol"), Extras: []tiers.Extra{{Name: "of-account", Add: 1}, {Name: "in-file", Add: 1}}},
			{Customer: tiers.Customer{Account: "initech"}, Limits: []limiter.Limit{perMinute("in-file", 5)}},
		}
		_, err := s.Diff(t.Context(), file)
		must(t, err)
		must(t, s.Apply(t.Context(), file))
	})
}

func TestAnExtraThatOutlivedItsLimitCanBeRestored(t *testing.T) {
	eachSeeded(t, "subscriptions", func(t *testing.T, s *instance) {
		s.patched(gormstore.Patch{Limits: []limiter.Limit{perMinute("own", 5)}, Extras: []tiers.Extra{{Name: "own", Add: 1}}})
		s.patched(gormstore.Patch{RemoveLimits: []string{"own"}})
		export := s.catalog()

		must(t, s.DeleteOverride(t.Context(), bob))
		_, err := s.Rollback(t.Context(), s.lastChange().ID)
		must(t, err)
		sameCatalog(t, s.catalog(), export)

		empty := open(t, sqlrig.New(t, s.db.Dialect))
		_, err = empty.Diff(t.Context(), export)
		must(t, err)
		must(t, empty.Apply(t.Context(), export))
		sameCatalog(t, empty.catalog(), export)
	})
}

func TestWritesAroundAScheduledChange(t *testing.T) {
	eachSeeded(t, "subscriptions", func(t *testing.T, s *instance) {
		coming, passed := tiers.Scheduled{At: farOff, Tier: "free", Seats: 5}, tiers.Scheduled{At: longAgo, Tier: "free", Seats: 5}
		start := func(next tiers.Scheduled) {
			s.patched(gormstore.Patch{Tier: new("pro"), Seats: new(int64(12)), Note: new(""), Next: &next})
		}
		for _, tt := range []struct {
			name  string
			next  tiers.Scheduled
			patch gormstore.Patch
			want  tiers.Override
		}{
			{"the same tier keeps it", coming, gormstore.Patch{Tier: new("PRO")}, tiers.Override{Tier: "pro", Seats: 12, Next: coming}},
			{"seats keep it", coming, gormstore.Patch{Seats: new(int64(20))}, tiers.Override{Tier: "pro", Seats: 20, Next: coming}},
			{"another tier clears it", coming, gormstore.Patch{Tier: new("starter")}, tiers.Override{Tier: "starter", Seats: 12}},
			{"unless it is named", coming, gormstore.Patch{Tier: new("starter"), Next: &coming}, tiers.Override{Tier: "starter", Seats: 12, Next: coming}},
			{"a note folds it in", passed, gormstore.Patch{Note: new("n")}, tiers.Override{Tier: "free", Seats: 5, Note: "n"}},
			{"it cannot be called off late", passed, gormstore.Patch{Next: &tiers.Scheduled{}}, tiers.Override{Tier: "free", Seats: 5}},
			{"a later tier wins", passed, gormstore.Patch{Tier: new("pro")}, tiers.Override{Tier: "pro", Seats: 5}},
			{"the next one starts from it", passed, gormstore.Patch{Next: &coming}, tiers.Override{Tier: "free", Seats: 5, Next: coming}},
		} {
			start(tt.next)
			equal(t, tt.name, s.patched(tt.patch), tt.want)
		}

		start(passed)
		item := s.get(overrideKey(bob))
		must(t, s.put(item))
		equal(t, "after putting it back as it was", s.get(item.Key), item)
		item.Override.Tier = "starter"
		must(t, s.put(item))
		equal(t, "after putting another tier", s.get(item.Key).Override, tiers.Override{Customer: bob, Tier: "starter", Seats: 5})
	})
}

func TestAnEventRepeatedAfterItsScheduledChangeChangesNothing(t *testing.T) {
	db := sqlrig.New(t, sqlrig.SQLite)
	synctest.Test(t, func(t *testing.T) {
		s := open(t, db)
		must(t, s.Seed(t.Context(), sample(t, "subscriptions")))
		event := gormstore.Patch{
			Tier: new("pro"), Seats: new(int64(12)), Next: &tiers.Scheduled{At: time.Now().Add(time.Hour), Tier: "free"}, Sequence: new(int64(1)),
		}
		first, last := s.patched(event), s.lastChange().ID
		time.Sleep(time.Hour)
		equal(t, "the override", s.patched(event), first)
		equal(t, "the last change", s.lastChange().ID, last)

		folded := s.patched(gormstore.Patch{Note: new("")})
		equal(t, "after another write", folded, tiers.Override{Tier: "free", Seats: 12})
		equal(t, "what is in force after a third delivery", s.patched(event).AsOf(time.Now()), folded)
	})
}

func TestSequenceOrdersPatches(t *testing.T) {
	eachSeeded(t, "subscriptions", func(t *testing.T, s *instance) {
		key := overrideKey(bob)
		event := func(sequence, seats int64) gormstore.Patch {
			return gormstore.Patch{Seats: &seats, Sequence: &sequence}
		}
		highest := func(want int64) {
			t.Helper()
			got, err := s.Sequence(t.Context(), key)
			must(t, err)
			equal(t, "the highest sequence", got, want)
		}
		equal(t, "the first", s.patched(event(-3, 1)).Seats, 1)
		equal(t, "a higher one", s.patched(event(5, 2)).Seats, 2)
		equal(t, "an equal one", s.patched(event(5, 3)).Seats, 3)
		version, last := s.get(key).Version, s.lastChange().ID
		s.patched(event(7, 3))
		highest(7)
		equal(t, "a lower one", s.patched(event(6, 4)).Seats, 3)
		s.patched(gormstore.Patch{Tier: new("tin"), IfVersion: new("stale"), Sequence: new(int64(6))})
		equal(t, "the version", s.get(key).Version, version)
		equal(t, "the last change", s.lastChange().ID, last)
		equal(t, "a patch without one", s.patched(gormstore.Patch{Seats: new(int64(8))}).Seats, 8)

		_, err := s.Rollback(t.Context(), s.lastChange().ID)
		must(t, err)
		file := sample(t, "subscriptions")
		file.Overrides = []tiers.Override{{Customer: bob, Tier: "pro"}}
		must(t, s.Apply(t.Context(), file))
		must(t, s.DeleteOverride(t.Context(), bob))
		must(t, s.SetOverride(t.Context(), bob, event(6, 4)))
		highest(7)
		equal(t, "overrides after a late event", s.count("ratelimit_overrides WHERE subject = 'bob'"), 0)

		must(t, s.SetTemporaryOverride(t.Context(), bob, farOff, event(1, 4)))
		must(t, s.SetOverride(t.Context(), tiers.Customer{Account: "bob"}, event(1, 4)))
		equal(t, "overrides with a sequence of their own", s.count("ratelimit_overrides WHERE seats = 4"), 2)

		must(t, s.ClearSequence(t.Context(), key))
		_, err = s.Sequence(t.Context(), key)
		wantError(t, err, gormstore.ErrNotFound)
		equal(t, "other sequences", s.count("ratelimit_override_sequences"), 2)
		wantError(t, s.ClearSequence(t.Context(), tierKey("pro")), nil, "use KindOverride")

		stores := []*instance{s, open(t, s.db)}
		var wg sync.WaitGroup
		for i, n := range []int64{3, 6, 1, 5, 2, 6, 4, 1} {
			wg.Go(func() {
				if err := stores[i%2].SetOverride(t.Context(), bob, event(n, n)); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		highest(6)
		equal(t, "seats after concurrent events", s.get(key).Override.Seats, 6)
	})
}
