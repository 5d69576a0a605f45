package gormstore_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const day = 24 * time.Hour

// entry charges a period that runs from a day before at to a day after it.
func entry(customer tiers.Customer, at time.Time, units int64) feed.Entry {
	return feed.Entry{
		Quota: feed.Quota{Customer: customer, Name: "monthly", Period: "month", By: "caller"},
		Start: at.Add(-day).UnixMicro(), End: at.Add(day).UnixMicro(), At: at.UnixMicro(), Units: units, Amount: 100,
	}
}

// A writer numbers its batches as a limiter does.
type writer struct {
	*instance
	last feed.Batch
}

func (s *instance) writer() *writer {
	return &writer{s, feed.Batch{Writer: feed.NewWriter()}}
}

func (w *writer) record(now time.Time, entries ...feed.Entry) feed.Totals {
	w.t.Helper()
	w.last = feed.Batch{Writer: w.last.Writer, Sequence: w.last.Sequence + 1, Now: now.UnixMicro(), Entries: entries}
	return w.repeat()
}

func (w *writer) repeat() feed.Totals {
	w.t.Helper()
	totals, err := w.feed.Record(w.t.Context(), w.last)
	if err != nil {
		w.t.Error(err)
	}
	return totals
}

func used(totals feed.Totals) (units []int64) {
	for _, p := range totals.Periods {
		units = append(units, p.Used)
	}
	return units
}

func (s *instance) running(now time.Time) (all []feed.Total) {
	s.t.Helper()
	must(s.t, s.feed.Running(s.t.Context(), now.UnixMicro(), func(page []feed.Total) { all = append(all, page...) }))
	return all
}

func (s *instance) runningUse(now time.Time) (units []int64) {
	s.t.Helper()
	for _, total := range s.running(now) {
		units = append(units, total.Period.Used)
	}
	return units
}

// generation returns that of the latest reset.
func (s *instance) generation() (n int64) {
	s.t.Helper()
	must(s.t, s.pool.QueryRow("SELECT latest FROM ratelimit_sequences WHERE name = 'generation'").Scan(&n))
	return n
}

func TestRecordCountsEachBatchOnce(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		now, a, b := time.Now(), s.writer(), s.writer()
		first := entry(alice, now, 3)
		tooLong := entry(tiers.Customer{Subject: strings.Repeat("x", 5000)}, now, 1)
		both := feed.Period{Start: first.Start, End: first.End, Used: 7}
		equal(t, "totals", a.record(now, first, entry(bob, now, 0), tooLong, entry(alice, now, 4)),
			feed.Totals{Periods: []feed.Period{both, {}, {}, both}})
		equal(t, "another writer", used(b.record(now, first)), []int64{10})
		equal(t, "a repeat", used(a.repeat()), []int64{10, 0, 0, 10})
		equal(t, "rows", s.count("ratelimit_usage"), 1)

		upgraded := entry(alice, now, 0)
		upgraded.Amount, upgraded.Shadow = 500, true
		equal(t, "a look", used(a.record(now, upgraded)), []int64{10})
		equal(t, "usage", s.usage(gormstore.UsageQuery{}), []gormstore.Usage{{
			Customer: alice, Limit: "monthly", Period: limiter.Month, By: limiter.ByCaller,
			Start: time.UnixMicro(first.Start).UTC(), End: time.UnixMicro(first.End).UTC(), Used: 10, Amount: 100,
		}})
		equal(t, "an overflow", used(a.record(now, entry(alice, now, math.MaxInt64))), []int64{math.MaxInt64})
	})
}

