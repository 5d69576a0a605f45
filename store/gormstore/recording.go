package gormstore

import (
	"time"

	"github.com/ratelimit/ratelimit/internal/feed"
)

// rowTries is how often a batch that runs beside others tries to lock a row.
const rowTries = 5

// A recording is one attempt at a batch, in one transaction. To write, it:
//
//  1. Reads the periods, with no lock, to learn which rows exist.
//  2. Takes the generation's lock. Even shared, that keeps out resets, and the first
//     release, whose batches lock nothing else.
//  3. Claims the batch's number in the writer's row.
//  4. Locks the rows that exist, reads them again, and updates them.
//  5. If it needs new rows, takes the periods' lock, and reads again.
//  6. If some rows bear on balances, takes the balances' lock, spends credits, and
//     only then updates those rows.
//  7. Inserts the new rows.
//
// It never queues for a row of usage, so batches cannot deadlock. Each conflict that
// matters is also between two writes to one row, which is all that Galera detects.
type recording struct {
	batch    feed.Batch
	strategy strategy

	periods       periodSet
	legacyWriters bool
	deferred      []*feed.Entry
	// anyBalances is set if the database has ever had a balance.
	anyBalances bool
	generation  int64
	// onBalances are the periods that are left for step 6, locked or new.
	onBalances []*period
	// lockedAt is when it got the generation's lock.
	lockedAt time.Time
	// insertTime is how long its insert ran or waited.
	insertTime time.Duration
}

// read loads what the answer needs.
func (r *recording) read(t *tx) (err error) {
	if _, err = t.checkSchema(); err != nil {
		return err
	}
	if r.periods, err = t.loadPeriods(r.batch.Entries); err != nil {
		return err
	}
	r.legacyWriters, r.anyBalances, err = t.readWriters(r.batch.Now)
	return err
}

func (r *recording) totals() feed.Totals {
	periods, missed := r.periods.periodsOf(r.batch.Entries)
	return feed.Totals{Periods: periods, Missed: missed, LegacyWriters: r.legacyWriters}
}

// write adds the batch, unless it was added before.
func (r *recording) write(t *tx) error {
	if err := r.read(t); err != nil {
		return err
	}
	generation, err := r.lockGeneration(t)
	if err != nil {
		return err
	}
	r.generation = generation
	claimed, err := t.claimBatch(r.batch)
	if err != nil {
		return err
	}
	if !claimed {
		return r.read(t) // the attempt that added it may have committed only now
	}

	var entries []*feed.Entry
	for i, e := range r.batch.Entries {
		if addsUnits(e) {
			entries = append(entries, &r.batch.Entries[i])
		}
	}
	if entries, err = r.dropResetEntries(t, entries); err != nil {
		return err
	}
	existing, unassigned := r.periods.assign(entries)
	if err := r.addToRows(t, existing, rowTries); err != nil {
		return err
	}
	started, err := r.startRows(t, unassigned)
	if err != nil {
		return err
	}
	if err := r.addToBalances(t); err != nil {
		return err
	}
	if err := r.insert(t, started); err != nil {
		return err
	}
	r.markDeferred(true)
	return nil
}

func (r *recording) lockGeneration(t *tx) (generation int64, err error) {
	if r.legacyWriters && t.dialect == postgres {
		r.strategy = max(r.strategy, alone) // or it would overtake their batches
	}
	if r.strategy == sideBySide {
		generation, err = t.shareGeneration()
	} else {
		generation, err = t.lock(generationSequence)
	}
	r.lockedAt = time.Now()
	return generation, err
}

// addToRows saves the entries that are pending on periods in the table. It updates
// the free rows first, which gives another batch time to let go of the rest.
func (r *recording) addToRows(t *tx, periods []*period, tries int) error {
	for try, pause := 1, 2*time.Millisecond; ; try, pause = try+1, 2*pause {
		locked, held, err := t.lockUsage(periods)
		if err != nil {
			return err
		}
		if len(held) > 0 && r.strategy == sideBySide && try == tries {
			return errRowHeld
		}
		if err := t.updateUsage(r.addOrLeaveForBalances(locked)); err != nil {
			return err
		}
		if len(held) == 0 || r.strategy != sideBySide {
			r.deferPending(held)
			return nil
		}
		if periods = held; !sleepAbout(t.ctx, pause) {
			return t.ctx.Err()
		}
	}
}

// startRows finds periods for the entries that had none when the batch began, and
// returns those that have no row yet.
func (r *recording) startRows(t *tx, entries []*feed.Entry) ([]*period, error) {
	if len(entries) == 0 || r.strategy == withoutNewRows {
		r.deferred = append(r.deferred, entries...)
		return nil, nil
	}
	if err := t.lockPeriods(); err != nil {
		return nil, err
	}
	if err := r.loadRestarts(t, entries); err != nil {
		return nil, err
	}
	if err := r.periods.loadAround(t, entries); err != nil {
		return nil, err
	}
	entries, err := r.followRestarts(t, entries)
	if err != nil {
		return nil, err
	}
	// One try, because a batch that holds one of these rows may be waiting for the periods' lock.
	addedMeanwhile, entries := r.periods.assign(entries)
	if err := r.addToRows(t, addedMeanwhile, 1); err != nil || len(entries) == 0 {
		return nil, err
	}

	started := r.periods.startPeriods(entries)
	if r.strategy == avoidingGaps && t.dialect == mysql {
		free, blocked, err := t.splitByHeldNeighbour(started)
		if err != nil {
			return nil, err
		}
		started = free
		r.deferPending(blocked)
		for _, p := range blocked {
			r.periods.remove(p)
		}
	}
	r.addOrLeaveForBalances(started)
	return started, nil
}

// insert adds the rows of new periods, or soon fails with errInsertBlocked.
func (r *recording) insert(t *tx, started []*period) error {
	var periods []*period
	for _, p := range started {
		if p.used > 0 {
			periods = append(periods, p)
		} else { // its entries were deferred
			r.periods.remove(p)
		}
	}
	if len(periods) == 0 {
		return nil
	}
	if err := t.limitLockWaits(); err != nil {
		return err
	}
	start := time.Now()
	err := t.insertUsage(periods)
	if r.insertTime = time.Since(start); isLockTimeout(err) {
		return errInsertBlocked
	}
	return err
}

// deferPending leaves the periods' pending entries out of the batch.
func (r *recording) deferPending(periods []*period) {
	for _, p := range periods {
		r.deferred, p.pending = append(r.deferred, p.pending...), nil
	}
}

// markDeferred sets or clears the mark of the entries that this attempt left out.
func (r *recording) markDeferred(deferred bool) {
	for _, e := range r.deferred {
		e.Deferred = deferred
	}
}
