package count

import "time"

// An Instant is one reading of a Clock.
type Instant struct {
	// Steady never jumps, so setting the system clock neither frees nor
	// freezes a window in memory.
	Steady int64
	// Wall follows the system clock, as calendars and expiry dates must.
	Wall int64
}

// A Clock tells the time and runs timers. The engine owns one and hands it to
// everything below it. Package clock has the real one and a simulated one.
type Clock interface {
	Now() Instant
	// AfterFunc calls f once d has passed. It never calls f before it returns.
	AfterFunc(d time.Duration, f func()) Timer
}

// A Timer is a call that a Clock has yet to make.
type Timer interface {
	// Stop cancels the call, and reports whether it was in time to.
	Stop() bool
}

// Duration converts microseconds.
func Duration(micros int64) time.Duration { return time.Duration(micros) * time.Microsecond }

// Seconds converts microseconds, and rounds up.
func Seconds(micros int64) int64 { return (micros + 999_999) / 1_000_000 }
