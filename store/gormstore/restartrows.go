package gormstore

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/tiers"
)

// restartGrace is how long after a restart the charges of an instance that has not heard
// of it still belong to the period that it closed. They were admitted on its counter.
const restartGrace = int64(time.Minute / time.Microsecond)

// firstChargeOf returns when the earliest of an entry's units was charged.
func firstChargeOf(e *feed.Entry) int64 { return cmp.Or(e.FirstAt, e.At) }

// graceStart returns the time after which a restart leaves the entry in the period that it
// closed. An entry's units cannot be told apart, so they all go where the earliest belongs.
// If their period began after the restart, the counter had started again and was no longer the closed one's.
func graceStart(e *feed.Entry) int64 {
	first := firstChargeOf(e)
	return max(first-restartGrace, min(e.Start, first))
}

// followsAnchor reports whether anchors and restarts apply to the quota's period.
func followsAnchor(q feed.Quota) bool {
	return q.Period == string(limiter.Month) || q.Period == string(limiter.Year)
}

// A span is an entry's times, moved to their side of the quota's restarts.
type span struct {
	start, at, end, restartedAt int64
	// cutShort is set if end is that of a restart.
	cutShort bool
}

func (s periodSet) noteRestart(q feed.Quota, at int64) {
	if at != 0 && !slices.Contains(s.restarts[q], at) {
		s.restarts[q] = append(s.restarts[q], at)
	}
}

// spanOf returns an entry's times. They are not before the restart that it knew of, and
// they are before the next one, unless it was charged more than restartGrace after that.
// It then gets the period that it would have had if its instance had heard in time.
func (s periodSet) spanOf(e *feed.Entry) span {
	in := span{start: min(e.Start, e.At), at: e.At, end: e.End}
	if !followsAnchor(e.Quota) {
		return in
	}
	if 0 < e.RestartedAt && e.RestartedAt < e.End {
		in.restartedAt = e.RestartedAt
	}
	for _, c := range []tiers.Customer{e.Customer, anchoringAccount(e)} {
		if missed, ok := s.latestRestart[c]; ok && max(e.RestartedAt, in.restartedAt) < missed.At && missed.At <= graceStart(e) {
			period := count.NewCalendar(e.Period, time.UTC).StartingEarly(missed.Anchor, missed.At).Span(e.At, missed.Anchor)
			in.start, in.end, in.restartedAt = period.Start, period.End, missed.At
		}
	}
	previous, next := in.restartedAt, int64(math.MaxInt64)
	consider := func(restart int64) {
		if restart > in.restartedAt && graceStart(e) < restart {
			next = min(next, restart)
		} else {
			previous = max(previous, restart)
		}
	}
	for _, restart := range s.restarts[e.Quota] {
		consider(restart)
	}
	for _, p := range s.byQuota[e.Quota] {
		if consider(p.restartedAt); p.cutShort {
			consider(p.end)
		}
	}
	if 0 < previous && previous < in.end {
		in.start, in.at = max(in.start, previous), max(in.at, previous)
	}
	if next < math.MaxInt64 {
		in.at, in.end, in.cutShort = min(in.at, next-1), min(in.end, next), next < in.end
	}
	in.start = min(in.start, in.at)
	return in
}

// isSuperseded reports whether the period is still running, although the restart that an
// entry knew of should have closed it.
func (s periodSet) isSuperseded(p *period, in span) bool {
	return in.restartedAt != 0 && p.start < in.restartedAt && p.restartedAt < in.restartedAt && in.at < p.end &&
		// Of rows that overlap, as only people make them, no two can have one end.
		!slices.ContainsFunc(s.byQuota[p.Quota], func(other *period) bool { return other.end == in.restartedAt })
}

// followRestarts prepares for entries that have no period: it closes the periods that
// restarts missed. It returns the entries, but for those that it defers.
func (r *recording) followRestarts(t *tx, entries []*feed.Entry) ([]*feed.Entry, error) {
	var superseded []*period
	for _, e := range entries {
		for _, p := range r.periods.byQuota[e.Quota] {
			if r.periods.isSuperseded(p, r.periods.spanOf(e)) && !slices.Contains(superseded, p) {
				superseded = append(superseded, p)
			}
		}
	}
	locked, held, err := t.lockUsage(superseded)
	if err != nil || len(superseded) == 0 {
		return entries, err
	}
	if len(held) > 0 && r.strategy == sideBySide {
		return nil, errRowHeld
	}
	var kept []*feed.Entry
	for _, e := range entries {
		if slices.ContainsFunc(held, func(p *period) bool { return p.Quota == e.Quota }) {
			r.deferred = append(r.deferred, e)
			continue
		}
		kept = append(kept, e)
		for _, p := range r.periods.byQuota[e.Quota] {
			if in := r.periods.spanOf(e); slices.Contains(locked, p) && r.periods.isSuperseded(p, in) {
				p.end, p.cutShort = in.restartedAt, true
				r.leaveForBalances(p)
			}
		}
	}
	return kept, nil
}

// loadRestarts reads the restarts that the entries may have missed. The generation is at
// least the time of the latest restart, so an entry that knew of that one has missed none.
func (r *recording) loadRestarts(t *tx, entries []*feed.Entry) error {
	var customers []tiers.Customer
	quotas := map[tiers.Customer][]feed.Quota{}
	for _, e := range entries {
		if !followsAnchor(e.Quota) || r.generation <= e.RestartedAt {
			continue
		}
		for _, c := range []tiers.Customer{e.Customer, anchoringAccount(e)} {
			if c != (tiers.Customer{}) {
				customers, quotas[c] = append(customers, c), append(quotas[c], e.Quota)
			}
		}
	}
	for _, where := range t.customersIn("ratelimit_restarts", customers) {
		rows, err := t.selectRestarts(where, "")
		if err != nil {
			return err
		}
		for _, row := range rows {
			r.periods.latestRestart[row.Customer] = row.Restart
			for _, q := range quotas[row.Customer] {
				r.periods.noteRestart(q, row.At)
			}
		}
	}
	return nil
}

// A restartRow is a row of ratelimit_restarts.
type restartRow struct {
	feed.Restart
	version int64
}

// selectRestarts returns the rows that match. The tail follows the WHERE clause.
func (t *tx) selectRestarts(where condition, tail string) ([]restartRow, error) {
	var rows []restartRow
	var r restartRow
	err := t.eachRow("SELECT subject, account, restarted_us, anchor_us, version FROM ratelimit_restarts WHERE "+where.sql+tail, where.args,
		values{customerID(&r.Customer.Subject), customerID(&r.Customer.Account), &r.At, &r.Anchor, &r.version},
		func() { rows = append(rows, r) })
	return rows, err
}
