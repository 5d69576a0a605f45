// Package limiter defines limits, the decisions made under them, and the
// [Counter] that holds what each caller has used.
package limiter

import (
	"strings"
	"time"
)

// MaxAmount is the largest limit, refill or cost.
const MaxAmount = 1_000_000_000_000

// A Limit is one allowance. Its fields are those of the catalog file, and a
// zero field means what leaving it out of the file means.
type Limit struct {
	// Name appears in headers. In an override, "search.burst" names the
	// limit "burst" of the policy "search".
	Name      string
	Algorithm Algorithm
	// Amount is the file's "limit". Zero refuses every charge.
	Amount int64

	// Window applies to buckets and to sliding and fixed windows.
	Window time.Duration
	// Refill is what a bucket gains per Window. Zero means Amount.
	Refill int64
	// Segments makes a sliding window use constant memory. Zero means exact.
	Segments int
	// Period applies to quotas.
	Period Period
	// Timezone is the IANA zone of a quota's calendar. Empty means UTC.
	Timezone string
	// PerSeat multiplies Amount and Refill by the seats of the counter's owner.
	PerSeat bool
	// MaxOverage is how far a quota may be used past its allowance and its
	// owner's credits, in each period. Zero allows no overage.
	MaxOverage int64

	// By says whose counter is charged. Empty means [ByCaller].
	By By
	// Queue lets requests wait for the limit instead of being refused.
	Queue Queue
	// Unit is what is counted. Empty means [UnitCost].
	Unit Unit
	// Refund lists the response statuses whose charge is given back, each a
	// code ("404") or a class ("5xx").
	Refund []string
	// Shadow limits are counted and reported, but never refuse.
	Shadow bool
	// Hidden limits are enforced, but appear in no header or usage answer.
	Hidden bool
}

// An Algorithm is a way of counting.
type Algorithm string

// The algorithms, as the catalog file spells them.
const (
	TokenBucket   Algorithm = "token_bucket"
	SlidingWindow Algorithm = "sliding_window"
	FixedWindow   Algorithm = "fixed_window"
	Concurrency   Algorithm = "concurrency"
	Quota         Algorithm = "quota"
)

// A Period is the calendar unit of a quota.
type Period string

// The periods. Weeks start on Monday.
const (
	Day   Period = "day"
	Week  Period = "week"
	Month Period = "month"
	Year  Period = "year"
)

// By says whose counter a limit charges: one of the constants, or "key:NAME"
// for a key that the application computes.
type By string

// The built-in owners of a counter.
const (
	ByCaller  By = "caller"   // the subject; without one, the address
	ByAccount By = "account"  // the account; without one, as ByCaller
	ByIP      By = "ip"       // the address
	ByIPAgent By = "ip+agent" // the address and the User-Agent
	ByAll     By = "all"      // everybody together
)

// A Unit is what a limit counts: one of the constants, or "meter:NAME" for an
// amount that the application reports under that name.
type Unit string

// The built-in units.
const (
	UnitCost     Unit = "cost"
	UnitRequests Unit = "requests" // 1, whatever the request costs
)

// Meter returns the name of the meter that the unit counts, and false if it is
// not of the form "meter:NAME".
func (u Unit) Meter() (name string, ok bool) {
	if name, ok = strings.CutPrefix(string(u), "meter:"); !ok {
		return "", false
	}
	return name, true
}

// A Queue holds requests that do not fit yet. The zero Queue holds none.
type Queue struct {
	// Size is how many requests may wait, per counter and instance.
	Size int
	// Order is who is served first. Empty means [OldestFirst].
	Order Order
	// MaxWait bounds one request's wait. Zero means 30 seconds.
	MaxWait time.Duration
}

// An Order is the order in which a queue is served.
type Order string

// The queue orders.
const (
	OldestFirst Order = "oldest_first" // nobody overtakes; a full queue refuses the newcomer
	NewestFirst Order = "newest_first" // a full queue refuses its oldest
)
