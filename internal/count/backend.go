// Package count is the arithmetic of the algorithms, and the contract between
// the engine and the stores that keep counters.
//
// Times are microseconds since the Unix epoch and durations are microseconds,
// because Redis's Lua holds those exactly.
package count

import "log/slog"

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

	// Raise lifts quota counters to at least their recorded totals.
	Raise(totals []Total) error

	// Reset clears the owner's counters, except for permits in use. It does
	// nothing if a reset of this generation or a later one was applied to the
	// owner within ResetMemory, so every instance may send it.
	Reset(owner Owner, generation int64) error

	// Probe reports whether Take would work now.
	Probe() error

	// Close ends the backend's goroutines. Later calls may fail, but neither
	// panic nor hang.
	Close()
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
	// Cost is at most MaxCost. Zero always fits, and changes nothing. On a
	// concurrency limit it is 1 or 0.
	Cost int64
	// Anchor is the owner's billing anchor, or zero.
	Anchor int64

	Result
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

// A Total is a quota's recorded use in one period. It is ignored if the period
// has ended, or the owner was reset in a later generation. Otherwise the
// counter takes End as its period's end, and at least Used as its use.
type Total struct {
	RuleID     uint64
	Owner      Owner
	End        int64
	Used       int64
	Generation int64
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

// Sealed is what the public Counter interface requires. Only types that embed
// a Handle have it.
type Sealed interface {
	open(log *slog.Logger) Backend
}

// A Handle makes a store a Counter without giving it an exported method.
type Handle struct {
	opener func(log *slog.Logger) Backend
}

// NewHandle returns a Handle whose every Open calls open.
func NewHandle(open func(log *slog.Logger) Backend) Handle { return Handle{open} }

func (h Handle) open(log *slog.Logger) Backend {
	if h.opener == nil {
		return nil
	}
	return h.opener(log)
}

// Open starts using a counter. Backends of one counter share its storage. The
// result is nil if the counter was not made by its package's constructor.
func Open(counter Sealed, log *slog.Logger) Backend { return counter.open(log) }
