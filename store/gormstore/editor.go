package gormstore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ratelimit/ratelimit/internal/catalogtext"
	"github.com/ratelimit/ratelimit/tiers"
)

// A change takes one item from one canonical content to another.
type change struct {
	key           Key
	before, after *content
}

func (c change) idle() bool { return c.before.digest() == c.after.digest() }

// An editor is a transaction that holds the catalog's lock, and logs what it
// changes. Instances follow overrides by that log.
type editor struct {
	*tx
	actor string
	now   time.Time
	// revision is the ID of the newest change.
	revision int64
	undoes   int64
}

func (s *Store) edit(ctx context.Context, work func(*editor) error) error {
	changed := false
	err := s.db.write(ctx, historySequence, func(t *tx, revision int64) error {
		if _, err := t.checkSchema(); err != nil {
			return err
		}
		e := &editor{tx: t, actor: actorOf(ctx), now: time.Now().UTC().Truncate(time.Microsecond), revision: revision}
		if err := work(e); err != nil {
			return err
		}
		if changed = e.revision != revision; !changed {
			return nil
		}
		return t.advance(historySequence, e.revision)
	})
	if err == nil && changed {
		s.watchers.notify()
	}
	return err
}

func (e *editor) log(changes ...change) error {
	rows := make([]values, len(changes))
	for i, c := range changes {
		before, err := c.before.marshal()
		if err != nil {
			return err
		}
		after, err := c.after.marshal()
		if err != nil {
			return err
		}
		e.revision++
		rows[i] = values{e.revision, e.now.UnixMicro(), e.actor, string(c.key.Kind), c.key.Name,
			escape(c.key.Customer.Subject), escape(c.key.Customer.Account), c.key.slot(),
			nullText(before), nullText(after), nullID(e.undoes)}
	}
	return e.insert("ratelimit_history", historyColumns, rows, "")
}

// A proposal turns an item's current content into the one wanted. It may
// look at the stored tiers and policies, and change its copy of them.
type proposal func(current *content, plans *tiers.Catalog) (*content, error)

// replace is the one way in which a single item changes. Problems that were
// in other items already do not stop it, so that they can be mended in turn.
func (e *editor) replace(key Key, propose proposal) (change, error) {
	if key.Kind == KindOverride {
		return e.replaceOverride(key, propose)
	}
	stored, err := e.readPlans(true)
	if err != nil {
		return change{}, err
	}
	plans, known := stored.catalog()
	c := change{key: key, before: canonical(key, stored.items[key])}
	if c.after, err = propose(c.before, plans); err != nil {
		return change{}, err
	}

	if stored.items[key] = c.after; c.after == nil {
		delete(stored.items, key)
	}
	plans, problems := stored.catalog()
	if c.after == nil && key.Kind != KindDefaultTier {
		if err := e.checkUnused([]Key{key}, plans, nil); err != nil {
			return change{}, err
		}
	}
	problems = slices.DeleteFunc(problems, func(p tiers.Problem) bool {
		return ownerOf(p) != key && slices.ContainsFunc(known, func(old tiers.Problem) bool { return sameFault(old, p) })
	})
	switch {
	case len(problems) > 0:
		return change{}, problems
	case c.idle():
		return c, nil
	}
	if err := e.writePlan(stored, key, c.after); err != nil {
		return change{}, err
	}
	return c, e.log(c)
}

// sameFault ignores the fix after the semicolon, which lists the names in use.
func sameFault(a, b tiers.Problem) bool {
	a.Message, _, _ = strings.Cut(a.Message, ";")
	b.Message, _, _ = strings.Cut(b.Message, ";")
	return a == b
}

func (e *editor) replaceOverride(key Key, propose proposal) (change, error) {
	rows, err := e.readPlans(false)
	if err != nil {
		return change{}, err
	}
	plans, _ := rows.catalog()
	stored, err := e.findOverrides([]Key{key}, true)
	if err != nil {
		return change{}, err
	}
	c := change{key: key, before: canonical(key, stored[key].content)}
	if c.after, err = propose(c.before, plans); err != nil {
		return change{}, err
	}
	if c.after != nil {
		item, problems := checkOverride(plans, key, c.after)
		if len(problems) > 0 {
			return change{}, problems
		}
		c.after = encode(item)
	}
	if c.idle() {
		return c, nil
	}
	if err := e.writeOverrides(stored, []change{c}); err != nil {
		return change{}, err
	}
	return c, e.log(c)
}

// checkUnused refuses the deletion of tiers and policies that the remaining
// plans refer to, or a stored override that is not about to be replaced.
func (t *tx) checkUnused(deleted []Key, remaining *tiers.Catalog, replaced map[Key]bool) error {
	if len(deleted) == 0 {
		return nil
	}
	const mostNamed = 10
	counts, named := map[Key]int{}, map[Key][]string{}
	refer := func(user Key, kind Kind, name string) {
		target := Key{Kind: kind, Name: name}
		if name == "" || !slices.Contains(deleted, target) {
			return
		}
		if counts[target]++; counts[target] <= mostNamed {
			named[target] = append(named[target], user.String())
		}
	}

	refer(Key{Kind: KindDefaultTier}, KindTier, remaining.DefaultTier)
	for _, name := range slices.Sorted(maps.Keys(remaining.Policies)) {
		for tier := range remaining.Policies[name].Tiers {
			refer(Key{Kind: KindPolicy, Name: name}, KindTier, tier)
		}
	}
	err := t.eachOverride(func(row overrideRow) {
		if replaced[row.key] {
			return
		}
		refer(row.key, KindTier, catalogtext.Name(row.content.Tier))
		policies := map[string]bool{}
		for _, limit := range row.content.Limits {
			if policy, _, dotted := strings.Cut(limit.name(), "."); dotted && !policies[policy] {
				policies[policy] = true
				refer(row.key, KindPolicy, policy)
			}
		}
	})
	if err != nil || len(counts) == 0 {
		return err
	}

	var reasons []string
	for _, key := range deleted {
		if more := counts[key] - mostNamed; more > 0 {
			named[key] = append(named[key], fmt.Sprintf("and %d more", more))
		}
		if counts[key] > 0 {
			reasons = append(reasons, fmt.Sprintf("%s is referred to by %s", key, strings.Join(named[key], ", ")))
		}
	}
	return fmt.Errorf("%w: %s; change or delete those first", ErrInUse, strings.Join(reasons, "; "))
}
