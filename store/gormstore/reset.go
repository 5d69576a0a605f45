package gormstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/tiers"
)

// ResetUsage clears the use of the allowance, and any excess, in the customer's
// running periods, and has every instance clear the customer's counters. It returns
// no credits and erases no overage. Usage that was charged before the reset and is
// saved after it does not come back. Past periods are kept.
//
// If another transaction holds one of those rows, it waits for up to 30 s.
func (s *Store) ResetUsage(ctx context.Context, customer tiers.Customer) error {
	if err := checkCustomer(customer); err != nil {
		return wrap("resetting usage", err)
	}
	key := Key{Kind: KindUsage, Customer: customer}
	doing, deadline := "resetting the "+key.String(), time.Now().Add(retryTimeout)
	// It waits between transactions, where it holds up no batch, edit or connection.
	for pause, held := 20*time.Millisecond, false; ; pause = min(2*pause, 500*time.Millisecond) {
		err := s.edit(ctx, func(e *editor) error { return e.resetUsage(key) })
		if err != nil && held && ctx.Err() != nil {
			return wrap(doing, fmt.Errorf("%w, after: %w", ctx.Err(), errRowHeld))
		}
		if held = errors.Is(err, errRowHeld); !held || time.Now().After(deadline) {
			return wrap(doing, err)
		}
		sleepAbout(ctx, pause) // if the context ends, so does the next edit
	}
}

// Reset is [Store.ResetUsage] for the engine.
func (f storeFeed) Reset(ctx context.Context, customer tiers.Customer) error {
	return f.store.ResetUsage(ctx, customer)
}

// resetUsage makes and logs a reset, or fails with errRowHeld.
func (e *editor) resetUsage(key Key) error {
	latest, err := e.lock(generationSequence)
	if err != nil {
		return err
	}
	// On Galera, this is what conflicts with another node's new row for the customer.
	if err := e.lockPeriods(); err != nil {
		return err
	}
	now := time.Now().UnixMicro() // the locks may have taken a while
	rows, err := e.selectUsage(customerIs(key.Customer).and("end_us > ?", now), " ORDER BY policy, name, id")
	if err != nil {
		return err
	}
	running := make([]*period, len(rows))
	for i, row := range rows {
		running[i] = &period{usageRow: row}
	}
	locked, held, err := e.lockUsage(running)
	if err != nil {
		return err
	}
	if len(held) > 0 {
		return errRowHeld
	}
	c := change{key: key, before: &content{}, after: &content{}}
	for _, p := range running {
		c.before.Used = append(c.before.Used, usedUnits{p.limitName(), p.used})
		p.used, p.excess = p.fromCredits+p.overage, 0
		c.after.Used = append(c.after.Used, usedUnits{p.limitName(), p.used})
	}
	if err := e.rewriteUsage(locked); err != nil {
		return err
	}

	// Counters remember generations that a database restored from a backup has
	// forgotten, and ignore a reset that is not later. The time is later than those.
	generation := max(latest+1, now)
	reset := values{generation, escape(key.Customer.Subject), escape(key.Customer.Account), now}
	if err := e.insert("ratelimit_resets", "generation, subject, account, reset_us", []values{reset}, ""); err != nil {
		return err
	}
	if err := e.advance(generationSequence, generation); err != nil {
		return err
	}
	if _, err := e.republish([]tiers.Customer{key.Customer}); err != nil {
		return err
	}
	return e.log(c)
}

// rewriteUsage is updateUsage, but also writes the rows that stay the same. MySQL would
// not, and Galera would then let another node add an earlier charge to one of them.
func (t *tx) rewriteUsage(periods []*period) error {
	if t.dialect == mysql && len(periods) > 0 {
		if err := t.exec("UPDATE " + t.byPrimaryKey("ratelimit_usage") + " SET used = -1 WHERE " + t.hasID("id", periodIDs(periods)).sql); err != nil {
			return err
		}
	}
	return t.updateUsage(periods)
}

// dropResetEntries leaves out the entries that must add nothing, because their
// customer was reset after the charge and before the period ended. It also leaves out a closed
// period's entry if all of it was charged after such a reset, on a counter that the reset had cleared.
func (r *recording) dropResetEntries(t *tx, entries []*feed.Entry) ([]*feed.Entry, error) {
	oldest := r.generation
	for _, e := range entries {
		oldest = min(oldest, e.Generation)
	}
	if oldest == r.generation {
		return entries, nil
	}
	rows, err := t.selectResets(condition{"generation > ?", values{oldest}})
	if err != nil {
		return nil, err
	}
	resets := map[tiers.Customer][]resetRow{}
	for _, row := range rows {
		resets[row.Customer] = append(resets[row.Customer], row)
	}
	// A period that a restart closed may have no row yet to show its end.
	ofReset := slices.DeleteFunc(slices.Clone(entries), func(e *feed.Entry) bool { return resets[e.Customer] == nil })
	if err := r.loadRestarts(t, ofReset); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(entries, func(e *feed.Entry) bool {
		return slices.ContainsFunc(resets[e.Customer], func(reset resetRow) bool {
			return reset.Generation > e.Generation && reset.at < max(r.periods.endOf(e), firstChargeOf(e))
		})
	}), nil
}

// A resetRow is a row of ratelimit_resets.
type resetRow struct {
	feed.Reset
	at int64
}

// selectResets returns the resets that match, oldest first.
func (t *tx) selectResets(where condition) ([]resetRow, error) {
	var rows []resetRow
	var r resetRow
	err := t.eachRow("SELECT generation, subject, account, reset_us FROM ratelimit_resets WHERE "+where.sql, where.args,
		values{&r.Generation, customerID(&r.Customer.Subject), customerID(&r.Customer.Account), &r.at},
		func() { rows = append(rows, r) })
	// ORDER BY would tempt a planner to walk all the resets that are kept, by their key.
	slices.SortFunc(rows, func(a, b resetRow) int { return cmp.Compare(a.Generation, b.Generation) })
	return rows, err
}
