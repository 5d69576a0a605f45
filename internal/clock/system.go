// Package clock has the two kinds of [count.Clock]: the system's, and a
// simulated one that moves only when it is told to.
package clock

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

// A System clock gives both times of an instant for the price of one monotonic reading.
type System struct {
	start      time.Time
	startMicro int64
	// drift is how far the system clock has been stepped since the start.
	drift    atomic.Int64
	nextSync atomic.Int64
}

// NewSystem returns a clock whose two times agree.
func NewSystem() *System {
	start := time.Now()
	// Starting on a whole microsecond makes readings round as UnixMicro does.
	start = start.Add(-time.Duration(start.Nanosecond() % 1000))
	return &System{start: start, startMicro: start.UnixMicro()}
}

// Now reads the clock.
func (c *System) Now() count.Instant {
	steady := c.startMicro + time.Since(c.start).Microseconds()
	if steady >= c.nextSync.Load() {
		c.sync(steady)
	}
	return count.Instant{Steady: steady, Wall: steady + c.drift.Load()}
}

// sync makes Wall follow a step of the system clock, within a second.
func (c *System) sync(steady int64) {
	c.nextSync.Store(steady + time.Second.Microseconds())
	const jitter = int64(10 * time.Millisecond / time.Microsecond)
	now := time.Now()
	drift := now.UnixMicro() - c.startMicro - now.Sub(c.start).Microseconds()
	if step := drift - c.drift.Load(); step > jitter || step < -jitter {
		c.drift.Store(drift)
	}
}

// AfterFunc calls f on a goroutine of its own once d has passed.
func (*System) AfterFunc(d time.Duration, f func()) count.Timer {
	if d > 0 {
		return time.AfterFunc(d, f)
	}
	// Under testing/synctest, Go 1.26 runs a timer that is due on the thread that sets it.
	// Two threads doing that at once crash the race detector.
	go f()
	return firedTimer{}
}

type firedTimer struct{}

func (firedTimer) Stop() bool { return false }

// Sleep waits for d to pass on the clock, and reports whether it did before the context ended.
func Sleep(ctx context.Context, c count.Clock, d time.Duration) bool {
	return SleepOrWake(ctx, c, d, nil)
}

// SleepOrWake is Sleep that also ends, and reports true, when wake receives.
func SleepOrWake(ctx context.Context, c count.Clock, d time.Duration, wake <-chan struct{}) bool {
	passed := make(chan struct{})
	defer c.AfterFunc(d, func() { close(passed) }).Stop()
	select {
	case <-ctx.Done():
	case <-passed:
	case <-wake:
	}
	return ctx.Err() == nil
}
