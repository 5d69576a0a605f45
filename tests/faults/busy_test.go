package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
)

// What a counter has missed is added at once, except as far as the other instances' shares
// could hold it. That part waits for an audit, and a busy customer always has such shares.
func TestABusyCustomersCounterLacksAtMostASecondOfUseUntilItIsRepaired(t *testing.T) {
	const cost, pause = 10, 50 * time.Millisecond
	const perSecond = cost * int64(time.Second/pause)
	for seed := range uint64(4) {
		wiped := seed%2 == 1
		t.Run(fmt.Sprintf("seed %d, wiped %v", seed, wiped), func(t *testing.T) {
			inWorld(t, seed, func(w *world) {
				wipe := w.snapshotRedis()
				var fleet []*instance
				for range 3 { // so that they save at different moments
					fleet = append(fleet, w.start(ratelimit.FailLocal))
					time.Sleep(time.Duration(w.random.IntN(1000)) * time.Millisecond)
				}
				var owed int64
				spendFor := func(d time.Duration) {
					for start := time.Now(); time.Since(start) < d; time.Sleep(pause) {
						fleet[w.random.IntN(len(fleet))].spend("a", cost)
						owed += cost
					}
				}
				setLinks := func(to weather) {
					for _, in := range fleet {
						in.toRedis.set(to)
					}
				}
				spendFor(2 * time.Second)
				setLinks(cut)
				spendFor(5 * time.Second)
				if setLinks(weather{}); wiped {
					wipe()
				}

				spendFor(3 * time.Second)
				if lacking := owed - w.enforced("a"); lacking < 0 || lacking > perSecond {
					w.Errorf("after 3 s the counter lacks %d of %d, want at most %d", lacking, owed, perSecond)
				}
				spendFor(repairTime - 3*time.Second)
				if enforced := w.enforced("a"); enforced != owed {
					w.Errorf("after %v the counter has %d, want %d", repairTime, enforced, owed)
				}
			})
		})
	}
}

// Each request puts off the last reading of its quota. That must not leave a dead
// instance's share in force, however close to its lapse the customer stops.
func TestADeadShareGoesInTimeWheneverTheCustomerStops(t *testing.T) {
	for busyFor := time.Second; busyFor <= 12*time.Second; busyFor += 700 * time.Millisecond {
		t.Run(busyFor.String(), func(t *testing.T) {
			inWorld(t, 0, func(w *world) {
				in, other := w.start(ratelimit.FailLocal), w.start(ratelimit.FailLocal)
				in.begin("a", 80_000)
				in.kill()
				killed, owed := time.Now(), int64(0)
				for ; time.Since(killed) < busyFor; time.Sleep(100 * time.Millisecond) {
					other.spend("a", 1)
					owed++
				}
				time.Sleep(repairTime - time.Since(killed))
				w.want("a", owed, owed)
			})
		})
	}
}