func TestRunningPeriodKeepsItsEnd(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		w := s.writer()
		date := func(d int) time.Time { return time.Date(2027, 1, d, 0, 0, 0, 0, time.UTC) }
		charge := func(now, at, start, end int, units int64) []int64 {
			e := entry(alice, date(at), units)
			e.Start, e.End = date(start).UnixMicro(), date(end).UnixMicro()
			return used(w.record(date(now), e))
		}
		equal(t, "the first period", charge(2, 2, 1, 10, 1), []int64{1})
		equal(t, "under a new anchor", charge(6, 6, 5, 15, 2), []int64{3})
		equal(t, "at its end", charge(10, 10, 5, 15, 4), []int64{4})
		equal(t, "a late flush to the first", charge(11, 9, 1, 10, 8), []int64{11})
		equal(t, "from a clock that is ahead", charge(14, 15, 12, 22, 16), []int64{16})
		equal(t, "running on the 14th", s.runningUse(date(14)), []int64{4})
		equal(t, "running on the 15th", s.runningUse(date(15)), []int64{16})

		var got []string
		for _, u := range s.usage(gormstore.UsageQuery{}) {
			got = append(got, fmt.Sprintf("%d-%d: %d", u.Start.Day(), u.End.Day(), u.Used))
		}
		equal(t, "periods", got, []string{"15-22: 16", "10-15: 4", "1-10: 11"})
	})
}

func TestNoLateFlushUndoesAReset(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		now, w := time.Now(), s.writer()
		past := now.Add(-3 * day)
		w.record(now, entry(alice, past, 1), entry(alice, now, 5), entry(bob, now, 7))
		must(t, s.ResetUsage(t.Context(), alice))
		change := s.lastChange()
		equal(t, "history", []string{change.Key.String(), change.Before, change.After},
			[]string{`usage of subject "alice"`, "monthly: 5 used", "monthly: 0 used"})

		fresh := entry(alice, now, 2)
		fresh.Generation = s.generation()
		totals := w.record(now, entry(alice, now, 50), fresh, entry(alice, past, 10), entry(bob, now, 1))
		equal(t, "totals", used(totals), []int64{2, 2, 11, 8})
		equal(t, "the past period", s.usage(gormstore.UsageQuery{Customer: alice})[1].Used, 11)
		wantProblems(t, s.ResetUsage(t.Context(), tiers.Customer{}), "subject")
	})
}

func TestInstancesRecordAtOnceAroundAReset(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		const instances, batches = 4, 6
		now := time.Now()
		var wg sync.WaitGroup
		for i := range instances {
			entries := []feed.Entry{entry(alice, now, 1)}
			for j := range 40 {
				entries = append(entries, entry(tiers.Customer{Account: fmt.Sprint(j)}, now, 1))
			}
			if i%2 == 0 { // opposite orders are what deadlocks row locks
				slices.Reverse(entries)
			}
			w := open(t, s.db).writer()
			wg.Go(func() {
				for batch := range batches {
					w.record(now, entries...)
					if i == 0 && batch == 2 {
						if err := w.ResetUsage(t.Context(), alice); err != nil {
							t.Error(err)
						}
					}
				}
			})
		}
		wg.Wait()
		equal(t, "exact rows", s.count(fmt.Sprint("ratelimit_usage WHERE used = ", instances*batches)), 40)
		equal(t, "the reset customer, all of whose charges came before it", s.usage(gormstore.UsageQuery{Customer: alice})[0].Used, 0)
	})
}

func TestUsageQueries(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		now := time.Now()
		with := func(e feed.Entry, policy, name string, amount int64, shadow bool) feed.Entry {
			e.Policy, e.Name, e.Amount, e.Shadow = policy, name, amount, shadow
			return e
		}
		s.writer().record(now, entry(alice, now.Add(-3*day), 100), entry(alice, now, 10), entry(bob, now, 90),
			with(entry(acme, now, 500), "search", "monthly", 1000, false),
			with(entry(acme, now, 3), "", "closed", 0, false),
			with(entry(alice, now, 5), "", "next", 5, true), with(entry(bob, now, 4), "", "next", 5, true))
		units := func(periods []gormstore.Usage, err error) (list []int64) {
			must(t, err)
			for _, p := range periods {
				list = append(list, p.Used)
			}
			return list
		}
		for _, tt := range []struct {
			query gormstore.UsageQuery
			want  []int64
		}{
			{gormstore.UsageQuery{Customer: alice}, []int64{5, 10, 100}},
			{gormstore.UsageQuery{Limit: "monthly"}, []int64{90, 10, 100}},
			{gormstore.UsageQuery{Limit: "search.monthly"}, []int64{500}},
			{gormstore.UsageQuery{Limit: "日\x00"}, nil},
			{gormstore.UsageQuery{Customer: alice, From: now.Add(-2 * day)}, []int64{5, 10}},
			{gormstore.UsageQuery{To: now.Add(-day)}, []int64{100}},
		} {
			equal(t, fmt.Sprintf("%+v", tt.query), units(s.usage(tt.query), nil), tt.want)
		}
		var paged []int64
		for page := (gormstore.Page{Size: 2}); ; {
			periods, next, err := s.Usage(t.Context(), gormstore.UsageQuery{Page: page})
			paged = append(paged, units(periods, err)...)
			if page.After = next; next == "" {
				break
			}
		}
		equal(t, "pages", paged, []int64{4, 5, 3, 500, 90, 10, 100})
		equal(t, "fullest", units(s.FullestQuotas(t.Context(), 3)), []int64{3, 90, 500})
		equal(t, "spent shadows", units(s.SpentShadowQuotas(t.Context(), 3)), []int64{5})
	})
}

