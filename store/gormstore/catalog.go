package gormstore

import (
	"cmp"
	"context"
	"slices"

	"github.com/ratelimit/ratelimit/tiers"
)

// Seed fills a database that has no tiers or policies yet, and otherwise does
// nothing, so every instance can call it at every start. An invalid catalog is
// an error either way.
func (s *Store) Seed(ctx context.Context, catalog *tiers.Catalog) error {
	if err := catalog.Validate(); err != nil {
		return wrap("seeding", err)
	}
	// Looking first lets an instance start while someone else holds the lock.
	var seen planRows
	err := s.db.read(ctx, func(t *tx) (err error) {
		seen, err = t.readPlans(false)
		return err
	})
	if err != nil || !seen.empty() {
		return wrap("seeding", err)
	}
	return wrap("seeding", s.edit(ctx, func(e *editor) error {
		stored, err := e.readPlans(false)
		if err != nil || !stored.empty() {
			return err
		}
		return e.apply(stored, catalog)
	}))
}

// Apply makes the tiers and policies equal to the catalog's, and sets the
// overrides that it lists, all in one transaction. Other overrides are left
// alone; if one needs a tier or a policy that the catalog lacks, the error is
// [ErrInUse], as it is for the last quota of a name that has credits left. Apply also
// replaces tiers and policies that have become invalid.
func (s *Store) Apply(ctx context.Context, catalog *tiers.Catalog) error {
	if err := catalog.Validate(); err != nil {
		return wrap("applying the catalog", err)
	}
	return wrap("applying the catalog", s.edit(ctx, func(e *editor) error {
		stored, err := e.readPlans(true)
		if err != nil {
			return err
		}
		return e.apply(stored, catalog)
	}))
}

// apply writes and logs whatever differs between the stored rows and the catalog.
func (e *editor) apply(stored planRows, catalog *tiers.Catalog) error {
	early, late, err := e.diffPlans(stored, catalog)
	if err != nil {
		return err
	}
	for _, c := range slices.Concat(early, late) {
		if err := e.writePlan(stored, c.key, c.after); err != nil {
			return err
		}
	}
	if err := e.log(early...); err != nil {
		return err
	}
	listed := indexOverrides(catalog)
	for batch := range slices.Chunk(catalog.Overrides, batchSize) {
		rows, changes, err := e.diffOverrides(stored, batch, listed, true)
		if err != nil {
			return err
		}
		if err := e.writeOverrides(rows, changes); err != nil {
			return err
		}
		if err := e.log(changes...); err != nil {
			return err
		}
	}
	return e.log(late...)
}

// Diff returns the changes that [Store.Apply] would make, or the error that it
// would return, and writes nothing. The changes have no ID, Time or Actor.
func (s *Store) Diff(ctx context.Context, catalog *tiers.Catalog) ([]Change, error) {
	if err := catalog.Validate(); err != nil {
		return nil, wrap("comparing the catalog", err)
	}
	var changes []change
	err := s.db.read(ctx, func(t *tx) error {
		stored, err := t.readPlans(false)
		if err != nil {
			return err
		}
		var late []change
		if changes, late, err = t.diffPlans(stored, catalog); err != nil {
			return err
		}
		listed := indexOverrides(catalog)
		for batch := range slices.Chunk(catalog.Overrides, batchSize) {
			_, more, err := t.diffOverrides(stored, batch, listed, false)
			if err != nil {
				return err
			}
			changes = append(changes, more...)
		}
		changes = append(changes, late...)
		return nil
	})
	if err != nil {
		return nil, wrap("comparing the catalog", err)
	}
	var exported []Change
	for _, c := range changes {
		exported = append(exported, c.exported())
	}
	return exported, nil
}

// diffPlans returns the changes that make the stored tiers and policies equal to
// the catalog's. The early ones go into the history before the changes to
// overrides. The late ones go after, because they take away something that others
// may have referred to. In that order most can be rolled back one by one, from the
// newest.
func (t *tx) diffPlans(stored planRows, catalog *tiers.Catalog) (early, late []change, err error) {
	if err := t.checkAppliedCredits(stored, catalog); err != nil {
		return nil, nil, err
	}
	wanted := map[Key]*content{}
	want := func(item Item) { wanted[item.Key] = encode(item) }
	want(Item{Key: Key{Kind: KindDefaultTier}, DefaultTier: catalog.DefaultTier})
	for name, tier := range catalog.Tiers {
		want(Item{Key: Key{Kind: KindTier, Name: name}, Tier: tier})
	}
	for name, policy := range catalog.Policies {
		want(Item{Key: Key{Kind: KindPolicy, Name: name}, Policy: policy})
	}

	for _, key := range sortedKeys(wanted) {
		if c := (change{key: key, before: canonical(key, stored.items[key]), after: wanted[key]}); !c.isNoOp() && !c.dropsTierLimit() {
			early = append(early, c)
		}
	}
	var deleted []Key
	for _, key := range slices.Backward(sortedKeys(stored.items)) {
		c := change{key: key, before: canonical(key, stored.items[key]), after: wanted[key]}
		if c.after == nil {
			deleted = append(deleted, key)
		}
		if c.after == nil || c.dropsTierLimit() {
			late = append(late, c)
		}
	}
	if len(deleted) == 0 {
		return early, late, nil
	}
	replaced := make(map[Key]bool, len(catalog.Overrides))
	for _, o := range catalog.Overrides {
		replaced[keyOf(o)] = true
	}
	return early, late, t.checkUnused(deleted, catalog, replaced)
}

