package gormstore

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

// This file keeps credits from being left without a quota to be spent on. Adding a
// credit and editing the catalog both hold the catalog's lock, so neither can slip
// past the other's check.

// takesCredits reports whether credits can be spent under a limit.
func takesCredits(l limiter.Limit) bool {
	return l.Algorithm == limiter.Quota && !l.Shadow && (l.By == "" || l.By == limiter.ByCaller || l.By == limiter.ByAccount)
}

// creditQuotas returns the names, as headers show them, of the quotas in tiers and
// policies that take credits. Any customer may come to be on any tier.
func creditQuotas(plans *tiers.Catalog) map[string]bool {
	names := map[string]bool{}
	eachLimit(plans, func(name string, l limiter.Limit) {
		if takesCredits(l) {
			names[name] = true
		}
	})
	return names
}

// quotaOwners are the customers who can own a counter of the quotas of one name.
type quotaOwners struct {
	// Only tokens say who belongs to an account. So an account's quota by caller may be
	// any subject's, and a subject's quota by account may be any account's.
	anySubject, anyAccount bool
	named                  map[tiers.Customer]bool
}

// ownersOf returns who can own the quotas of that name which the overrides set.
func ownersOf(name string, overrides map[Key]tiers.Override, now time.Time) quotaOwners {
	owners := quotaOwners{named: map[tiers.Customer]bool{}}
	for key, o := range overrides {
		for _, l := range o.Limits {
			if l.Name != name || !takesCredits(l) || key.Temporary && !o.Expires.After(now) {
				continue
			}
			owners.named[key.Customer] = true
			ofAccount, byAccount := key.Customer.Account != "", l.By == limiter.ByAccount
			owners.anySubject = owners.anySubject || ofAccount && !byAccount
			owners.anyAccount = owners.anyAccount || !ofAccount && byAccount
		}
	}
	return owners
}

func (o quotaOwners) include(c tiers.Customer) bool {
	return o.named[c] || c.Subject != "" && o.anySubject || c.Account != "" && o.anyAccount
}

// overridesOf returns what can be read of the rows.
func overridesOf(rows []overrideRow) map[Key]tiers.Override {
	overrides := make(map[Key]tiers.Override, len(rows))
	for _, row := range rows {
		item, _ := decode(row.key, row.content)
		overrides[row.key] = item.Override
	}
	return overrides
}

// overridesWithLimit returns the stored overrides that have a limit of that name.
func (t *tx) overridesWithLimit(name string) (map[Key]tiers.Override, error) {
	rows, err := t.overridesByID(func(column string) condition {
		return condition{column + " IN (SELECT override_id FROM ratelimit_override_limits WHERE LOWER(TRIM(name)) = ?)", values{name}}
	})
	return overridesOf(rows), err
}

// checkQuotaApplies refuses a credit that the customer has no quota to spend on. It
// searches every override only if the plans and the customer's own have none.
func (t *tx) checkQuotaApplies(key balanceKey, now time.Time) error {
	stored, err := t.readPlans(false)
	if err != nil {
		return err
	}
	plans, _ := stored.catalog()
	inPlans := creditQuotas(plans)
	if inPlans[key.limit] {
		return nil
	}
	own, err := t.findOverrides([]Key{overrideKey(key.customer, false)}, false)
	if err != nil || ownersOf(key.limit, overridesOf(slices.Collect(maps.Values(own))), now).include(key.customer) {
		return err
	}
	all, err := t.overridesWithLimit(key.limit)
	if err != nil || ownersOf(key.limit, all, now).include(key.customer) {
		return err
	}
	fix := "add one to a tier, a policy or the customer's override first"
	if names := slices.Sorted(maps.Keys(inPlans)); len(names) > 0 {
		fix = "use one such as " + catalogtext.OneOf(names[:min(len(names), 10)])
	}
	return creditProblem("limit", "the customer can have no quota %s that counts by caller or account and is not a shadow; %s", catalogtext.Quote(key.limit), fix)
}

// A catalogEdit is what a write would do to the catalog, before it is made.
type catalogEdit struct {
	// before and after are the creditQuotas of the tiers and policies.
	before, after map[string]bool
	// overrides replace the stored ones. One that is deleted is empty.
	overrides map[Key]tiers.Override
}

