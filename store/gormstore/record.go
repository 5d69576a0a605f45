package gormstore

import (
	"context"
	"math"
	"slices"

	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/tiers"
)

// Record works under the lock that resets take too. One lock for all instances
// rules out deadlocks and rival periods, and a batch holds it for a fixed, small
// number of statements.
func (f storeFeed) Record(ctx context.Context, batch feed.Batch) (feed.Totals, error) {
	// An entry that no row can hold would fail its batch for ever.
	entries := slices.DeleteFunc(slices.Clone(batch.Entries), func(e feed.Entry) bool { return checkCustomer(e.Customer) != nil })
	var totals feed.Totals
	err := f.store.db.write(ctx, generationSequence, func(t *tx, generation int64) error {
		book, err := t.openLedger(entries, batch.Now)
		if err != nil {
			return err
		}
		applied, err := t.number("SELECT last_batch FROM ratelimit_writers WHERE writer = ?", batch.Writer)
		if err != nil {
			return err
		}
		if batch.Sequence > applied {
			if err := book.post(t, entries, generation); err != nil {
				return err
			}
			err := t.insert("ratelimit_writers", "writer, last_batch, seen_us", []values{{batch.Writer, batch.Sequence, batch.Now}},
				t.onConflict("writer", "last_batch", "seen_us"))
			if err != nil {
				return err
			}
		}
		totals = feed.Totals{Generation: generation, Periods: book.running(batch.Now)}
		return nil
	})
	if err != nil {
		return feed.Totals{}, wrap("recording usage", err)
	}
	return totals, nil
}

// A ledger holds the recent periods of a batch's meters.
type ledger struct {
	meters  []feed.Meter
	periods map[feed.Meter][]*period
	// since is the time after which all those periods end.
	since int64
}

type period struct {
	usageRow
	dirty bool
}

func (t *tx) openLedger(entries []feed.Entry, now int64) (*ledger, error) {
	l := &ledger{periods: make(map[feed.Meter][]*period, len(entries)), since: now}
	var customers []tiers.Customer
	for _, e := range entries {
		l.since = min(l.since, e.At, e.End-1)
		if _, known := l.periods[e.Meter]; !known {
			l.periods[e.Meter] = nil
			l.meters, customers = append(l.meters, e.Meter), append(customers, e.Customer)
		}
	}
	for _, where := range t.customersIn("ratelimit_usage", customers, bound{"end_us >", l.since}) {
		rows, err := t.selectUsage(where, "")
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if known, wanted := l.periods[row.Meter]; wanted {
				l.periods[row.Meter] = append(known, &period{usageRow: row})
			}
		}
	}
	return l, nil
}

// post adds the entries, and saves the periods that changed.
func (l *ledger) post(t *tx, entries []feed.Entry, generation int64) error {
	entries, err := t.dropReset(entries, generation)
	if err != nil {
		return err
	}
	olderEnds, err := l.olderEnds(t, entries)
	if err != nil {
		return err
	}
	for _, e := range entries {
		p := l.find(e)
		if p == nil && e.Units == 0 {
			continue
		}
		if p == nil {
			p = l.begin(e, olderEnds[e.Meter])
		}
		p.dirty = p.dirty || e.Units != 0 || p.amount != e.Amount || p.shadow != e.Shadow
		p.used = max(0, p.used+min(e.Units, math.MaxInt64-max(0, p.used)))
		p.amount, p.shadow = e.Amount, e.Shadow
	}

	var rows []values
	for _, m := range l.meters {
		for _, p := range l.periods[m] {
			if p.dirty {
				rows = append(rows, values{escape(m.Customer.Subject), escape(m.Customer.Account), m.Policy, m.Name, m.Period, m.By,
					p.start, p.end, p.used, p.amount, p.shadow})
			}
		}
	}
	return t.insert("ratelimit_usage", usageColumns, rows, t.onConflict(meterColumns+", end_us", "used", "amount", "shadow"))
}

// dropReset leaves out the entries that a reset has overtaken.
func (t *tx) dropReset(entries []feed.Entry, generation int64) ([]feed.Entry, error) {
	oldest := generation
	for _, e := range entries {
		oldest = min(oldest, e.Generation)
	}
	if oldest == generation {
		return entries, nil
	}
	rows, err := t.selectResets(condition{"generation > ?", values{oldest}})
	if err != nil {
		return nil, err
	}
	resets := map[tiers.Customer][]resetRow{}
	for _, r := range rows {
		resets[r.Customer] = append(resets[r.Customer], r)
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e feed.Entry) bool {
		return slices.ContainsFunc(resets[e.Customer], func(r resetRow) bool { return r.Generation > e.Generation && r.at < e.End })
	}), nil
}

// olderEnds returns, for meters that are about to begin a period, the end of
// the last one that is too old to be in the ledger.
func (l *ledger) olderEnds(t *tx, entries []feed.Entry) (map[feed.Meter]int64, error) {
	// By period, so that one yearly quota does not fetch a year of everyone's days.
	customers, earliest := map[string][]tiers.Customer{}, map[string]int64{}
	for _, e := range entries {
		if e.Units == 0 || e.Start >= l.since || l.find(e) != nil {
			continue
		}
		if start, ok := earliest[e.Period]; !ok || e.Start < start {
			earliest[e.Period] = e.Start
		}
		customers[e.Period] = append(customers[e.Period], e.Customer)
	}
	ends := map[feed.Meter]int64{}
	for period, start := range earliest {
		// The subtraction keeps planners off the index of ends, where a range looks narrow.
		for _, where := range t.customersIn("ratelimit_usage", customers[period], bound{"end_us >", start}, bound{"end_us - 0 <=", l.since}) {
			rows, err := t.selectUsage(where.and("period = ?", period), "")
			if err != nil {
				return nil, err
			}
			for _, row := range rows {
				ends[row.Meter] = max(ends[row.Meter], row.end)
			}
		}
	}
	return ends, nil
}

func (l *ledger) find(e feed.Entry) *period {
	var holder *period
	for _, p := range l.periods[e.Meter] {
		if p.end == e.End {
			return p
		}
		if p.start <= e.At && e.At < p.end && (holder == nil || p.end < holder.end) {
			holder = p
		}
	}
	return holder
}

func (l *ledger) begin(e feed.Entry, olderEnd int64) *period {
	start := max(e.Start, olderEnd)
	for _, p := range l.periods[e.Meter] {
		if p.end <= e.At && p.end < e.End {
			start = max(start, p.end)
		}
	}
	p := &period{usageRow: usageRow{Meter: e.Meter, start: start, end: e.End}}
	l.periods[e.Meter] = append(l.periods[e.Meter], p)
	return p
}

// running returns each meter's period that ends next.
func (l *ledger) running(now int64) []feed.Total {
	var totals []feed.Total
	for _, m := range l.meters {
		var next *period
		for _, p := range l.periods[m] {
			if p.end > now && (next == nil || p.end < next.end) {
				next = p
			}
		}
		if next != nil {
			totals = append(totals, feed.Total{Meter: m, End: next.end, Used: next.used})
		}
	}
	return totals
}
