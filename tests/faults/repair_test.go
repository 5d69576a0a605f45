package faults

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// settleOrRefund ends jobs at once. Half settle at 50, and half are refunded.
func settleOrRefund(jobs []*ratelimit.Job) {
	var ending sync.WaitGroup
	for i, job := range jobs {
		ending.Go(func() {
			if i%2 == 0 {
				job.Settle(50)
			}
			job.Done(http.StatusBadGateway)
		})
	}
	ending.Wait()
}

func TestGiveBacksThatRedisMissedAreMade(t *testing.T) {
	for name, fault := range map[string]weather{"cut": cut, "replies lost": {lostReplies: 1}, "late": {lateCalls: 1}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 0, func(w *world) {
				in := w.start(ratelimit.FailLocal)
				var jobs []*ratelimit.Job
				for range 24 {
					jobs = append(jobs, in.begin("a", 4096))
				}
				w.want("a", 98_304, 0)
				in.toRedis.set(fault)
				settleOrRefund(jobs)
				time.Sleep(time.Second)
				in.toRedis.set(weather{})
				if name == "late" { // what arrives after the repair takes another, which a request asks for
					time.Sleep(4 * time.Second)
					in.look("a")
				}
				time.Sleep(3 * time.Second)
				w.want("a", 600, 600)
			})
		})
	}
}

func TestARequestThatTimedOutAndGot503IsGivenBack(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in := w.start(ratelimit.FailClosed)
		in.spend("a", 7)
		in.toRedis.set(weather{lostReplies: 1})
		if _, err := in.Begin(w.Context(), ratelimit.Request{Subject: "a"}, 80_000); err == nil {
			w.Fatal("a request was decided without an answer")
		}
		in.toRedis.set(weather{})
		w.want("a", 80_007, 0)
		time.Sleep(2 * time.Second)
		w.want("a", 7, 7)
	})
}

func TestARunningEstimateStaysUntilItsProcessEnds(t *testing.T) {
	for _, ending := range []string{"closed", "killed"} {
		t.Run(ending, func(t *testing.T) {
			inWorld(t, 0, func(w *world) {
				in, other := w.start(ratelimit.FailLocal), w.start(ratelimit.FailLocal)
				in.spend("a", 5)
				job := in.begin("a", 80_000)
				for second := range 90 {
					if second == 30 {
						in.toSQL.set(cut) // the process lives, though the database has lost sight of it
					}
					if time.Sleep(time.Second); other.look("a").Used != 80_005 {
						w.Fatalf("after %d s, the use is %d", second, w.enforced("a"))
					}
				}
				if ending == "closed" {
					check(w.T, in.Close())
					job.Settle(1) // too late, and it must not be given back twice
				} else {
					in.kill()
					other.look("a")
					time.Sleep(repairTime)
				}
				w.want("a", 5, 5)
			})
		})
	}
}

func TestARunningEstimateOutlivesAWipedRedisAndALongOutage(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		wipe := w.snapshotRedis()
		in, other := w.start(ratelimit.FailLocal), w.start(ratelimit.FailLocal)
		in.begin("a", 80_000)
		time.Sleep(2 * time.Second)
		wipe()
		time.Sleep(4 * time.Second)
		w.want("a", 80_000, 0)

		in.toRedis.set(cut)
		other.toRedis.set(cut)
		for range 30 {
			other.look("a")
			time.Sleep(time.Second)
		}
		other.toRedis.set(weather{})
		for tenth := range 100 {
			if tenth == 10 {
				in.toRedis.set(weather{})
			}
			other.look("a")
			time.Sleep(100 * time.Millisecond)
			w.want("a", 80_000, 0)
		}
	})
}

func TestRedisRestoredFromAnOldSnapshotFollowsTheRecord(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in := w.start(ratelimit.FailLocal)
		in.spend("reset", 90_000)
		job := in.begin("settled", 90_000)
		time.Sleep(2 * time.Second)
		restore := w.snapshotRedis()
		job.Settle(30)
		job.Done(http.StatusOK)
		w.reset("reset")
		time.Sleep(2 * time.Second)
		in.spend("reset", 4)
		time.Sleep(time.Minute)

		restore()
		w.want("reset", 90_000, 4)
		w.want("settled", 90_000, 30)
		another := w.start(ratelimit.FailLocal)
		another.look("reset")
		another.look("settled")
		time.Sleep(repairTime)
		w.want("reset", 4, 4)
		w.want("settled", 30, 30)
	})
}

func TestAResetClearsAfterTheDatabaseForgotSixOthers(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in := w.start(ratelimit.FailLocal)
		in.spend("a", 500)
		time.Sleep(2 * time.Second)
		restore := w.backUpSQL()
		for range 6 {
			w.reset("a")
		}
		time.Sleep(2 * time.Second)
		restore()
		in.look("a")
		time.Sleep(repairTime)
		w.want("a", 500, 500)

		w.reset("a")
		time.Sleep(2 * time.Second)
		w.want("a", 0, 0)
		in.spend("a", 3)
		time.Sleep(2 * time.Second)
		w.want("a", 3, 3)
	})
}

func TestAResetUnderLoadLeavesTheCounterEqualToTheRecord(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		var load sync.WaitGroup
		stop := time.Now().Add(6 * time.Second)
		for i := range 3 {
			time.Sleep(170 * time.Millisecond) // so that they learn of the reset at different times
			in := w.start(ratelimit.FailLocal)
			in.toRedis.set(weather{latency: 10 * time.Millisecond})
			long := in.begin("a", 9000)
			load.Go(func() {
				for time.Now().Before(stop) {
					job := in.begin("a", 100)
					time.Sleep(time.Duration(20+i) * time.Millisecond)
					job.Settle(3)
					job.Done(http.StatusOK)
				}
				long.Settle(1) // the reset has taken its estimate away already
				long.Done(http.StatusOK)
			})
		}
		time.Sleep(3 * time.Second)
		w.reset("a")
		load.Wait()
		enforced := w.enforced("a")
		time.Sleep(2 * time.Second)
		if w.want("a", enforced, enforced); enforced < 300 || enforced > 1200 {
			w.Errorf("the use is %d, which is not that of the time after the reset", enforced)
		}
	})
}

