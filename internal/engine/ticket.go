package engine

import (
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/internal/balance"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/failover"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/result"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/internal/usage"
	"github.com/ratelimit/ratelimit/limiter"
)

// MaxCost stands for any cost that is too large to fit a limit.
const MaxCost = count.MaxCost

// A Keyer supplies a request's address, agent and keys, when a limit asks for them.
type Keyer = rules.Keyer

// A Request is what a front end asks of the engine.
type Request struct {
	limiter.Request
	// Keyer, if set, fills in Address and Keys on demand.
	Keyer Keyer
	// Cost is not negative.
	Cost int64
	// At is when the request is made, from [Engine.Now].
	At Instant
	// Strict makes an unknown policy an error; otherwise the tier's limits apply.
	Strict bool
	// ClientChose says that the client named the policy. One that is unknown then
	// leaves no trace: the tier's limits are charged the cost, and no meter.
	ClientChose bool
	// Earlier is the ticket of the same request on the route that forwarded it.
	// What that one spent counts toward this one.
	Earlier *Ticket
	// Instant work is over once it is allowed, and so takes no permit.
	Instant bool
	// EndsSoon says that the work usually ends right after it is settled, as a handler
	// does. A lower cost may then share the call that frees its permits.
	EndsSoon bool
}

// A Ticket is the engine's state for one request. A front end passes a zero
// Ticket to [Engine.Admit] and, whatever that answers, calls Finish. Once Admit
// has returned, the methods but Result are safe for concurrent use.
type Ticket struct {
	// progress is cleared when the ticket is recycled. The fields after it keep their memory.
	progress

	// op.Charges runs in step with set.Limits.
	op count.Op
	// terms runs in step too, or is empty if no quota has any.
	terms []*balance.Terms
	// tallies has that of each quota that was spent. It is empty if nothing is recorded.
	tallies []*usage.Tally
	// headrooms has, for each quota, what it had left before the request, less what
	// has been recorded of that since. It runs in step with tallies.
	headrooms []feed.Within
	// meters has those that the request has named or settled, from its conclusion on.
	meters []meter
	// adjustment is room for the calls that give something back.
	adjustment count.Op
}

// progress is who a ticket's request is from, and how far it has come.
type progress struct {
	engine  *Engine
	who     rules.Request
	cost    int64
	earlier *Ticket
	// unknownChoice is set once the policy that the client chose has proved unknown.
	instant, endsSoon, clientChose, unknownChoice bool
	// start is when the request came, and waited how long it stood in queues.
	start  Instant
	waited time.Duration

	outcome limiter.Outcome
	set     *rules.LimitSet
	// followsAccount is set if the subject's quotas follow the account's anchor.
	followsAccount bool
	// carried marks the limits whose whole cost an earlier ticket settles. It is nil without one.
	carried []bool
	place   failover.Place

	mu sync.Mutex
	// concluded is set once the outcome is final.
	concluded, finished bool
	// forwarded is the receipt of the route that the request went on to, until this one's is made.
	forwarded  *limiter.Receipt
	settlement settlement
}

// NewTicket returns a zero ticket, which may be one that was recycled.
func (e *Engine) NewTicket() *Ticket {
	if t, ok := e.tickets.Get().(*Ticket); ok {
		return t
	}
	return new(Ticket)
}

// Recycle takes back a finished ticket, which nothing may use any more.
func (e *Engine) Recycle(t *Ticket) {
	if t.settlement.delayed.shared {
		return
	}
	t.progress = progress{}
	t.op.Charges, t.op.Look, t.op.Allowed = t.op.Charges[:0], false, false
	t.terms, t.tallies, t.headrooms, t.meters = t.terms[:0], t.tallies[:0], t.headrooms[:0], t.meters[:0]
	e.tickets.Put(t)
}

// Decided reports whether Admit has given the ticket a result.
func (t *Ticket) Decided() bool { return t.set != nil }

// NeedsFinish reports whether the arguments of Finish can matter.
func (t *Ticket) NeedsFinish() bool {
	return t.set != nil && (t.set.NeedsFinish || t.engine.onFinished != nil)
}

// Rejected reports whether a limit refused the request, or its plan denied it.
func (t *Ticket) Rejected() bool { return t.outcome == limiter.Refused || t.outcome == limiter.Denied }

// UnknownChoice reports whether the client chose a policy that the catalog lacks.
func (t *Ticket) UnknownChoice() bool { return t.unknownChoice }

// Result returns what the limits said of a decided request.
func (t *Ticket) Result() *result.Result {
	return result.New(t.outcome, t.place != failover.Nowhere, t.op.Time.Wall, t.set, t.op.Charges, t.terms...)
}

// Statuses returns the tier of a decided request, whether that is denied, and what
// its limits had left when it was decided or last settled.
func (t *Ticket) Statuses() (tier string, denied bool, limits []limiter.Status) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flushLocked()
	r := t.Result()
	return r.Tier(), t.set.TierDenied, r.Statuses()
}

// spent reports whether the admission charged the limit of this index.
func (t *Ticket) spent(i int) bool {
	return t.outcome == limiter.Allowed && t.op.Charges[i].Fits && t.op.Charges[i].Cost > 0
}
