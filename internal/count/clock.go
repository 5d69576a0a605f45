package count

import (
	"sync/atomic"
	"time"
)

// An Instant is one reading of a Clock.
type Instant struct {
	// Steady never jumps, so setting the system clock neither frees nor
	// freezes a window in memory.
	Steady int64
	// Wall follows the system clock, as calendars and expiry dates must.
	Wall int64
}

// A Clock gives both times for the price of one monotonic reading.
type Clock struct {
	start      time.Time
	startMicro int64
	drift      atomic.Int64
	nextSync   atomic.Int64
}

// NewClock returns a clock whose two times agree.
func NewClock() *Clock {
	start := time.Now()
	// Starting on a whole microsecond makes readings round as UnixMicro does.
	start = start.Add(-time.Duration(start.Nanosecond() % 1000))
	return &Clock{start: start, startMicro: start.UnixMicro()}
}

// Now reads the clock.
func (c *Clock) Now() Instant {
	steady := c.startMicro + time.Since(c.start).Microseconds()
	if steady >= c.nextSync.Load() {
		c.sync(steady)
	}
	return Instant{Steady: steady, Wall: steady + c.drift.Load()}
}

// sync makes Wall follow a step of the system clock, within a second.
func (c *Clock) sync(steady int64) {
	c.nextSync.Store(steady + time.Second.Microseconds())
	const jitter = int64(10 * time.Millisecond / time.Microsecond)
	now := time.Now()
	drift := now.UnixMicro() - c.startMicro - now.Sub(c.start).Microseconds()
	if step := drift - c.drift.Load(); step > jitter || step < -jitter {
		c.drift.Store(drift)
	}
}

// Duration converts microseconds.
func Duration(micros int64) time.Duration { return time.Duration(micros) * time.Microsecond }
