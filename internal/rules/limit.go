// Package rules turns a catalog and a caller into the limits that a request is
// charged to, and says whose counters those are. It does no I/O and reads no clock.
package rules

import (
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

// A LimitSet is the limits of one tier on one policy's routes, worked out once.
// Requests share it, so nothing changes it or its limits.
type LimitSet struct {
	Tier   string
	Limits []*Limit
	// Denied is true if the tier may not use the routes at all. There are then no limits.
	Denied bool
	// TierDenied is true if the tier is denied, even where the policy lets it in.
	TierDenied bool
	// Meters names, once each, the meters that the limits count.
	Meters []string
	// HasQueue is true if any of the limits lets requests wait.
	HasQueue bool
	// HasQuota is true if any of them is a quota.
	HasQuota bool
	// NeedsFinish is false if the end of a request changes no counter and no record.
	NeedsFinish bool
}

func newLimitSet(tier string, limits []*Limit) *LimitSet {
	set := &LimitSet{Tier: tier, Limits: limits}
	for _, l := range limits {
		set.HasQueue = set.HasQueue || l.Queue.Size > 0
		if l.Meter != "" && !slices.Contains(set.Meters, l.Meter) {
			set.Meters = append(set.Meters, l.Meter)
		}
		set.HasQuota = set.HasQuota || l.Rule.Kind == count.Quota
		set.NeedsFinish = set.NeedsFinish || l.Rule.Kind == count.Quota || l.Rule.Kind == count.Concurrency || l.refunds != nil
	}
	return set
}

// A Limit is a limit in the form that requests use. Its Name is as in the
// headers, its defaults are filled in, and its amounts include seats and extras.
type Limit struct {
	limiter.Limit
	// Tier is the tier that the limit was compiled for.
	Tier string
	// AmountText is Amount in decimal.
	AmountText string
	// Cycle is how long a limit other than a quota takes to give its whole amount
	// again, in microseconds. For a bucket of 100 that gains 20 every 10 s, that is
	// 50 s. CycleText is the same in whole seconds, rounded up.
	Cycle     int64
	CycleText string
	// Override is the override that set the limit, or nil.
	Override *tiers.Override
	// PerRequest is true if the limit counts 1, whatever a request costs.
	PerRequest bool
	// Meter names the meter that the limit counts in place of cost, if any.
	Meter string
	// InPolicy is false for a tier's own limit.
	InPolicy bool
	// Rule counts the limit for a subject, an account or a key.
	Rule count.Rule
	// Smallest has the least allowances of the quotas that have this one's name.
	Smallest Smallest

	// sharedRule counts it for an address or for everybody. Under a tier's own
	// limits it has another ID, so that each tier has its own such counters.
	sharedRule count.Rule
	countedBy  countedBy
	keyName    string
	refunds    []statusRange
}

// Smallest holds the least allowance among some quotas, and among those of them that
// have overage. Either is [math.MaxInt64] if there is no such quota.
type Smallest struct{ OfAll, WithOverage int64 }

var noQuota = Smallest{math.MaxInt64, math.MaxInt64}

// with returns the least allowances once a quota is added.
func (s Smallest) with(quota *limiter.Limit) Smallest {
	if s.OfAll = min(s.OfAll, quota.Amount); quota.MaxOverage > 0 {
		s.WithOverage = min(s.WithOverage, quota.Amount)
	}
	return s
}

type statusRange struct{ first, last int }

// Shown reports whether customers may see the limit.
func (l *Limit) Shown() bool { return !l.Shadow && !l.Hidden }

// SplitName returns the limit's policy, empty for a tier's own limit, and its
// name there.
func (l *Limit) SplitName() (policy, name string) {
	if policy, name, ok := strings.Cut(l.Name, "."); ok {
		return policy, name
	}
	return "", l.Name
}

// cycleOf returns the Cycle of a limit that counts by the rule.
func cycleOf(r *count.Rule) int64 {
	if r.Kind != count.Bucket || r.Limit == 0 {
		return r.Window
	}
	hi, lo := bits.Mul64(uint64(r.Limit), uint64(r.Window))
	if hi >= uint64(r.Refill) {
		return count.MaxWait
	}
	whole, rest := bits.Div64(hi, lo, uint64(r.Refill))
	return int64(min(whole, uint64(count.MaxWait)) + min(rest, 1))
}

// Refunds reports whether the limit gives its charge back for a response status.
func (l *Limit) Refunds(status int) bool {
	return slices.ContainsFunc(l.refunds, func(r statusRange) bool { return r.first <= status && status <= r.last })
}

// FinalOnAdmission reports whether no settlement or refund can change what the
// limit charges when it admits a request.
func (l *Limit) FinalOnAdmission() bool { return l.PerRequest && l.refunds == nil }