// dropsTierLimit reports whether the change removes a limit from a tier, and with
// it a name that policies may skip.
func (c change) dropsTierLimit() bool {
	return c.key.Kind == KindTier && c.before != nil && slices.ContainsFunc(c.before.Limits, func(old limitRow) bool {
		return !slices.ContainsFunc(c.after.Limits, func(kept limitRow) bool { return kept.name() == old.name() })
	})
}

func keyOf(o tiers.Override) Key { return overrideKey(o.Customer, !o.Expires.IsZero()) }

// An indexedCatalog is a catalog whose overrides can be looked up.
type indexedCatalog struct {
	*tiers.Catalog
	positions map[overrideSlot]int
}

func indexOverrides(catalog *tiers.Catalog) indexedCatalog {
	positions := make(map[overrideSlot]int, len(catalog.Overrides))
	for i, o := range catalog.Overrides {
		positions[slotOf(keyOf(o))] = i
	}
	return indexedCatalog{catalog, positions}
}

// override returns the content of an override, or nil if the catalog does not list it.
func (c indexedCatalog) override(key Key) *content {
	i, ok := c.positions[slotOf(key)]
	if !ok {
		return nil
	}
	return encode(Item{Key: key, Override: c.Overrides[i]})
}

// diffOverrides returns the stored rows of the wanted overrides, and the changes
// that make those as wanted.
func (t *tx) diffOverrides(plans planRows, wanted []tiers.Override, listed indexedCatalog, lock bool) (map[Key]overrideRow, []change, error) {
	keys := make([]Key, len(wanted))
	for i, o := range wanted {
		keys[i] = keyOf(o)
	}
	stored, err := t.findOverrides(keys, lock)
	if err != nil {
		return nil, nil, err
	}
	var changes []change
	for i, key := range keys {
		c := change{key: key, before: canonical(key, stored[key].content), after: encode(Item{Key: key, Override: wanted[i]})}
		if c.isNoOp() {
			continue
		}
		// An empty database may be given an export, whose extras can have outlived their limits.
		if c.after.Extras != "" && !plans.empty() {
			other := key.otherOverride()
			if err := t.checkNewExtras(c, listed.Catalog, cmp.Or(listed.override(other), stored[other].content)); err != nil {
				return nil, nil, err
			}
		}
		changes = append(changes, c)
	}
	return stored, changes, nil
}

// Plans returns the default tier, the tiers and the policies, without reading
// any override. Its errors are those of [Store.Catalog].
func (s *Store) Plans(ctx context.Context) (*tiers.Catalog, error) {
	var stored planRows
	err := s.db.read(ctx, func(t *tx) (err error) {
		stored, err = t.readPlans(false)
		return err
	})
	if err != nil {
		return nil, wrap("reading the catalog", err)
	}
	catalog, err := stored.checked()
	return catalog, wrap("reading the catalog", err)
}

// Catalog returns everything as of one moment, with the overrides of accounts
// and then of subjects in order. Applying it changes nothing.
//
// An empty database gives an empty catalog and [ErrNotFound]. Invalid rows give
// an error that names each of them, with the valid overrides and what could be
// read of the rest of the catalog.
func (s *Store) Catalog(ctx context.Context) (*tiers.Catalog, error) {
	var catalog *tiers.Catalog
	var invalid error
	err := s.db.read(ctx, func(t *tx) error {
		stored, err := t.readPlans(false)
		if err != nil {
			return err
		}
		if stored.empty() {
			catalog, invalid = stored.checked()
			return nil
		}
		var problems tiers.Problems
		catalog, problems = stored.catalog()
		var faults invalidRowsError
		faults.addPlans(problems)
		err = t.eachOverride(func(row overrideRow) {
			item, problems := checkOverride(catalog, row.key, row.content)
			if len(problems) == 0 {
				catalog.Overrides = append(catalog.Overrides, item.Override)
			}
			faults.addOverride(row.id, problems)
		})
		invalid = faults.orNil()
		return err
	})
	if err != nil {
		return nil, wrap("reading the catalog", err)
	}
	slices.SortFunc(catalog.Overrides, func(a, b tiers.Override) int {
		return cmp.Or(cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Account, b.Account), a.Expires.Compare(b.Expires))
	})
	return catalog, wrap("reading the catalog", invalid)
}
