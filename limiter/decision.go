package limiter

import "time"

// A Request is work to be limited outside an HTTP handler, such as a
// background job or a message on a WebSocket.
type Request struct {
	// Subject names the caller. Without it the account is the caller, and
	// without both the caller is anonymous.
	Subject string
	// Account names the paying organisation, if there is one.
	Account string
	// Tier is what a token would claim. An override beats it, and an empty
	// or unknown one means the default tier.
	Tier string
	// Policy names a policy of the catalog whose limits apply too.
	Policy string
	// Address is the key of limits counted by address, used as given. To share
	// a route's counters, take it from the request's [Usage].
	Address string
	// Keys holds the values for limits counted by "key:NAME". Names ignore case.
	Keys map[string]string
	// Meters holds the estimates for limits that count "meter:NAME". Names ignore case.
	Meters map[string]int64
}

// A Decision is the answer to one request.
type Decision struct {
	Allowed bool
	// Denied is true if the caller's plan does not include this work at all, so that
	// waiting is of no use. No limit then applies.
	Denied bool
	// Tier is the tier that applied.
	Tier string
	// Limit is the timed limit with the least left or, on a refusal, the
	// limit with the longest wait. It is never a hidden limit, and its Name is
	// empty if there is none.
	Limit Status
	// RetryAfter is how long a refused request should wait. It is zero if
	// the request was allowed, or can never fit.
	RetryAfter time.Duration
	// Violated names the limits that refused, hidden ones too.
	Violated []string
	// Limits holds what the headers show: every limit that applied, except
	// shadow and hidden ones.
	Limits []LimitStatus
}

// A LimitStatus is a [Status] with the two more figures that the RateLimit and
// RateLimit-Policy headers need, for code that writes them itself.
type LimitStatus struct {
	Status
	// Window is the time in which the limit gives its whole amount. It is zero
	// for a concurrency limit, and only for that.
	Window time.Duration
	// Wait is the reset as the headers give it. That is Reset, except that it is
	// the time until the request would fit if the limit refused, and until the
	// next unit comes if a bucket is empty.
	Wait time.Duration
}

// A Status is where one limit stands for one caller.
type Status struct {
	// Name is as in the headers: "burst", or "search.burst" in a policy.
	Name string
	// Amount is the allowance or, where credits or overage apply, Used + Remaining.
	Amount int64
	// Used can exceed Amount after a settled cost or a downgrade.
	Used int64
	// Remaining is never negative.
	Remaining int64
	// Reset is the time until the limit is whole again. It is zero for a
	// concurrency limit.
	Reset time.Duration
	// Parts is zero, except for a quota to which credits or overage apply.
	Parts QuotaParts
}

// QuotaParts says what the Amount and Used of a quota's [Status] consist of. Use goes
// to the allowance first, then to credits and then to overage.
type QuotaParts struct {
	// Allowance is what the plan gives, with seats and extras.
	Allowance int64
	// CreditsLeft is how many prepaid units the customer can still spend.
	CreditsLeft int64
	// MaxOverage is the cap on Overage in this period.
	MaxOverage int64
	// FromAllowance, FromCredits, Overage and Excess add up to Used. Excess is what
	// went past the other three, as by settling or in an outage.
	FromAllowance, FromCredits, Overage, Excess int64
}

// Usage is where a caller stands.
type Usage struct {
	// Subject is empty for an anonymous caller.
	Subject string
	Account string
	// Address is the client's, as it is counted: for IPv6, its network.
	Address string
	// Tier is the tier that applies, after overrides.
	Tier string
	// ClaimedTier is what the token said, and what a [Request] should give.
	ClaimedTier string
	// Seats is the account's or else the subject's, and zero if neither has any set.
	Seats int64
	// NextAt is when a scheduled change takes effect, and zero if there is none.
	NextAt time.Time
	// NextTier and NextSeats are what it sets. Either is zero if it stays as it is.
	NextTier  string
	NextSeats int64
	// Denied is true if the tier is denied, except under policies that let it in.
	Denied bool
	// Limits leaves out shadow and hidden limits.
	Limits []Status
}
