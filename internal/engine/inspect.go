package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/failover"
	"github.com/ratelimit/ratelimit/internal/result"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/internal/usage"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

// ErrUnavailable says that the limiter could not decide.
var ErrUnavailable = errors.New("ratelimit: unavailable: the limiter is draining, or its counter is down")

// inspectChunk keeps each look at a remote counter short.
const inspectChunk = 128

// A TierReason is why a caller has a tier.
type TierReason string

// The reasons.
const (
	TierOfAnonymous  TierReason = "anonymous"
	TierFromOverride TierReason = "override"
	TierFromClaim    TierReason = "claim"
	TierByDefault    TierReason = "default"
)

// A Standing is all that applies to one caller.
type Standing struct {
	Tier   string
	Reason TierReason
	// TierSetBy is the override that chose the tier, if one did.
	TierSetBy *tiers.Override
	// Seats and Next are as in [rules.Caller].
	Seats int64
	Next  *tiers.Scheduled
	// Denied is true if the tier is denied. DeniedPolicies names those whose routes it may not use.
	Denied         bool
	DeniedPolicies []string
	// Limits holds the tier's own, then each policy's by name, shadow limits too.
	Limits []LimitStanding
}

// A LimitStanding is one limit's live use.
type LimitStanding struct {
	// Limit is shared, and must not be changed. Its defaults are filled in.
	Limit  *rules.Limit
	Owner  count.Owner
	Status limiter.Status
	// Wait is the time until what [Engine.InspectNeeds] was asked about would fit, if it ever will.
	Wait time.Duration
	// Unknown is true if the limit counts by an address or a key that was not
	// given. Status then shows no use.
	Unknown bool
}

// Inspect says where a caller stands, and spends nothing. It ignores the
// request's Policy. The keyer may be nil.
func (e *Engine) Inspect(request limiter.Request, keyer Keyer) (Standing, error) {
	return e.inspect(request, keyer, func(string) int64 { return 0 })
}

// InspectNeeds is Inspect that also finds how long a request would have to wait, as
// Retry-After does. needs has what it takes of each limit, by name, where that is more than 1.
func (e *Engine) InspectNeeds(request limiter.Request, needs map[string]int64) (Standing, error) {
	return e.inspect(request, nil, func(limit string) int64 { return min(max(needs[limit], 1), count.MaxCost) })
}

func (e *Engine) inspect(request limiter.Request, keyer Keyer, need func(limit string) int64) (Standing, error) {
	e.delayed.flushCaller(&request)
	who := rules.Request{Request: request, Keyer: keyer}
	now, snapshot := e.clock.Now(), e.snapshot()
	caller := snapshot.Resolve(&request, now.Wall)
	standing := Standing{
		Tier: caller.Tier(), Reason: tierReason(snapshot, &caller, request), TierSetBy: caller.TierSetBy,
		Seats: caller.Seats(), Next: caller.Next, Denied: caller.Denied(),
	}

	var charges []count.Charge
	var bases []usage.Basis
	for _, policy := range append([]string{""}, snapshot.Policies()...) {
		set, _ := snapshot.Limits(&caller, policy)
		if set.Denied && policy != "" {
			standing.DeniedPolicies = append(standing.DeniedPolicies, policy)
		}
		for _, l := range set.Limits {
			if owner, _ := l.SplitName(); owner != policy {
				continue
			}
			var c count.Charge
			known := who.PointLook(&c, l, &caller)
			if l.Rule.Kind != count.Concurrency {
				c.Cost = need(l.Name)
			}
			var basis usage.Basis
			if l.Rule.Kind == count.Quota {
				basis = e.applyTerms(l, &c, &caller, now.Wall)
			}
			charges, bases = append(charges, c), append(bases, basis)
			standing.Limits = append(standing.Limits, LimitStanding{Limit: l, Owner: c.Owner, Unknown: !known})
		}
	}

	// at is the counter's own time, by which its periods end.
	at := now.Wall
	for chunk := range slices.Chunk(charges, inspectChunk) {
		op := count.Op{Charges: chunk, Look: true, Time: now}
		if e.counter.Take(&op) == failover.Nowhere {
			return standing, ErrUnavailable
		}
		at = op.Time.Wall
	}
	for i := range charges {
		c, ls := &charges[i], &standing.Limits[i]
		if ls.Unknown {
			c.Result = count.Result{}
		} else if c.Rule.Kind == count.Quota && e.recorder != nil {
			e.recorder.Looked(bases[i], c, at)
		}
		ls.Status = result.OfCharge(ls.Limit, c, bases[i].Terms).Status()
		if c.Wait != count.Never {
			ls.Wait = count.Duration(c.Wait)
		}
	}
	return standing, nil
}

func tierReason(s *rules.Snapshot, caller *rules.Caller, request limiter.Request) TierReason {
	switch {
	case request.Subject == "" && request.Account == "":
		return TierOfAnonymous
	case caller.TierSetBy != nil:
		return TierFromOverride
	case s.KnowsClaim(request.Tier):
		return TierFromClaim
	default:
		return TierByDefault
	}
}

// Usage is Inspect as customers may see it: without shadow or hidden limits, or those
// whose counter is not known.
func (e *Engine) Usage(request limiter.Request, keyer Keyer) (limiter.Usage, error) {
	standing, err := e.Inspect(request, keyer)
	shown := limiter.Usage{
		Subject: request.Subject, Account: request.Account, Address: request.Address,
		Tier: standing.Tier, ClaimedTier: request.Tier, Seats: standing.Seats, Denied: standing.Denied,
	}
	if next := standing.Next; next != nil {
		shown.NextAt, shown.NextTier, shown.NextSeats = next.At, next.Tier, next.Seats
	}
	if err != nil {
		return shown, err
	}
	for _, ls := range standing.Limits {
		if !ls.Unknown && ls.Limit.Shown() {
			shown.Limits = append(shown.Limits, ls.Status)
		}
	}
	return shown, nil
}

// TierOf returns the tier that a request has now, and whether it is denied.
func (e *Engine) TierOf(request limiter.Request) (tier string, denied bool) {
	caller := e.snapshot().Resolve(&request, e.clock.Now().Wall)
	return caller.Tier(), caller.Denied()
}
