package gormstore_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// restart restarts a customer's periods, and returns the time of their latest restart.
func (s *instance) restart(customer tiers.Customer, anchor time.Time) (at int64) {
	s.t.Helper()
	must(s.t, s.SetOverride(s.t.Context(), customer, gormstore.Patch{Tier: new("gold"), Anchor: &anchor, RestartPeriod: true}))
	must(s.t, s.pool.QueryRow("SELECT MAX(restarted_us) FROM ratelimit_restarts").Scan(&at))
	return at
}

// around sums the customer's periods up by where they lie from a restart, oldest first.
func (s *instance) around(customer tiers.Customer, restart int64) (periods []string) {
	s.t.Helper()
	for _, u := range slices.Backward(s.usage(gormstore.UsageQuery{Customer: customer})) {
		where := "across"
		if u.End.UnixMicro() == restart {
			where = "closed"
		} else if u.Start.UnixMicro() == restart {
			where = "new"
		}
		periods = append(periods, fmt.Sprint(where, " ", u.Used))
	}
	return periods
}

// memberEntry is an entry of a subject in the account acme, whose End is always the same.
func memberEntry(customer tiers.Customer, now time.Time, at, restartedAt, units int64) feed.Entry {
	e := entry(customer, now, units)
	e.At, e.RestartedAt = at, restartedAt
	if customer.Subject != "" {
		e.AnchoredBy = "acme"
	}
	return e
}

func TestARestartClosesPeriodsAndSortsLateEntries(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		now, w, watcher := time.Now(), s.writer(), s.watch()
		second, carol, dave, erin := time.Second.Microseconds(), subject("carol"), subject("dave"), subject("erin")
		charge := func(c tiers.Customer, at, restartedAt, units int64) feed.Entry {
			return memberEntry(c, now, at, restartedAt, units)
		}
		daily, overdrawn := entry(acme, now, 4), charge(alice, now.UnixMicro(), 0, 110)
		daily.Period, daily.End, overdrawn.MaxOverage = "day", daily.End+1, 50
		w.record(now, entry(acme, now, 90), daily, overdrawn, entry(bob, now, 7), entry(erin, now, 1))
		poll(t, watcher)

		at := s.restart(acme, now)
		update := poll(t, watcher)
		equal(t, "restarts", update.Restarts, []feed.Restart{{Customer: acme, At: at, Anchor: now.UnixMicro()}})
		equal(t, "the anchor comes with it", update.Overrides[0].Override.Anchor.UnixMicro(), now.UnixMicro())
		equal(t, "the member's overage has left their balance", balancesIn(update), []string{"alice [] []"})
		equal(t, "the account", s.around(acme, at), []string{"closed 90", "across 4"})
		equal(t, "a member", s.around(alice, at), []string{"closed 110"})

		equal(t, "looks", used(w.record(now, charge(acme, at+1, at, 0), charge(bob, at+1, at, 0), charge(acme, at+second, 0, 0))), []int64{0, 0, 90})
		equal(t, "a member who was missed", s.around(bob, at), []string{"across 7"})
		w.record(now, charge(carol, at+second, 0, 2), charge(acme, at+second, 0, 1))
		equal(t, "a late entry with no row", s.around(carol, at), []string{"closed 2"})

		// The account's instance has a clock that is behind.
		totals := w.record(now, charge(acme, at-second, at, 3), charge(bob, at+1, at, 5), charge(bob, at+second, 0, 1), charge(carol, at+1, at, 6),
			charge(dave, at+90*second, 0, 1), charge(dave, at-1, 0, 8), charge(dave, at+1, at, 9),
			charge(erin, at+1, at, 2), charge(erin, at+3*day.Microseconds()/4, at, 2))
		equal(t, "totals", used(totals), []int64{3, 5, 8, 6, 10, 8, 10, 4, 4})
		alone := entry(bob, now, 20)
		alone.At = at + 61*second
		w.record(now, charge(acme, at+59*second, 0, 1), alone)
		equal(t, "the account", s.around(acme, at), []string{"closed 92", "new 3", "across 4"})
		equal(t, "the missed member", s.around(bob, at), []string{"closed 8", "new 25"})
		equal(t, "the late one", s.around(carol, at), []string{"closed 2", "new 6"})
		equal(t, "both sides in one batch", s.around(dave, at), []string{"closed 8", "new 10"})
		for _, total := range s.running(time.UnixMicro(at + 1)) {
			if total.Quota == entry(acme, now, 0).Quota {
				equal(t, "RestartedAt", total.RestartedAt, at)
			}
		}
	})
}