// Past a number of ended periods, MySQL reads the running ones in another way.
func TestFullestQuotasAfterALongHistory(t *testing.T) {
	t.Parallel()
	s, now := open(t, sqlrig.New(t, sqlrig.MySQL)), time.Now()
	shadow := entry(acme, now, 120)
	shadow.Shadow = true
	s.writer().record(now, entry(alice, now, 10), entry(bob, now, 90), shadow)

	digit := "(SELECT 0 AS d"
	for d := 1; d < 10; d++ {
		digit += fmt.Sprint(" UNION ALL SELECT ", d)
	}
	digit += ")"
	const insert = "INSERT INTO ratelimit_usage (subject, account, policy, name, period, count_by, start_us, end_us, used, amount, shadow) " +
		"SELECT 'gone', '', '', 'monthly', 'month', 'caller', n, n + 1, 999, 100, n % 2 FROM "
	numbers := "(SELECT a.d*10000 + b.d*1000 + c.d*100 + d.d*10 + e.d AS n FROM @ a, @ b, @ c, @ d, @ e) numbers"
	for _, step := range []struct {
		rows    string
		byIndex bool
	}{{strings.ReplaceAll(numbers, "@", digit), false}, {"(SELECT 100000 AS n) numbers", true}} {
		s.sql(insert + step.rows)
		hint, err := gormstore.RunningPeriodsHint(t.Context(), s.Store)
		must(t, err)
		equal(t, "the index may be used", hint == "", step.byIndex)

		fullest, err := s.FullestQuotas(t.Context(), 5)
		must(t, err)
		spent, err := s.SpentShadowQuotas(t.Context(), 5)
		must(t, err)
		equal(t, "fullest", fullest, append(s.usage(gormstore.UsageQuery{Customer: bob}), s.usage(gormstore.UsageQuery{Customer: alice})...))
		equal(t, "spent shadows", spent, s.usage(gormstore.UsageQuery{Customer: acme}))
		equal(t, "periods", len(fullest)+len(spent), 3)
	}
}

func TestRunningAndPruneGoBeyondOnePage(t *testing.T) {
	eachSeeded(t, "reference", func(t *testing.T, s *instance) {
		const quotas = feed.MaxBatch
		now, w := time.Now(), s.writer()
		var entries []feed.Entry
		for i := range quotas {
			entries = append(entries, entry(tiers.Customer{Subject: fmt.Sprint(i)}, now, 1))
		}
		equal(t, "totals", len(w.record(now, entries...).Periods), quotas)
		equal(t, "running", len(s.running(now)), quotas)
		must(t, s.ResetUsage(t.Context(), alice))

		left := func(pruner *instance, after time.Duration) []int {
			must(t, pruner.feed.Prune(t.Context(), now.Add(after).UnixMicro()))
			return []int{s.count("ratelimit_usage"), s.count("ratelimit_writers"), s.count("ratelimit_resets"), s.count("ratelimit_history")}
		}
		equal(t, "rows after 30 days", left(s, 30*day), []int{quotas, 1, 1, 9})
		equal(t, "rows 400 days after the period", left(s, 401*day), []int{quotas, 0, 0, 9})
		other := open(t, s.db, gormstore.WithUsageRetention(0), gormstore.WithHistoryRetention(day))
		equal(t, "rows under other settings", left(other, 402*day), []int{quotas, 0, 0, 0})
		equal(t, "rows a day later", left(s, 402*day), []int{0, 0, 0, 0})
	})
}
