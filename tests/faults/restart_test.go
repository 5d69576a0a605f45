package faults

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// An instance without its database admits on the closed period's counter, with that period's end.
func TestARestartThatIsHeardLate(t *testing.T) {
	restart := time.Date(2000, 1, 31, 23, 55, 0, 0, time.UTC)
	nextMonth, soon := time.Date(2000, 2, 29, 23, 55, 0, 0, time.UTC), restart.Add(3*time.Minute)
	for _, c := range []struct {
		name string
		// end is the first anniversary of the anchor.
		anchor, end time.Time
		// spends are when, from the restart, the instance admits 7. It has its database back after the last.
		spends []time.Duration
		// other is what an instance that knows of the restart admits meanwhile.
		other int64
		// closed and running are what the two periods then hold, before 1 more is admitted.
		closed, running int64
	}{
		{"within a minute", restart, nextMonth, []time.Duration{30 * time.Second}, 0, 12, 0},
		{"a later end", restart, nextMonth, []time.Duration{90 * time.Second}, 0, 5, 7},
		{"an earlier end", soon.AddDate(0, -1, 0), soon, []time.Duration{90 * time.Second}, 0, 5, 7},
		{"after the old end", restart, nextMonth, []time.Duration{6 * time.Minute}, 0, 5, 7},
		{"after another instance", restart, nextMonth, []time.Duration{90 * time.Second}, 100, 5, 107},
		{"with use from before", restart, nextMonth, []time.Duration{-20 * time.Second, -10 * time.Second, 90 * time.Second}, 0, 26, 0},
		{"with use from before, after another instance", restart, nextMonth, []time.Duration{-20 * time.Second, -10 * time.Second, 90 * time.Second}, 100, 26, 100},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, 0, func(w *world) {
				time.Sleep(time.Until(restart) - 30*time.Second)
				late, other := w.start(ratelimit.FailClosed), w.start(ratelimit.FailClosed)
				late.spend("a", 5)
				time.Sleep(newsTime)
				late.toSQL.set(cut)
				restartOnce := sync.OnceFunc(func() {
					time.Sleep(time.Until(restart))
					check(w.T, w.store.SetOverride(w.Context(), tiers.Customer{Subject: "a"}, gormstore.Patch{Anchor: &c.anchor, RestartPeriod: true}))
				})
				for _, at := range c.spends {
					if at > 0 {
						restartOnce()
					}
					time.Sleep(time.Until(restart.Add(at)))
					late.spend("a", 7)
				}
				if c.other > 0 {
					other.spend("a", c.other)
				}
				time.Sleep(newsTime)
				late.toSQL.set(weather{})
				time.Sleep(repairTime)
				late.spend("a", 1)
				time.Sleep(repairTime)

				w.wantPeriods(fmt.Sprint(restart, c.closed), fmt.Sprint(c.end, c.running+1))
				for _, in := range []*instance{late, other} {
					if got := in.look("a"); got.Used != c.running+1 || got.Reset != time.Until(c.end) {
						w.Errorf("the counter has %+v, want %d used until %v", got, c.running+1, c.end)
					}
				}
			})
		})
	}
}

func TestAnInstanceThatSavesButCannotPollMissesARestart(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		anchor := time.Date(2000, 1, 12, 0, 0, 0, 0, time.UTC)
		time.Sleep(time.Until(anchor))
		in := w.start(ratelimit.FailClosed)
		in.toSQL.set(weather{lostPolls: true})
		in.spend("a", 5)
		time.Sleep(newsTime)
		check(w.T, w.store.SetOverride(w.Context(), tiers.Customer{Subject: "a"}, gormstore.Patch{Anchor: &anchor, RestartPeriod: true}))
		for range 20 { // 8 of them within the minute
			time.Sleep(7 * time.Second)
			in.spend("a", 10)
		}
		in.toSQL.set(weather{})
		time.Sleep(newsTime)
		in.look("a")
		time.Sleep(repairTime - newsTime)

		end := anchor.AddDate(0, 1, 0)
		w.wantPeriods(fmt.Sprint(anchor.Add(newsTime), 85), fmt.Sprint(end, 120))
		if got := in.look("a"); got.Used != 120 || got.Reset != time.Until(end) {
			w.Errorf("the counter has %+v, want 120 used until %v", got, end)
		}
	})
}

// What such an instance saves goes to a period that has ended, and must stay on its counter all the same.
func TestAnInstanceThatMissedARestartKeepsToTheClosedPeriodsLimit(t *testing.T) {
	for name, outage := range map[string]int{"it saves all along": 0, "it saves again after an outage": 20} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 0, func(w *world) {
				anchor := time.Date(2000, 1, 12, 0, 0, 0, 0, time.UTC)
				time.Sleep(time.Until(anchor))
				in := w.start(ratelimit.FailClosed)
				in.spend("a", 50_000)
				time.Sleep(newsTime)
				in.toSQL.set(cut)
				check(w.T, w.store.SetOverride(w.Context(), tiers.Customer{Subject: "a"}, gormstore.Patch{Anchor: &anchor, RestartPeriod: true}))
				admitted := 0
				for second := range 55 {
					if second == outage {
						in.toSQL.set(weather{lostPolls: true})
					}
					time.Sleep(time.Second + time.Millisecond)
					job, err := in.Begin(w.Context(), ratelimit.Request{Subject: "a"}, 10_000)
					check(w.T, err)
					if job.Done(http.StatusOK); job.Decision.Allowed {
						admitted++
					}
				}
				if admitted != 5 {
					w.Errorf("%d jobs were admitted, want the 5 that the period had room for", admitted)
				}

				in.toSQL.set(weather{})
				time.Sleep(newsTime)
				in.spend("a", 1)
				time.Sleep(repairTime)
				w.wantPeriods(fmt.Sprint(anchor.Add(newsTime), 100_000), fmt.Sprint(anchor.AddDate(0, 1, 0), 1))
				if got := in.look("a"); got.Used != 1 {
					w.Errorf("the new period's counter has %d, want 1", got.Used)
				}
			})
		})
	}
}

// wantPeriods compares the end and the use of every recorded period, oldest first.
func (w *world) wantPeriods(want ...string) {
	w.Helper()
	rows, _, err := w.store.Usage(w.Context(), gormstore.UsageQuery{})
	check(w.T, err)
	var got []string
	for _, row := range slices.Backward(rows) {
		got = append(got, fmt.Sprint(row.End.UTC(), row.Used))
	}
	if !slices.Equal(got, want) {
		w.Errorf("the record is\n%q, want\n%q", got, want)
	}
}
