// Package tiers is the catalog: which tiers exist, what each allows, which
// policies routes can name, and the overrides of single customers.
package tiers

import (
	"cmp"
	"time"

	"github.com/ratelimit/ratelimit/internal/seal"
	"github.com/ratelimit/ratelimit/limiter"
)

// A Source is where a limiter finds its catalog: a *gormstore.Store, or a
// *[Catalog] for a fixed one. The interface is sealed, so that it can grow.
type Source interface {
	seal.Source
}

type isSource = seal.IsSource

// A Catalog holds tiers, policies and overrides. Names in it are lower-case.
type Catalog struct {
	isSource

	// DefaultTier applies to callers who claim no known tier, and to
	// anonymous callers unless there is a tier named "anonymous".
	DefaultTier string
	Tiers       map[string]Tier
	Policies    map[string]Policy
	Overrides   []Override
}

// A Tier is a plan that callers subscribe to.
type Tier struct {
	// Rank decides between several tiers that one token claims: the highest wins.
	Rank int
	// Unlimited stands in for Limits. Policies still apply.
	Unlimited bool
	Limits    []limiter.Limit
	// Deny stands in for Limits. The tier's callers are refused everywhere but
	// under a policy with AllowDenied.
	Deny bool
}

// A Policy holds the limits of the routes that name it.
type Policy struct {
	// Limits apply to every tier that Tiers does not list.
	Limits []limiter.Limit
	// Tiers replaces Limits for some tiers.
	Tiers map[string]PolicyTier
	// Skip names tier limits that do not apply on the policy's routes.
	Skip []string
	// Deny stands in for Limits. It refuses every tier that Tiers does not list.
	Deny bool
	// AllowDenied lets in the callers of a tier that has Deny, so that a
	// suspended customer can pay. It does not lift the policy's own denials.
	AllowDenied bool
}

// A PolicyTier is what a policy allows one tier.
type PolicyTier struct {
	// Unlimited stands in for Limits. The tier's own limits still apply.
	Unlimited bool
	Limits    []limiter.Limit
	// Deny stands in for Limits. It refuses the tier on the policy's routes.
	Deny bool
}

// A Customer is a subject or an account: exactly one field is set. The two are
// separate namespaces, compared byte for byte.
type Customer struct {
	Subject string
	Account string
}

// An Override changes the tier or the limits of one customer, who has at most
// one that lasts and one that expires. Zero fields change nothing.
type Override struct {
	Customer
	// Tier beats the tier that the token claims.
	Tier string
	// Limits replace those of the same name, and add the others.
	Limits []limiter.Limit
	// Seats multiplies the customer's own limits that are per seat. Without any, there is one.
	Seats int64
	// Extras come on top of whichever limits of their names apply.
	Extras []Extra
	// Next is a change of tier or seats that takes effect by itself. Only a lasting override has one.
	Next Scheduled
	// Anchor is a billing date, which monthly and yearly quotas follow.
	Anchor time.Time
	// Expires is zero for a lasting override.
	Expires time.Time
	Note    string
}

// AsOf returns the override as it stands at a time: from Next.At on, with the
// scheduled tier and seats as its own, and no Next.
func (o Override) AsOf(now time.Time) Override {
	if !o.Next.At.IsZero() && !now.Before(o.Next.At) {
		o.Tier, o.Seats, o.Next = cmp.Or(o.Next.Tier, o.Tier), cmp.Or(o.Next.Seats, o.Seats), Scheduled{}
	}
	return o
}

// A Scheduled change stands in for an override's own tier and seats from a given
// time on. An empty Tier or zero Seats stays as it is. The zero value is no change.
type Scheduled struct {
	At    time.Time
	Tier  string
	Seats int64
}

// An Extra changes whichever limit of its name applies to a customer, whatever their
// tier, and does nothing where none does.
type Extra struct {
	// Name is as in the headers: "monthly", or "search.burst" in a policy.
	Name string
	// Add comes on top of the limit's amount, in each window or period.
	Add int64
	// MaxOverage replaces the quota's own, if the customer owns its counter. Nil leaves
	// that as it is, and zero allows no overage. Only a lasting override can set it.
	MaxOverage *int64
}
