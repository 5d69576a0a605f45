package engine

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/tiers"
)

const anonymousTier = "anonymous"

// A snapshot is all that requests read of the catalog. Apart from its caches
// it never changes, so they take no lock.
type snapshot struct {
	*book
	deals deals
	// dealPlans holds, by dealPlanKey, the plans that overrides alter.
	dealPlans sync.Map
}

// A book is the tiers and policies, which outlast changes to overrides.
type book struct {
	catalog *tiers.Catalog
	tiers   map[string]*tier
	// policies numbers the policies from 1; 0 is a route without one.
	policies               map[string]int
	defaultTier, anonymous *tier
	// missing holds the unknown policies that have been logged.
	missing sync.Map
}

type tier struct {
	name string
	rank int
	// plans is indexed by policy number, and filled on first use.
	plans []atomic.Pointer[Plan]
}

type dealPlanKey struct {
	tier      *tier
	policy    int
	overrides [maxOverrides]*tiers.Override
}

func newBook(catalog *tiers.Catalog) *book {
	b := &book{catalog: catalog, tiers: map[string]*tier{}, policies: map[string]int{}}
	for name := range catalog.Policies {
		b.policies[name] = len(b.policies) + 1
	}
	for name, t := range catalog.Tiers {
		b.tiers[name] = &tier{name: name, rank: t.Rank, plans: make([]atomic.Pointer[Plan], len(b.policies)+1)}
	}
	b.defaultTier = b.tiers[catalog.DefaultTier]
	if b.anonymous = b.tiers[anonymousTier]; b.anonymous == nil {
		b.anonymous = b.defaultTier
	}
	return b
}

// fixedSnapshot copies the catalog, which its owner is free to change.
func fixedSnapshot(source *tiers.Catalog) *snapshot {
	catalog := &tiers.Catalog{
		DefaultTier: source.DefaultTier, Tiers: maps.Clone(source.Tiers), Policies: maps.Clone(source.Policies),
	}
	for name, t := range catalog.Tiers {
		t.Limits = slices.Clone(t.Limits)
		catalog.Tiers[name] = t
	}
	for name, p := range catalog.Policies {
		p.Limits, p.Skip, p.Tiers = slices.Clone(p.Limits), slices.Clone(p.Skip), maps.Clone(p.Tiers)
		for tierName, t := range p.Tiers {
			t.Limits = slices.Clone(t.Limits)
			p.Tiers[tierName] = t
		}
		catalog.Policies[name] = p
	}
	changes := make([]feed.OverrideChange, len(source.Overrides))
	for i, o := range source.Overrides {
		o.Limits = slices.Clone(o.Limits)
		changes[i] = feed.OverrideChange{Customer: o.Customer, Temporary: !o.Expires.IsZero(), Override: &o}
	}
	return &snapshot{book: newBook(catalog), deals: deals{}.with(changes)}
}

// claimedTier returns the known tier of highest rank that a claim lists, or
// nil. Equal ranks go by name, so that the claim's order does not matter.
func (b *book) claimedTier(claim string) *tier {
	if t := b.tiers[claim]; t != nil {
		return t
	}
	var best *tier
	for name := range strings.FieldsFuncSeq(claim, func(r rune) bool { return r == ',' || r == ' ' }) {
		t := b.tiers[strings.ToLower(name)]
		if t != nil && (best == nil || t.rank > best.rank || t.rank == best.rank && t.name < best.name) {
			best = t
		}
	}
	return best
}

// terms are what the catalog says of one caller at one time.
type terms struct {
	tier *tier
	// tierSetBy is the override that chose the tier, if one did.
	tierSetBy *tiers.Override
	// anchor is the last one laid on, and accountAnchor the account's own.
	anchor, accountAnchor int64
	// overrides starts with those that have limits, in the order of laying on.
	overrides [maxOverrides]*tiers.Override
}

func (s *snapshot) findTerms(t *terms, subject, account, claim string, now int64) {
	if subject == "" && account == "" {
		t.tier = s.anonymous
		return
	}
	if s.deals.size > 0 {
		s.layDeal(t, tiers.Customer{Account: account}, now)
		t.accountAnchor = t.anchor
		s.layDeal(t, tiers.Customer{Subject: subject}, now)
	}
	if t.tier == nil && claim != "" {
		t.tier = s.claimedTier(claim)
	}
	if t.tier == nil {
		t.tier = s.defaultTier
	}
}

func (s *snapshot) layDeal(t *terms, customer tiers.Customer, now int64) {
	if customer == (tiers.Customer{}) {
		return
	}
	for _, o := range s.deals.of(customer) {
		if o == nil || !o.Expires.IsZero() && o.Expires.UnixMicro() <= now {
			continue
		}
		if named := s.tiers[o.Tier]; named != nil {
			t.tier, t.tierSetBy = named, o
		}
		if !o.Anchor.IsZero() {
			t.anchor = o.Anchor.UnixMicro()
		}
		if len(o.Limits) > 0 {
			t.overrides[slices.Index(t.overrides[:], nil)] = o
		}
	}
}

// plan returns the limits under the terms on a policy's routes. For a policy
// that the catalog lacks it returns the tier's own, and false.
func (s *snapshot) plan(c *compiler, t *terms, policy string) (plan *Plan, known bool) {
	number, known := 0, true
	if policy != "" {
		if number, known = s.policies[policy]; !known {
			policy = ""
		}
	}
	if t.overrides[0] != nil {
		return s.dealPlan(c, dealPlanKey{t.tier, number, t.overrides}, policy), known
	}
	if plan = t.tier.plans[number].Load(); plan == nil {
		plan = c.compile(t.tier.name, s.catalog.Resolve(t.tier.name, policy))
		t.tier.plans[number].Store(plan)
	}
	return plan, known
}

func (s *snapshot) dealPlan(c *compiler, key dealPlanKey, policy string) *Plan {
	if cached, ok := s.dealPlans.Load(key); ok {
		return cached.(*Plan)
	}
	plan := c.compile(key.tier.name, s.catalog.Resolve(key.tier.name, policy, key.overrides[:]...))
	s.dealPlans.Store(key, plan)
	return plan
}
