package gormstore

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/tiers"
)

var errEmpty = fmt.Errorf("the catalog was %w, as the tables are empty; call Seed, or run `ratelimit apply FILE`", ErrNotFound)

// planRows are the stored default tier, tiers and policies.
type planRows struct {
	items map[Key]*content
	// spellings are the ways in which the rows write each item's name.
	spellings map[Key][]string
}

// readPlans locks the rows if it is about to replace them, so that a plain
// UPDATE either comes first and is seen, or waits.
func (t *tx) readPlans(lock bool) (planRows, error) {
	p := planRows{items: map[Key]*content{}, spellings: map[Key][]string{}}
	var name, policy string
	var c content
	var limit limitRow

	err := t.each("SELECT default_tier FROM ratelimit_settings"+t.locking(lock), nil, values{text(&name)}, func() {
		if name != "" {
			p.items[Key{Kind: KindDefaultTier}] = &content{Tier: name}
		}
	})
	if err != nil {
		return p, err
	}
	err = t.each("SELECT name, tier_rank, unlimited FROM ratelimit_tiers ORDER BY name"+t.locking(lock), nil,
		values{text(&name), text(&c.Rank), text(&c.Unlimited)},
		func() { p.addOwner(KindTier, name, content{Rank: c.Rank, Unlimited: c.Unlimited}) })
	if err != nil {
		return p, err
	}
	err = t.each("SELECT name, skip_limits, unlimited_tiers FROM ratelimit_policies ORDER BY name"+t.locking(lock), nil,
		values{text(&name), text(&c.Skip), text(&c.UnlimitedTiers)},
		func() { p.addOwner(KindPolicy, name, content{Skip: c.Skip, UnlimitedTiers: c.UnlimitedTiers}) })
	if err != nil {
		return p, err
	}
	err = t.each("SELECT tier, policy, "+limitColumns+" FROM ratelimit_limits ORDER BY sort_order, name, tier"+t.locking(lock), nil,
		append(values{text(&name), text(&policy)}, limit.dest()...),
		func() { p.addLimit(name, policy, limit) })
	return p, err
}

func (p planRows) keyOf(kind Kind, spelling string) Key {
	key := Key{Kind: kind, Name: catalogtext.Name(spelling)}
	if !slices.Contains(p.spellings[key], spelling) {
		p.spellings[key] = append(p.spellings[key], spelling)
	}
	return key
}

func (p planRows) addOwner(kind Kind, name string, c content) {
	key := p.keyOf(kind, name)
	c.Duplicated = p.items[key] != nil
	p.items[key] = &c
}

func (p planRows) addLimit(tier, policy string, row limitRow) {
	var key Key
	if policy == "" {
		key = p.keyOf(KindTier, tier)
	} else {
		key, row.tier = p.keyOf(KindPolicy, policy), catalogtext.Name(tier)
	}
	if p.items[key] == nil {
		p.items[key] = &content{Orphaned: true}
	}
	p.items[key].Limits = append(p.items[key].Limits, row)
}

func (p planRows) empty() bool { return len(p.spellings) == 0 }

func (p planRows) digests() map[Key]digest {
	digests := make(map[Key]digest, len(p.items))
	for key, c := range p.items {
		digests[key] = c.digest()
	}
	return digests
}

// sortedKeys puts tiers first and the default tier last, so that history
// shows a tier before what refers to it.
func sortedKeys(items map[Key]*content) []Key {
	return slices.SortedFunc(maps.Keys(items), func(a, b Key) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Name, b.Name))
	})
}

// catalog returns all that can be read, and every problem.
func (p planRows) catalog() (*tiers.Catalog, tiers.Problems) {
	catalog := &tiers.Catalog{}
	var problems tiers.Problems
	for _, key := range sortedKeys(p.items) {
		item, found := decode(key, p.items[key])
		problems = append(problems, found...)
		if !p.items[key].Orphaned {
			item.putIn(catalog)
		}
	}
	return catalog, withValidation(problems, catalog.Validate())
}

// checked is catalog with an error fit for those who read the tables.
func (p planRows) checked() (*tiers.Catalog, error) {
	if p.empty() {
		return &tiers.Catalog{}, errEmpty
	}
	catalog, problems := p.catalog()
	return catalog, plansError(problems)
}

// writePlan replaces one item's rows with canonical ones, or with none.
func (t *tx) writePlan(stored planRows, key Key, c *content) error {
	if key.Kind == KindDefaultTier {
		return t.insert("ratelimit_settings", "id, default_tier", []values{{1, c.Tier}}, t.onConflict("id", "default_tier"))
	}
	table, limitsOf := "ratelimit_tiers", "policy = '' AND tier = ?"
	if key.Kind == KindPolicy {
		table, limitsOf = "ratelimit_policies", "policy <> '' AND policy = ?"
	}
	for _, spelling := range stored.spellings[key] {
		if err := t.exec("DELETE FROM "+table+" WHERE name = ?", spelling); err != nil {
			return err
		}
		if err := t.exec("DELETE FROM ratelimit_limits WHERE "+limitsOf, spelling); err != nil {
			return err
		}
	}
	if c == nil {
		return nil
	}

	columns, row := "name, tier_rank, unlimited", values{key.Name, nullNumber(c.Rank).Int64, c.Unlimited != ""}
	if key.Kind == KindPolicy {
		columns, row = "name, skip_limits, unlimited_tiers", values{key.Name, nullText(c.Skip), nullText(c.UnlimitedTiers)}
	}
	if err := t.insert(table, columns, []values{row}, ""); err != nil {
		return err
	}
	var limits []values
	listed := map[string]int{}
	for _, limit := range c.Limits {
		tier, policy := key.Name, ""
		if key.Kind == KindPolicy {
			tier, policy = limit.tier, key.Name
		}
		limits = append(limits, limit.values(listed[tier], tier, policy))
		listed[tier]++
	}
	return t.insert("ratelimit_limits", "tier, policy, sort_order, "+limitColumns, limits, "")
}