func TestAnEntryThatMissedARestartStartsThePeriodOfItsAnchor(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		now, w, carol := time.Now(), s.writer(), subject("carol")
		w.record(now, entry(acme, now, 90), memberEntry(bob, now, now.UnixMicro(), 0, 3))
		anchor := time.Date(now.Year()-1, now.Month(), 10, 0, 0, 0, 0, time.UTC)
		at := s.restart(acme, anchor)
		late, end := at+2*time.Minute.Microseconds(), anchor
		for end.UnixMicro() <= late {
			end = end.AddDate(0, 1, 0)
		}

		longer, piledUp, piledUpAlone := memberEntry(alice, now, late, 0, 2), memberEntry(bob, now, late, 0, 4), memberEntry(carol, now, late, 0, 5)
		longer.End, piledUp.FirstAt, piledUpAlone.FirstAt = now.Add(40*day).UnixMicro(), at-1, at-1
		for _, e := range []feed.Entry{memberEntry(acme, now, late, 0, 1), longer} {
			equal(t, "the end", w.record(now, e).Periods[0].End, end.UnixMicro())
		}
		equal(t, "what piled up", used(w.record(now, piledUp, piledUpAlone)), []int64{7, 5})
		equal(t, "with a row", s.around(bob, at), []string{"closed 7"})
		equal(t, "without one", s.around(carol, at), []string{"closed 5"})
		equal(t, "once it has heard", used(w.record(now, memberEntry(acme, now, late, at, 10), memberEntry(alice, now, late, at, 10))), []int64{11, 12})
		equal(t, "running rows that a new instance finds under the restart",
			s.count(fmt.Sprint("ratelimit_usage WHERE NOT cut_short AND restarted_us = ", at)), 2)
	})
}

func TestAResetAfterARestartSparesTheClosedPeriod(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		now, w, carol := time.Now(), s.writer(), subject("carol")
		w.record(now, entry(acme, now, 90))
		at := s.restart(acme, now)
		for _, c := range []tiers.Customer{acme, alice, bob, carol} {
			must(t, s.ResetUsage(t.Context(), c))
		}
		afterResets := time.Now().UnixMicro() + 1
		charged := func(c tiers.Customer, first, units int64) feed.Entry {
			e := memberEntry(c, now, afterResets, 0, units)
			e.FirstAt = first
			return e
		}
		w.record(now, charged(acme, at-1, 5), charged(acme, afterResets, 20), charged(alice, at-1, 7),
			charged(bob, afterResets, 3), memberEntry(carol, now, at+1, at, 4))
		equal(t, "with a row", s.around(acme, at), []string{"closed 95"})
		equal(t, "without one", s.around(alice, at), []string{"closed 7"})
		equal(t, "charged after the reset", len(s.around(bob, at)), 0)
		equal(t, "charged in the new period", len(s.around(carol, at)), 0)
	})
}

// The entry names the account that the member followed when it was charged.
func TestAResetHoldsInAMembersRowThatARestartLeftRunning(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		now, w := time.Now(), s.writer()
		charge := memberEntry(alice, now, now.UnixMicro(), 0, 30)
		w.record(now, charge)
		must(t, s.SetOverride(t.Context(), alice, gormstore.Patch{Anchor: &now}))
		at := s.restart(acme, now)
		must(t, s.ResetUsage(t.Context(), alice))
		w.record(now, charge)
		equal(t, "the member", s.around(alice, at), []string{"across 0"})
	})
}

func TestARestartHappensOnceForEachAnchor(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		now, ctx := time.Now(), t.Context()
		s.writer().record(now, entry(alice, now, 9))
		at := s.restart(alice, now)
		logged := s.history(gormstore.HistoryQuery{Customer: alice})
		if len(logged) != 2 || logged[1].Before != "monthly: 9 used" || !strings.Contains(logged[1].After, "periods restarted") {
			t.Errorf("the history is %+v", logged)
		}
		equal(t, "a retry", s.restart(alice, now), at)
		equal(t, "changes after a retry", len(s.history(gormstore.HistoryQuery{Customer: alice})), 2)
		_, err := s.RollbackWrite(ctx, logged[0].ID)
		must(t, err)
		equal(t, "after a rollback", s.restart(alice, now), at)
		must(t, s.DeleteOverride(ctx, alice))
		equal(t, "an earlier anchor, after removal", s.restart(alice, now.Add(-time.Hour)), at)

		ahead := now.Add(4 * time.Minute)
		must(t, s.SetOverride(ctx, alice, gormstore.Patch{Sequence: new(int64(2))}))
		must(t, s.SetOverride(ctx, alice, gormstore.Patch{Anchor: &ahead, RestartPeriod: true, Sequence: new(int64(1))}))
		wantProblems(t, s.SetOverride(ctx, alice, gormstore.Patch{RestartPeriod: true}), "restart_period")
		wantProblems(t, s.SetTemporaryOverride(ctx, alice, now.Add(day), gormstore.Patch{Anchor: &ahead, RestartPeriod: true}), "restart_period")
		wantProblems(t, s.SetOverride(ctx, alice, gormstore.Patch{Anchor: new(now.Add(time.Hour)), RestartPeriod: true}), "anchor")
		wantProblems(t, s.SetOverride(ctx, alice, gormstore.Patch{Tier: new("tin"), Anchor: &ahead, RestartPeriod: true}), "tier")
		equal(t, "after patches that were skipped or refused", poll(t, s.watch()).Restarts, []feed.Restart{{Customer: alice, At: at, Anchor: now.UnixMicro()}})

		later := s.restart(alice, ahead)
		if later <= at {
			t.Errorf("a later anchor restarted at %d, after %d", later, at)
		}
		equal(t, "at first", poll(t, s.watch()).Restarts, []feed.Restart{{Customer: alice, At: later, Anchor: ahead.UnixMicro()}})
	})
}

