package faults

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// These tests are of instances that go on serving while they have not heard of a restart.

// restartNow restarts a subject's periods, and returns when that was.
func (w *world) restartNow(subject string) time.Time {
	now := time.Now().UTC()
	check(w.T, w.store.SetOverride(w.Context(), tiers.Customer{Subject: subject}, gormstore.Patch{Anchor: &now, RestartPeriod: true}))
	return now
}

func (in *instance) admits(subject string, cost int64) bool {
	decision, err := in.Allow(in.world.Context(), ratelimit.Request{Subject: subject}, cost)
	check(in.world.T, err)
	return decision.Allowed
}

func TestAClosedPeriodsCounterKeepsItsRunningEstimates(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in := w.start(ratelimit.FailClosed)
		in.spend("a", 10_000)
		in.begin("a", 90_000)
		time.Sleep(newsTime)
		in.toSQL.set(weather{lostPolls: true})
		restart := w.restartNow("a")
		for range 30 {
			if time.Sleep(time.Second); in.admits("a", 1) {
				w.Fatalf("%v after the restart, the closed period has room again", time.Since(restart))
			}
		}
	})
}

// The counter starts again at its own end, so what it then admits was never held to the closed period's limit.
func TestUseAfterAClosedPeriodsOwnEndIsNotBilledToIt(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		time.Sleep(time.Until(time.Date(2000, 1, 31, 23, 59, 40, 0, time.UTC)))
		in := w.start(ratelimit.FailClosed)
		in.spend("a", 100_000)
		time.Sleep(newsTime)
		in.toSQL.set(cut)
		restart := w.restartNow("a")
		time.Sleep(30 * time.Second)
		in.spend("a", 70_000)
		in.toSQL.set(weather{})
		time.Sleep(repairTime)
		w.wantPeriods(fmt.Sprint(restart, 100_000), fmt.Sprint(restart.AddDate(0, 0, 29), 70_000))
	})
}

// A reset clears the closed period's counter too, but not its row.
func TestUseAfterAResetIsNotBilledToAClosedPeriod(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in := w.start(ratelimit.FailClosed)
		w.start(ratelimit.FailClosed) // it takes the reset to the counter
		in.spend("a", 100_000)
		time.Sleep(newsTime)
		in.toSQL.set(cut)
		restart := w.restartNow("a")
		time.Sleep(newsTime)
		w.reset("a")
		time.Sleep(newsTime)
		in.spend("a", 70_000)
		in.toSQL.set(weather{})
		time.Sleep(repairTime)
		w.wantPeriods(fmt.Sprint(restart, 100_000))
	})
}

// The instance admits a request on the closed period's counter while the job runs, so the two share a tally.
func TestAJobStaysInThePeriodThatAdmittedIt(t *testing.T) {
	for _, tc := range []struct {
		name    string
		unheard time.Duration
		reset   bool
		// later is what the new period gets of the later request.
		later int64
	}{
		{"a reset at once", 10 * time.Millisecond, true, 0},
		{"a reset past the grace", 90 * time.Second, true, 0},
		{"no reset, past the grace", 90 * time.Second, false, 7},
	} {
		t.Run(tc.name, func(t *testing.T) {
			inWorld(t, 0, func(w *world) {
				in := w.start(ratelimit.FailClosed)
				in.spend("a", 10_000)
				job := in.begin("a", 30_000)
				time.Sleep(newsTime)
				in.toSQL.set(weather{lostPolls: true})
				restart := w.restartNow("a")
				if time.Sleep(tc.unheard); tc.reset {
					w.reset("a")
				}
				time.Sleep(10 * time.Millisecond)
				in.spend("a", 7)
				job.Settle(40_000)
				in.toSQL.set(weather{})
				time.Sleep(repairTime)
				job.Done(http.StatusOK)
				time.Sleep(repairTime)

				want := []string{fmt.Sprint(restart, 50_000)}
				if tc.later > 0 {
					want = append(want, fmt.Sprint(restart.AddDate(0, 1, 0), tc.later))
				}
				w.wantPeriods(want...)
			})
		})
	}
}

func TestAResetSparesWhatPiledUpBeforeARestart(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in := w.start(ratelimit.FailClosed)
		in.toSQL.set(cut)
		in.spend("a", 10_000) // its batch fails, so the rest piles up
		time.Sleep(newsTime)
		in.spend("a", 40_000)
		time.Sleep(5 * time.Minute)
		restart := w.restartNow("a")
		time.Sleep(5 * time.Minute)
		w.reset("a")
		time.Sleep(newsTime)
		in.spend("a", 1)
		in.toSQL.set(weather{})
		time.Sleep(repairTime)
		w.wantPeriods(fmt.Sprint(restart, 50_001))
	})
}

func TestANewPeriodsCounterHasWhatWasSavedToItBeforeTheNews(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in, other := w.start(ratelimit.FailClosed), w.start(ratelimit.FailClosed)
		in.spend("a", 5)
		time.Sleep(newsTime)
		in.toSQL.set(weather{lostPolls: true})
		w.restartNow("a")
		time.Sleep(90 * time.Second)
		in.spend("a", 70_000)
		time.Sleep(newsTime + time.Millisecond)
		if other.admits("a", 30_001) {
			w.Error("an instance that knew of the restart admitted more than was left")
		}
		in.toSQL.set(weather{})
		time.Sleep(newsTime)
		if in.admits("a", 30_001) || !in.admits("a", 30_000) {
			w.Errorf("once it has heard, the instance has %+v, want 30,000 left", in.look("a"))
		}
	})
}
