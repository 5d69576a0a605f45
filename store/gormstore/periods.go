package gormstore

import (
	"math"
	"slices"

	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/tiers"
)

// A periodSet holds the recent periods of the quotas that one batch names.
type periodSet struct {
	byQuota map[feed.Quota][]*period
	// restarts are the times of those that the batch or ratelimit_restarts tells of.
	restarts map[feed.Quota][]int64
	// latestRestart has the rows of ratelimit_restarts that have been read.
	latestRestart map[tiers.Customer]feed.Restart
}

// A period is a row of usage. Its id is zero if it is not in the table yet.
type period struct {
	usageRow
	// pending are the entries that are still to be added to it.
	pending []*feed.Entry
	// onBalance is set if it is among its recording's onBalances.
	onBalance bool
}

// loadPeriods reads, without locking them, the periods that the entries may belong to.
func (t *tx) loadPeriods(entries []feed.Entry) (periodSet, error) {
	s := periodSet{
		byQuota:  make(map[feed.Quota][]*period, len(entries)),
		restarts: map[feed.Quota][]int64{}, latestRestart: map[tiers.Customer]feed.Restart{},
	}
	since := int64(math.MaxInt64)
	customers := make([]tiers.Customer, 0, len(entries))
	for _, e := range entries {
		if checkCustomer(e.Customer) != nil {
			continue
		}
		s.byQuota[e.Quota], customers, since = nil, append(customers, e.Customer), min(since, e.At, e.End-1)
		if followsAnchor(e.Quota) {
			since = min(since, graceStart(&e))
			s.noteRestart(e.Quota, e.RestartedAt)
		}
	}
	return s, s.load(t, t.customersIn("ratelimit_usage", customers, bound{"end_us >", since}))
}

// loadAround reads the periods that new ones for the entries must not overlap.
func (s periodSet) loadAround(t *tx, entries []*feed.Entry) error {
	// By period, so that one yearly quota does not fetch a year of everyone's days.
	customers, since := map[string][]tiers.Customer{}, map[string]int64{}
	for _, e := range entries {
		if _, ok := since[e.Period]; !ok {
			since[e.Period] = e.Start
		}
		since[e.Period] = min(since[e.Period], e.Start, e.At, e.End-1, s.spanOf(e).start)
		customers[e.Period] = append(customers[e.Period], e.Customer)
	}
	var conditions []condition
	for period, start := range since {
		for _, where := range t.customersIn("ratelimit_usage", customers[period], bound{"end_us >", start}) {
			conditions = append(conditions, where.and("period = ?", period))
		}
	}
	return s.load(t, conditions)
}

// load adds the matching rows that are of the set's quotas, and not in it yet.
func (s periodSet) load(t *tx, conditions []condition) error {
	rows, err := t.selectUsageAny(conditions)
	for _, row := range rows {
		known, wanted := s.byQuota[row.Quota]
		if wanted && !slices.ContainsFunc(known, func(p *period) bool { return p.id == row.id }) {
			s.byQuota[row.Quota] = append(known, &period{usageRow: row})
		}
	}
	return err
}

// periodFor returns the period that an entry adds to: the one with the entry's
// end, or else the first to end of those that hold the time of its charge. It
// returns nil if there is neither.
func (s periodSet) periodFor(e *feed.Entry) *period {
	var holder *period
	in := s.spanOf(e)
	for _, p := range s.byQuota[e.Quota] {
		if s.isSuperseded(p, in) {
			continue
		}
		if p.end == in.end {
			return p
		}
		if p.start <= in.at && in.at < p.end && (holder == nil || p.end < holder.end) {
			holder = p
		}
	}
	return holder
}

// endOf returns the end of an entry's span or, if that is later, of the period that it adds to.
func (s periodSet) endOf(e *feed.Entry) int64 {
	end := s.spanOf(e).end
	if p := s.periodFor(e); p != nil {
		return max(end, p.end)
	}
	return end
}

// assign makes each entry pending on its period. It returns those periods, and the
// entries that have none.
func (s periodSet) assign(entries []*feed.Entry) (periods []*period, unassigned []*feed.Entry) {
	for _, e := range entries {
		p := s.periodFor(e)
		if p == nil {
			unassigned = append(unassigned, e)
			continue
		}
		if p.pending = append(p.pending, e); len(p.pending) == 1 {
			periods = append(periods, p)
		}
	}
	return periods, unassigned
}

// startPeriods adds periods for entries that have none, and returns them with the
// entries pending.
func (s periodSet) startPeriods(entries []*feed.Entry) (started []*period) {
	for _, e := range entries {
		p := s.periodFor(e)
		if p == nil {
			p = s.startPeriod(e)
			started = append(started, p)
		}
		p.pending = append(p.pending, e)
	}
	return started
}

// startPeriod adds an empty period for the entry. It has the entry's start and end,
// but is cut short where it would overlap the quota's previous period or its next.
func (s periodSet) startPeriod(e *feed.Entry) *period {
	in := s.spanOf(e)
	start, end := in.start, in.end
	for _, p := range s.byQuota[e.Quota] {
		if p.end <= in.at && p.end < in.end {
			start = max(start, p.end)
		}
		if p.start > in.at {
			end = min(end, p.start)
		}
	}
	p := &period{usageRow: usageRow{Quota: e.Quota, start: start, restartedAt: in.restartedAt}}
	p.end, p.cutShort = end, end == in.end && in.cutShort
	s.byQuota[e.Quota] = append(s.byQuota[e.Quota], p)
	return p
}

// remove takes back a period that was started.
func (s periodSet) remove(p *period) {
	s.byQuota[p.Quota] = slices.DeleteFunc(s.byQuota[p.Quota], func(other *period) bool { return other == p })
}

// periodsOf returns each entry's period, or the zero Period if it has none, and the
// restarts that entries missed.
func (s periodSet) periodsOf(entries []feed.Entry) (periods []feed.Period, missed map[int]feed.Missed) {
	periods = make([]feed.Period, len(entries))
	for i := range entries {
		p := s.periodFor(&entries[i])
		if p == nil {
			continue
		}
		periods[i] = p.total().Period
		if p.cutShort || p.restartedAt > entries[i].RestartedAt {
			if missed == nil {
				missed = map[int]feed.Missed{}
			}
			missed[i] = feed.Missed{Closed: p.cutShort, RestartedAt: p.restartedAt}
		}
	}
	return periods, missed
}