// checkStagedCredits is checkCreditsKeepQuotas for staged changes. It reads nothing
// unless they take a quota out of the plans or out of an override.
func (t *tx) checkStagedCredits(before, after map[string]bool, overrides []change, now time.Time) error {
	edit := catalogEdit{before, after, map[Key]tiers.Override{}}
	names := slices.Collect(maps.Keys(before))
	read := func(key Key, c *content) (item Item) {
		if c != nil {
			item, _ = decode(key, c)
		}
		return item
	}
	for _, c := range overrides {
		was, will := read(c.key, c.before).Override, read(c.key, c.after).Override
		edit.overrides[c.key] = will
		inForce := !c.key.Temporary || will.Expires.After(now)
		for _, l := range was.Limits {
			stays := func(kept limiter.Limit) bool { return kept.Name == l.Name && kept.By == l.By && takesCredits(kept) }
			if takesCredits(l) && (!inForce || !slices.ContainsFunc(will.Limits, stays)) {
				names = append(names, l.Name)
			}
		}
	}
	return t.checkCreditsKeepQuotas(names, edit, now)
}

// checkAppliedCredits is checkCreditsKeepQuotas for an Apply of the catalog.
func (t *tx) checkAppliedCredits(stored planRows, catalog *tiers.Catalog) error {
	now := time.Now()
	live := liveCredits(always, now.UnixMicro())
	names, err := queryColumn[string](t, "SELECT DISTINCT limit_name FROM ratelimit_credits WHERE "+live.sql, live.args)
	if err != nil || len(names) == 0 {
		return err
	}
	plans, _ := stored.catalog()
	edit := catalogEdit{creditQuotas(plans), creditQuotas(catalog), make(map[Key]tiers.Override, len(catalog.Overrides))}
	for _, o := range catalog.Overrides {
		edit.overrides[keyOf(o)] = o
	}
	return t.checkCreditsKeepQuotas(names, edit, now)
}

// checkCreditsKeepQuotas returns ErrInUse if the edit takes the last quota of one of
// the names from a customer who has credits left for it. One who has none already,
// because an override has expired, holds nothing up.
func (t *tx) checkCreditsKeepQuotas(names []string, edit catalogEdit, now time.Time) error {
	var reasons []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if edit.after[name] {
			continue
		}
		holders, err := t.creditHolders(name, now)
		if err != nil {
			return err
		}
		if len(holders) == 0 {
			continue
		}
		overrides, err := t.overridesWithLimit(name)
		if err != nil {
			return err
		}
		before := ownersOf(name, overrides, now)
		maps.Copy(overrides, edit.overrides)
		after := ownersOf(name, overrides, now)
		losers := slices.DeleteFunc(holders, func(c tiers.Customer) bool {
			return after.include(c) || !edit.before[name] && !before.include(c)
		})
		if len(losers) > 0 {
			reasons = append(reasons, fmt.Sprintf("the quota %s has credits left for %s", catalogtext.Quote(name), listCustomers(losers)))
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %s; keep an enforced quota of that name, by caller or account, or void the credits first", ErrInUse, strings.Join(reasons, "; "))
}

// creditHolders returns the customers who have credits left for a quota, in order.
func (t *tx) creditHolders(name string, now time.Time) ([]tiers.Customer, error) {
	where := liveCredits(condition{"limit_name = ?", values{name}}, now.UnixMicro())
	var holders []tiers.Customer
	var c tiers.Customer
	err := t.eachRow("SELECT DISTINCT subject, account FROM ratelimit_credits WHERE "+where.sql+" ORDER BY subject, account", where.args,
		values{customerID(&c.Subject), customerID(&c.Account)}, func() { holders = append(holders, c) })
	return holders, err
}

// listCustomers names the first few of the customers, and counts the rest.
func listCustomers(customers []tiers.Customer) string {
	const maxNamed = 10
	var names []string
	for _, c := range customers[:min(len(customers), maxNamed)] {
		names = append(names, describeCustomer(c))
	}
	if more := len(customers) - maxNamed; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
