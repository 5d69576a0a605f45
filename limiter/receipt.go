package limiter

import "time"

// A Receipt says what one request or job came to, once its cost is final. It holds
// no token and no key of the application. Its receiver may keep it.
type Receipt struct {
	// Subject is empty for an anonymous caller.
	Subject string
	Account string
	// Address is set for anonymous callers, and when a limit counts by it.
	Address string
	// Tier is the tier that applied, and ClaimedTier what the caller's token said.
	Tier, ClaimedTier string
	// Policy is empty if a client chose one that the catalog lacks.
	Policy string

	Outcome Outcome
	// Violated names the limits that refused, hidden ones too.
	Violated []string
	// Status is the HTTP status of the response, or the one that was passed to Done.
	// Outside Gin, work that was not allowed has the one that a route would answer with.
	Status int
	// HungUp is true if the client left before the handlers returned.
	HungUp bool
	// Instant is true for a call of Allow, whose work takes no permit of a concurrency limit.
	Instant bool

	// Start is when the limiter met the request. Duration runs from then to the
	// request's end, and Waited is the part of it that was spent in a queue.
	Start            time.Time
	Duration, Waited time.Duration

	// EstimatedCost and EstimatedMeters are what decided admission.
	EstimatedCost   int64
	EstimatedMeters map[string]int64
	// Cost and Meters are final. Each amount is the settled one or else the estimate,
	// and zero if the request was not allowed or the amount was refunded. Where limits
	// differ on a refund, the enforced quotas decide. An estimate that was negative or
	// above [MaxAmount] comes to zero too.
	Cost   int64
	Meters map[string]int64
	// Settled lists the amounts that were settled: [UnitCost], and meters as "meter:NAME".
	Settled []Unit
	// Quotas holds, by name, the units that each quota was charged in the end, if
	// any. For subjects and accounts, these add up to the record of usage.
	Quotas map[string]int64
}