// The batch has read the row, and waits for the generation's lock while the row is closed.
func TestABatchNoticesARestartAfterItsFirstReading(t *testing.T) {
	eachServer(t, func(t *testing.T, s *instance) {
		now, w := time.Now(), s.writer()
		w.record(now, entry(alice, now, 1))
		at := now.Add(-time.Hour).UnixMicro()
		held := s.hold("UPDATE ratelimit_sequences SET latest = latest + 1 WHERE name = 'generation'",
			fmt.Sprint("UPDATE ratelimit_usage SET cut_short = TRUE, end_us = ", at))
		done := make(chan struct{})
		go func() { defer close(done); w.record(now, entry(alice, now, 5)) }()
		s.waitForStatement("ratelimit_sequences%SHARE")
		must(t, held.Commit())
		<-done
		equal(t, "periods", s.around(alice, at), []string{"closed 1", "new 5"})
	})
}

func TestARestartWaitsForItsAnchor(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		must(t, s.Apply(t.Context(), crowded(1100, "gold")))
		w := s.watch()
		gormstore.TakeSmallestSteps(w)
		poll(t, w)
		s.restart(alice, time.Now())
		s.sql("DELETE FROM ratelimit_history")
		anchored, restarted := false, false
		waitUntil(t, "the restart comes", func() bool {
			update := poll(t, w)
			anchored = anchored || tiersIn(update)["alice"] == "gold"
			restarted = len(update.Restarts) > 0
			return restarted
		})
		equal(t, "the anchor had come", anchored, true)
	})
}

func TestAHeldRowIsClosedAfterItsRestart(t *testing.T) {
	eachServer(t, func(t *testing.T, s *instance) {
		must(t, s.Seed(t.Context(), sample(t, "reference")))
		now, w := time.Now(), s.writer()
		w.record(now, memberEntry(alice, now, now.UnixMicro(), 0, 7))
		held := s.hold("UPDATE ratelimit_usage SET used = 8 WHERE id = 1")
		at := s.restart(acme, now)
		w.record(now, memberEntry(alice, now, at, at, 2), memberEntry(bob, now, at, at, 3))
		equal(t, "deferred", w.deferred(), []string{"alice"})
		must(t, held.Commit())
		w.record(now, memberEntry(alice, now, at, at, 2))
		equal(t, "periods", s.around(alice, at), []string{"closed 8", "new 2"})
	})
}

func TestARestartThatWaitsForItsOverrideHoldsUpNoBatch(t *testing.T) {
	eachServer(t, func(t *testing.T, s *instance) {
		must(t, s.Seed(t.Context(), sample(t, "reference")))
		s.setTier(alice, "free")
		now, done := time.Now(), make(chan error)
		held := s.hold("UPDATE ratelimit_overrides SET note = 'mine' WHERE subject = 'alice'")
		go func() { done <- s.SetOverride(t.Context(), alice, gormstore.Patch{Anchor: &now, RestartPeriod: true}) }()
		s.waitForStatement("ratelimit_overrides%FOR UPDATE")
		equal(t, "meanwhile", used(open(t, s.db).writer().record(now, entry(alice, now, 4))), []int64{4})
		must(t, held.Commit())
		must(t, <-done)
		equal(t, "closed rows", s.count("ratelimit_usage WHERE cut_short AND used = 4"), 1)
	})
}

func TestAnAccountsRestartSparesAMemberWhoHasSinceGotAnAnchor(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		now, w, carol, dave := time.Now(), s.writer(), subject("carol"), subject("dave")
		for _, member := range []tiers.Customer{alice, bob, carol, dave} {
			w.record(now, memberEntry(member, now, now.UnixMicro(), 0, 5))
		}
		own := gormstore.Patch{Anchor: &longAgo}
		must(t, s.SetOverride(t.Context(), alice, own))
		must(t, s.SetTemporaryOverride(t.Context(), bob, farOff, own))
		must(t, s.SetTemporaryOverride(t.Context(), carol, now.Add(-time.Hour), own))
		s.setTier(dave, "gold")

		at := s.restart(acme, now)
		equal(t, "with a lasting anchor", s.around(alice, at), []string{"across 5"})
		equal(t, "with a temporary one", s.around(bob, at), []string{"across 5"})
		equal(t, "with one that has expired", s.around(carol, at), []string{"closed 5"})
		equal(t, "with an override that has none", s.around(dave, at), []string{"closed 5"})
	})
}
