package clock

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

func TestTheSystemClockAgreesWithPackageTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(1500 * time.Nanosecond)
		c := NewSystem()
		for _, d := range []time.Duration{0, 700 * time.Nanosecond, time.Hour} {
			time.Sleep(d)
			if got, want := c.Now(), time.Now().UnixMicro(); got != (count.Instant{Steady: want, Wall: want}) {
				t.Errorf("after %v: got %+v, want %d", d, got, want)
			}
		}
	})
}

func TestSimulatedTimersRunInOrderAtTheirOwnTime(t *testing.T) {
	c := NewSimulated(time.UnixMicro(0))
	var calls []string
	note := func(name string) func() {
		return func() { calls = append(calls, fmt.Sprint(name, " at ", count.Duration(c.Now().Steady))) }
	}
	c.AfterFunc(2*time.Second, note("second"))
	c.AfterFunc(2*time.Second, note("third"))
	stopped := c.AfterFunc(time.Second, note("stopped"))
	first := c.AfterFunc(time.Second, func() {
		note("first")()
		c.AfterFunc(2*time.Second, note("nested"))
	})
	c.AfterFunc(3*time.Second+time.Microsecond, note("too late"))
	if !stopped.Stop() {
		t.Error("a pending timer could not be stopped")
	}

	c.Advance(3 * time.Second)
	if want := []string{"first at 1s", "second at 2s", "third at 2s", "nested at 3s"}; !slices.Equal(calls, want) {
		t.Errorf("got %q, want %q", calls, want)
	}
	if first.Stop() || stopped.Stop() {
		t.Error("a timer that had ended was stopped again")
	}
}

func TestSleepEndsWithItsTimeItsContextOrAWake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, start := NewSystem(), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		wake := make(chan struct{}, 1)
		wake <- struct{}{}
		if !SleepOrWake(ctx, c, time.Second, wake) || time.Since(start) != 0 {
			t.Errorf("a woken sleep took %v", time.Since(start))
		}
		if !Sleep(ctx, c, 2*time.Second) || Sleep(ctx, c, 2*time.Second) || time.Since(start) != 3*time.Second {
			t.Errorf("two sleeps within 3 s took %v", time.Since(start))
		}
	})
}

// With -race, this crashes the test binary if such timers are left to the runtime.
func TestTimersThatAreDueAlreadyAllFire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := NewSystem()
		var fired sync.WaitGroup
		fired.Add(20 * 500)
		for range 20 {
			go func() {
				for range 500 {
					if c.AfterFunc(0, fired.Done).Stop() {
						t.Error("a timer that was due could be stopped")
						fired.Done()
					}
				}
			}()
		}
		fired.Wait()
	})
}