func TestAResetKeepsTheEndOfThePeriodWhoseAnchorChanged(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in := w.start(ratelimit.FailLocal)
		in.spend("a", 5)
		end := time.Now().Add(in.look("a").Reset)
		check(w.T, w.store.SetOverride(w.Context(), tiers.Customer{Subject: "a"}, gormstore.Patch{Anchor: new(time.Date(1999, 6, 10, 0, 0, 0, 0, time.UTC))}))
		time.Sleep(2 * time.Second)
		w.reset("a")
		time.Sleep(time.Minute)
		if first := in.begin("a", 1).Decision.Limit; first.Used != 1 || !time.Now().Add(first.Reset).Equal(end) {
			w.Errorf("the first answer is %+v, want a period that ends at %v", first, end)
		}
	})
}

func TestQuotasAreRightWithinThreeSecondsOfAWipe(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		wipe := w.snapshotRedis()
		first, second := w.start(ratelimit.FailLocal), w.start(ratelimit.FailLocal)
		first.spend("a", 900)
		time.Sleep(time.Minute)
		wipe()
		second.spend("a", 1)
		time.Sleep(3 * time.Second)
		w.want("a", 901, 901)
	})
}

func TestTheFallbackKnowsTheRecordAndTheRunningEstimates(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in := w.start(ratelimit.FailLocal)
		w.start(ratelimit.FailLocal).spend("a", 900)
		time.Sleep(2 * time.Second)
		job := in.begin("a", 4096)
		time.Sleep(2 * time.Second)
		in.toRedis.set(cut)
		if got := in.look("a").Used; got != 4996 {
			w.Errorf("as the outage begins, the use is %d", got)
		}
		job.Settle(50)
		job.Done(http.StatusOK)
		if time.Sleep(2 * time.Second); in.look("a").Used != 950 {
			w.Errorf("after a settlement in the outage, the use is %d", in.look("a").Used)
		}
	})
}

func TestAPeriodThatEndsTakesItsEstimatesAlong(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		time.Sleep(time.Until(time.Date(2000, 1, 31, 23, 59, 57, 0, time.UTC)))
		in := w.start(ratelimit.FailLocal)
		long := in.begin("a", 80_000)
		for i := range int64(100) {
			in.spend("a", 1)
			if i >= 30 && w.enforced("a") != i-29 {
				w.Fatalf("%d requests into the new period, the use is %d", i-29, w.enforced("a"))
			}
			time.Sleep(100 * time.Millisecond)
		}
		long.Settle(5)
		long.Done(http.StatusOK)
		time.Sleep(repairTime)
		w.want("a", 70, 70)
		periods, _, err := w.store.Usage(w.Context(), gormstore.UsageQuery{})
		if err != nil || len(periods) != 2 || periods[1].Used != 35 {
			w.Errorf("the record is %+v, %v; want 35 in January", periods, err)
		}
	})
}

func TestADeadShareGoesInTimeAlsoAfterAnAudit(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in, other := w.start(ratelimit.FailLocal), w.start(ratelimit.FailLocal)
		in.spend("a", 5)
		in.begin("a", 80_000)
		in.toRedis.set(cut) // it dies between saving the 5 and stating that
		time.Sleep(1100 * time.Millisecond)
		in.kill()
		other.look("a")
		start := time.Now()
		for w.enforced("a") != 5 && time.Since(start) < time.Minute {
			time.Sleep(100 * time.Millisecond)
		}
		if took := time.Since(start); took > repairTime {
			w.Errorf("the repair took %v", took)
		}
	})
}

func TestABacklogOfStatementsGivesNoRunningEstimateBack(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in, other := w.start(ratelimit.FailLocal), w.start(ratelimit.FailLocal)
		in.begin("a", 80_000)
		time.Sleep(2 * time.Second)
		for i := range 24_000 {
			in.spend(fmt.Sprint("c", i), 1)
		}
		in.toRedis.set(weather{least: 100 * time.Millisecond}) // slow, but no call fails
		defer in.toRedis.set(weather{})
		for second := range 20 {
			time.Sleep(time.Second)
			if got := other.look("a").Used; got != 80_000 {
				w.Errorf("after %d s, the use is %d", second+1, got)
			}
		}
	})
}

func TestUseThatFinishesAfterCloseIsReported(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		in := w.start(ratelimit.FailLocal)
		job := in.begin("a", 80_000)
		check(w.T, in.Close())
		job.Done(http.StatusOK)
		in.spend("a", 1)
		if dropped := engine.Of(in.Limiter).Stats().DroppedUsage; dropped != 80_001 || in.logged("after the limiter was closed") != 1 {
			w.Errorf("%d units were counted as lost, and the log has:\n%s", dropped, &in.log)
		}
	})
}

// An instance that starts sends the last day's resets again, and Redis no longer knows that it has had them.
func TestAResetThatRedisForgotDoesNotEmptyTheCounterLater(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		wipe := w.snapshotRedis()
		in := w.start(ratelimit.FailClosed)
		w.reset("a")
		time.Sleep(newsTime)
		wipe()
		in.spend("a", 70_000)
		time.Sleep(repairTime)
		w.start(ratelimit.FailClosed)
		time.Sleep(time.Millisecond)
		w.want("a", 70_000, 70_000)
	})
}
