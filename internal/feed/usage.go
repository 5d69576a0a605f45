package feed

import (
	"crypto/rand"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/tiers"
)

// A Quota names one customer's use of one quota limit, in any period.
type Quota struct {
	Customer tiers.Customer
	// Policy is empty for a tier's own limit. Name has no policy in front.
	Policy string
	Name   string
	Period string
	// By is "caller" or "account".
	By string
}

// NewWriter returns a random name for one limiter's batches.
// It starts with a letter past the hexadecimal digits, of which the names of
// the first release consist, so that a database can tell the two apart.
func NewWriter() string { return "w" + rand.Text() }

// LegacyWriterMemory is how long after its last batch an instance of the first
// release is taken to be running still. It sends none while its requests only run on.
const LegacyWriterMemory = 2 * time.Minute

// A Batch is one flush. A writer sends its batches one at a time, with growing
// numbers, and repeats each until it succeeds. A batch that was already applied
// adds nothing, and still returns totals.
type Batch struct {
	// Writer is from [NewWriter], and lasts as long as one limiter.
	Writer   string
	Sequence int64
	// Now is the writer's time.
	Now int64
	// Entries number at most MaxBatch. Several may name one row.
	Entries []Entry
}

// MaxBatch bounds the entries of a Batch.
const MaxBatch = 2000

// An Entry adds to one period: the quota's period with this End if there is
// one, or else the one that holds At, because a running period keeps its end
// when the anchor or zone changes. Failing both it starts a period, at Start
// or at the end of the quota's previous one, whichever is later.
//
// Its units go to what the period has left of Amount, then to credits, earliest expiry
// first, then to what it has left of MaxOverage, and the rest is excess.
type Entry struct {
	Quota
	Start, End int64
	// At is when the latest of the charges was made.
	At int64
	// FirstAt is when the earliest of the units was charged, or zero for At itself. It is
	// much earlier if their request ran long, or they piled up while the database was away.
	FirstAt int64
	// Units is zero when only the total is wanted. Such an entry changes nothing.
	Units int64
	// Amount is the allowance at the time, Shadow whether it was a shadow limit, and
	// Tier the caller's. The row keeps those of the latest entry with units, unless that
	// was charged before the row got its present Amount.
	Amount int64
	Shadow bool
	Tier   string
	Within Within
	// MaxOverage is the cap on the period's overage at the time.
	MaxOverage int64
	// Edition is that of the owner's [Balance] when the units were admitted, at
	// AdmittedAt. They may spend the credits that it had, and that expire after that
	// time, even those voided since. With zero they spend none.
	Edition, AdmittedAt int64
	// PublishFrom, unless it is zero, is the use from which on the row belongs in its
	// owner's Balance, because some plan's overage then depends on it. So it does once it has excess.
	PublishFrom int64

	// RestartedAt is the time of the latest [Restart] that the instance knew to apply
	// to the quota, or zero.
	RestartedAt int64
	// AnchoredBy is the account whose restart would apply to this quota of a subject, if any.
	AnchoredBy string
	// Generation is the newest that the instance knew when it charged. If the
	// customer was reset in a later one, before its period ended or before FirstAt, the
	// entry adds nothing.
	Generation int64

	// Deferred is set by Record, before it commits, if it leaves the entry out
	// because somebody else holds its row. The entry then adds nothing, also when
	// the batch is repeated, and its units belong in a later batch.
	Deferred bool
}

// Within says how many of an entry's units had room when they were admitted. Work that was
// admitted later, under better terms, may have been saved first and taken that room. An
// upgrade or a purchase must not turn a running job into overage.
type Within struct {
	// Allowance is those that fitted in the allowance. They stay the allowance's if the
	// period has since been used under a larger one.
	Allowance int64
	// Prepaid is those that fitted in the allowance or in credits. They may spend
	// credits that were added since.
	Prepaid int64
}

// Plus returns the sum of two.
func (w Within) Plus(other Within) Within {
	return Within{min(w.Allowance+other.Allowance, count.MaxUsed), min(w.Prepaid+other.Prepaid, count.MaxUsed)}
}

// Take returns the room that some units find in w, and leaves w the rest.
func (w *Within) Take(units int64) Within {
	taken := Within{min(w.Allowance, units), min(w.Prepaid, units)}
	w.Allowance, w.Prepaid = w.Allowance-taken.Allowance, w.Prepaid-taken.Prepaid
	return taken
}

// Totals are the answer to a Batch.
type Totals struct {
	// Periods has, for each entry in order, its period as the whole batch left it.
	// That was the latest committed state at some time during the call. An entry
	// that has no row gets the zero Period.
	Periods []Period
	// Missed has, by their index, the entries whose period was begun or closed by a
	// restart that they knew nothing of.
	Missed map[int]Missed
	// LegacyWriters is true if an instance of the first release has sent a batch
	// within LegacyWriterMemory. It tells nobody of its running requests.
	LegacyWriters bool
}

// Missed says what restarts have done to an entry's period.
type Missed struct {
	// Closed is set if one has ended it, and RestartedAt is as in [Total].
	Closed      bool
	RestartedAt int64
}

// A Period is the recorded use from Start up to End.
// What is left of Used without the other three is the use of the allowance.
type Period struct {
	Start, End, Used             int64
	FromCredits, Overage, Excess int64
}

// A Total is a quota's use in its running period.
type Total struct {
	Quota  Quota
	Period Period
	// RestartedAt is that of the entry which began the period.
	RestartedAt int64
}
