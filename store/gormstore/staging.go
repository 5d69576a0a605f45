package gormstore

import (
	"fmt"
	"slices"

	"github.com/ratelimit/ratelimit/tiers"
)

// A staging collects changes to some items, and saves them together. Only their
// end result has to be valid.
type staging struct {
	editor *editor

	// These are as they were before the changes.
	stored    planRows
	plans     *tiers.Catalog
	problems  tiers.Problems
	faults    []fault
	tierless  bool
	quotas    map[string]bool
	overrides map[Key]overrideRow

	// steps are the changes for the history, in order.
	steps []change
	// wanted has each changed item's last content.
	wanted map[Key]*content
}

// stage reads and locks the items that are about to change.
func (e *editor) stage(keys []Key) (*staging, error) {
	overrides := slices.DeleteFunc(slices.Clone(keys), Key.isPlan)
	st := &staging{editor: e, wanted: map[Key]*content{}}
	var err error
	if st.stored, err = e.readPlans(e.trial == nil && len(overrides) < len(keys)); err != nil {
		return nil, err
	}
	st.plans, st.problems = st.stored.catalog()
	st.faults = faultsOf(st.plans, st.problems)
	st.tierless = len(st.plans.Tiers) == 0
	st.quotas = creditQuotas(st.plans)
	st.overrides, err = e.findOverrides(overrides, e.trial == nil)
	return st, err
}

// original returns an item's content before the changes, in canonical form.
func (st *staging) original(key Key) *content {
	if !key.isPlan() {
		return canonical(key, st.overrides[key].content)
	}
	return canonical(key, st.stored.items[key])
}

// current returns an item's content after the changes added so far.
func (st *staging) current(key Key) *content {
	if c, changed := st.wanted[key]; changed {
		return c
	}
	return st.original(key)
}

// add stages one more change.
func (st *staging) add(c change) {
	st.wanted[c.key] = c.after
	if !c.isNoOp() {
		st.steps = append(st.steps, c)
	}
}

// save checks, writes and logs the changes.
func (st *staging) save() error {
	var plans, overrides []change
	for _, key := range sortedKeys(st.wanted) {
		if c := (change{key: key, before: st.original(key), after: st.wanted[key]}); !key.isPlan() {
			overrides = append(overrides, c)
		} else {
			plans = append(plans, c)
		}
	}
	catalog, problems := st.plans, st.problems
	if len(plans) > 0 {
		catalog, problems = st.stored.with(plans).catalog()
		if err := st.checkPlans(plans, catalog, problems); err != nil {
			return err
		}
	}
	for _, c := range overrides {
		if err := st.checkOverride(c, catalog, problems); err != nil {
			return err
		}
	}
	if err := st.editor.checkStagedCredits(st.quotas, creditQuotas(catalog), overrides, st.editor.now); err != nil {
		return err
	}
	if trial := st.editor.trial; trial != nil {
		trial.keep(st.wanted)
		return nil
	}

	for _, c := range slices.DeleteFunc(plans, change.isNoOp) {
		if err := st.editor.writePlan(st.stored, c.key, c.after); err != nil {
			return err
		}
	}
	if err := st.editor.writeOverrides(st.overrides, slices.DeleteFunc(overrides, change.isNoOp)); err != nil {
		return err
	}
	return st.editor.log(st.steps...)
}

// checkPlans refuses changes to tiers and policies that leave a changed item
// invalid, or cause a fault in another. Faults that other items had before may
// remain only if the changes mend one, so that they can be mended one by one:
// instances would ignore any other change. The catalog and its problems are as the
// changes would leave them.
func (st *staging) checkPlans(changes []change, catalog *tiers.Catalog, problems tiers.Problems) error {
	var deleted []Key
	for _, c := range changes {
		if c.after == nil && c.key.Kind != KindDefaultTier {
			deleted = append(deleted, c.key)
		}
	}
	changed := make(map[Key]bool, len(st.wanted))
	for key := range st.wanted {
		changed[key] = true
	}
	if err := st.editor.checkUnused(deleted, catalog, changed); err != nil {
		return err
	}

	inChanged := func(p tiers.Problem) bool { return changed[ownerOf(p)] }
	faults := faultsOf(catalog, problems)
	caused := slices.Concat(
		slices.DeleteFunc(slices.Clone(problems), func(p tiers.Problem) bool { return !inChanged(p) }),
		slices.DeleteFunc(faultsNotIn(faults, st.faults), inChanged))
	if len(caused) > 0 {
		return caused
	}
	// The changed items are valid now, so any problem that they had is mended. An
	// empty database needs a tier before it can have a default one.
	mends := slices.ContainsFunc(st.problems, inChanged) || len(faultsNotIn(st.faults, faults)) > 0 || st.tierless
	if len(problems) > 0 && len(st.steps) > 0 && !mends {
		return fmt.Errorf("it would not take effect while other rows are invalid, so mend those first: %w", plansError(problems))
	}
	return nil
}

// checkOverride refuses an invalid override. Invalid tiers and policies do not
// stop it, so that billing goes on, unless it moves the customer to an invalid
// tier that the history has no record of: instances cannot be expected to hold a
// good version of that.
func (st *staging) checkOverride(c change, catalog *tiers.Catalog, planProblems tiers.Problems) error {
	if c.after == nil {
		return nil
	}
	if _, problems := checkOverride(catalog, c.key, c.after); len(problems) > 0 {
		return problems
	}
	// A rollback may bring back an extra that had outlived its limit.
	if undoing := len(st.steps) > 0 && st.steps[0].undoes != 0; !undoing {
		if err := st.editor.checkNewExtras(c, catalog, st.current(c.key.otherOverride())); err != nil {
			return err
		}
	}
	for _, name := range c.after.tierNames() {
		tier := Key{Kind: KindTier, Name: name}
		tierProblems := problemsIn(tier, slices.Clone(planProblems))
		if len(tierProblems) == 0 || slices.Contains(c.before.tierNames(), name) {
			continue
		}
		saved, err := st.editor.queryNumber("SELECT COUNT(*) FROM ratelimit_history WHERE kind = 'tier' AND name = ?", name)
		if err != nil {
			return err
		}
		if saved == 0 {
			return fmt.Errorf("%s is invalid and no valid version of it is on record, so mend it first: %w", tier, plansError(tierProblems))
		}
	}
	return nil
}
