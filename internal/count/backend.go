// Package count is the arithmetic of the algorithms, and the contract between
// the engine and the stores that keep counters.
//
// Times are microseconds since the Unix epoch and durations are microseconds,
// because Redis's Lua holds those exactly.
package count

// A Backend keeps counters for one limiter. It is safe for concurrent use.
//
// No method takes a context: a client that hangs up must not interrupt a
// charge, and a remote backend bounds each call by its own deadline. An error
// means that the store failed; the call then took effect once or not at all,
// and the backend no longer touches its arguments.
type Backend interface {
	// Take spends every charge if all the enforced ones fit, and otherwise
	// spends nothing. A shadow charge is spent only if it also fits itself.
	// Take sets op.Allowed and every Result.
	Take(op *Op) error

	// Adjust changes earlier charges without asking whether they fit, and
	// sets every Result's Used, Reset and Mark. A positive Cost is spent now.
	// A negative one is given back to the window that the charge's Mark
	// names, if that still runs; on a concurrency limit it frees the permit.
	Adjust(op *Op) error

	// Forget gives up the permits among the charges without waiting for the
	// store. It is called instead of Adjust while the store is down.
	Forget(op *Op)

	// Reconcile holds quota counters to what this limiter knows of them, as
	// [State.Reconcile] does. It sets the Answer of each statement that arrives,
	// even if others fail.
	Reconcile(statements []Statement) error

	// Reset clears each owner's counters, as [State.Clear] does, and sets Done for
	// those that it reaches. It changes nothing if a reset of that generation or a
	// later one was applied to the owner within ResetMemory, so every instance
	// may send it.
	Reset(resets []Reset) error

	// Probe reports whether Take would work now.
	Probe() error

	// Close ends the backend's goroutines. Later calls may fail, but neither
	// panic nor hang.
	Close()
}

// A Validator is a Backend whose options can be wrong.
type Validator interface {
	// Invalid reports a bad option, which fails the limiter's start-up.
	Invalid() error
}

// An InProcess Backend keeps its counters in this process. Its calls neither
// wait nor fail, so it needs no fallback.
type InProcess interface {
	Backend
	// InProcess does nothing. It only marks the type.
	InProcess()
}

// A ServerTimed Backend decides by its server's clock, which tests can replace.
type ServerTimed interface {
	// SetServerTime makes every backend of the counter decide by now.
	SetServerTime(now func() int64)
}

// A PartialError is an error that may concern only some of a store's servers.
type PartialError interface {
	error
	// Partial reports whether the other servers still work, so that only this
	// call should fall back.
	Partial() bool
}

// An Op is one all-or-nothing step over a request's counters. No two of its
// charges have the same rule ID and owner.
type Op struct {
	Charges []Charge
	// Look asks whether the charges would fit, and spends nothing.
	Look bool
	// Time is the instance's clock. A backend with a clock of its own decides
	// by that instead, and reports it in Time.Wall.
	Time Instant

	// Allowed is true if every enforced charge fits.
	Allowed bool
}

// A Charge is one limit's part of an Op.
type Charge struct {
	Rule  *Rule
	Owner Owner
	// Cost is at most MaxCost. Zero changes nothing, and always fits unless NeedsRoom
	// is set. On a concurrency limit it is 1 or 0.
	Cost int64
	// NeedsRoom makes a Cost of zero fit, in Take, only where a Cost of 1 would.
	NeedsRoom bool
	// Awaited says that the request will wait if it is refused this permit, so a remote
	// backend should tell of the next one that is freed.
	Awaited bool
	// Anchor is the owner's billing anchor, or zero.
	Anchor int64
	// Epoch, if it is not zero, makes what a quota spends or gives back part of this
	// backend's share of the counter; see [Statement]. It is positive, or Unrecorded.
	Epoch int64

	Result
}

// Need returns the room that the charge needs in order to fit.
func (c *Charge) Need() int64 {
	if c.Cost == 0 && c.NeedsRoom {
		return 1
	}
	return c.Cost
}

// Refuses reports whether the charge stood in its request's way.
func (c *Charge) Refuses() bool { return !c.Fits && !c.Rule.Shadow }

// Remaining returns what the charge's limit has left.
func (c *Charge) Remaining() int64 { return max(c.Rule.Limit-c.Used, 0) }

// SameCounter reports whether two charges go to one counter.
func (c *Charge) SameCounter(other *Charge) bool {
	return c.Rule.ID == other.Rule.ID && c.Owner == other.Owner
}

// SameQuestion reports whether two charges ask the same of one counter.
func SameQuestion(a, b Charge) bool {
	return *a.Rule == *b.Rule && a.Owner == b.Owner && a.Cost == b.Cost && a.NeedsRoom == b.NeedsRoom && a.Anchor == b.Anchor
}

// A Result is where a counter stands after an Op.
type Result struct {
	// Fits is whether this charge fitted, whatever the others did.
	Fits bool
	// Used includes the charge if it was spent. A bucket's is rounded up.
	Used int64
	// Wait is the time until the charge would fit: zero if it does, Never if
	// its cost is above the limit, and otherwise zero for a concurrency limit.
	Wait int64
	// Reset is the time until Used is zero: zero for an unused counter and
	// for a concurrency limit. A quota's is always the time to its period's end.
	Reset int64
	// Mark names what a spent charge went to, for Adjust: the end of a fixed
	// window, the start of a sliding segment, the time at which a bucket is
	// full again, or a permit. A quota's is always its period's end.
	Mark int64
}

// Age counts the result's times down by the time since it was given. A wait never reaches zero.
func (r *Result) Age(elapsed int64) {
	r.Reset = max(r.Reset-elapsed, 0)
	if r.Wait > 0 {
		r.Wait = max(r.Wait-elapsed, 1)
	}
}

// An Owner is whose counter it is. Owners of different kinds share nothing.
type Owner struct {
	Kind OwnerKind
	// Name may hold any bytes, at any length.
	Name string
}

// An OwnerKind is a namespace of owners. Its values are stored in Redis keys.
type OwnerKind byte

// The kinds of owner.
const (
	Subject  OwnerKind = 's'
	Account  OwnerKind = 'a'
	Address  OwnerKind = 'i'
	Agent    OwnerKind = 'u' // an address with a User-Agent
	AppKey   OwnerKind = 'k'
	Everyone OwnerKind = 'e'
)

// Identified reports whether only a verified caller can name such an owner.
func (k OwnerKind) Identified() bool { return k == Subject || k == Account }
