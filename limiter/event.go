package limiter

import "time"

// An Event reports one decision to an observer, which may keep it.
type Event struct {
	// Subject is empty for an anonymous caller.
	Subject string
	Account string
	// Address is set for anonymous callers, and when a limit counts by it.
	Address string
	// Tier is the tier that applied, and ClaimedTier what the caller's token said.
	Tier, ClaimedTier string

	// Policy is empty if a client chose one that the catalog lacks.
	Policy  string
	Cost    int64
	Outcome Outcome
	// Waited is the time spent in a queue.
	Waited time.Duration
	// Limits holds every limit that applied, shadow and hidden limits too.
	Limits []Verdict
}

// An Outcome is what became of a request.
type Outcome string

// The outcomes.
const (
	Allowed     Outcome = "allowed"
	Refused     Outcome = "refused"
	Denied      Outcome = "denied"      // the caller's plan does not include the work
	Unavailable Outcome = "unavailable" // the limiter was draining, or its counter was down
	Abandoned   Outcome = "abandoned"   // the client left while it waited
)

// A Verdict is what one limit said of one request.
type Verdict struct {
	Status
	// Refused is true if the request did not fit. A shadow limit's refusal
	// has no effect.
	Refused bool
	Shadow  bool
	// Hidden is true for a limit that appears in no header or usage answer.
	Hidden bool
}

// A QuotaAlert says that a request took a quota to 80% or 100% of its allowance, or
// that the quota refused it.
type QuotaAlert struct {
	// Subject and Account are those of the request.
	Subject string
	Account string
	Tier    string
	// Percent is 80 or 100. For a refusal, it is how much of Limit.Amount was used.
	Percent int
	Limit   Status
	// PeriodEnd, with the limit's name and Percent, identifies the alert for
	// a customer.
	PeriodEnd time.Time
	Shadow    bool
}
