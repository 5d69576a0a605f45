package usage

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/internal/balance"
	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/failover"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/observe"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/internal/rules/rulestest"
)

// A database keeps one running period for each subject.
type database struct {
	feed.Feed
	mu   sync.Mutex
	used map[string]int64
	down bool
	// held is a subject whose row somebody has locked.
	held    string
	entries int
}

func (d *database) Record(_ context.Context, batch feed.Batch) (totals feed.Totals, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.down {
		return totals, errors.New("the database is down")
	}
	d.entries += len(batch.Entries)
	for i := range batch.Entries {
		e := &batch.Entries[i]
		if e.Deferred = e.Customer.Subject == d.held && e.Units > 0; !e.Deferred {
			d.used[e.Customer.Subject] += e.Units
		}
	}
	for _, e := range batch.Entries {
		totals.Periods = append(totals.Periods, feed.Period{Start: e.Start, End: e.End, Used: d.used[e.Customer.Subject]})
	}
	return totals, nil
}

// A rig is a Recorder on memory counters, whose loops do not run unless they are started.
type rig struct {
	*Recorder
	t       *testing.T
	db      *database
	counter *failover.Counter
	limit   *rules.Limit
	log     bytes.Buffer
}

func inBubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, db: &database{used: map[string]int64{}}}
		r.limit = rulestest.Set(t, "name: monthly, algorithm: quota, limit: 1000, period: month").Limits[0]
		host := count.Host{Log: slog.New(slog.NewTextHandler(&r.log, nil)), Clock: clock.NewSystem()}
		var err error
		if r.counter, err = failover.Open(nil, failover.FailLocal, host, new(observe.Observers)); err != nil {
			t.Fatal(err)
		}
		defer r.counter.Close()
		r.Recorder = New(r.db, r.counter, new(balance.Table), host, new(observe.Observers))
		test(t, r)
	})
}

func (r *rig) start() {
	go r.KeepSaving(r.t.Context())
	go r.KeepReconciling(r.t.Context())
}

// change edits the database while the loops may run.
func (d *database) change(edit func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	edit()
}

// pass lets time go by, and returns once the loops are asleep again.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) op(subject string, cost int64) *count.Op {
	return &count.Op{Time: r.host.Clock.Now(), Charges: []count.Charge{{Rule: &r.limit.Rule, Owner: count.Owner{Kind: count.Subject, Name: subject}, Cost: cost}}}
}

// spend is a request that is over at once.
func (r *rig) spend(subject string, cost int64) {
	op, step := r.op(subject, cost), r.Begin()
	defer step.End()
	c := &op.Charges[0]
	step.Tag(c)
	r.counter.Take(op)
	r.Finish(step.Spent(Basis{Limit: r.limit}, c, op.Time.Wall), r.limit, c, op.Time.Wall, feed.Within{})
}

func (r *rig) look(subject string) int64 {
	op := r.op(subject, 0)
	r.counter.Take(op)
	r.Looked(Basis{Limit: r.limit}, &op.Charges[0], op.Time.Wall)
	return op.Charges[0].Used
}

func (r *rig) wantLogged(phrase string) {
	r.t.Helper()
	if strings.Count(r.log.String(), phrase) != 1 {
		r.t.Errorf("want %q once in:\n%s", phrase, &r.log)
	}
}

func heap() int64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestUnsavedUsageIsBounded(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		before := heap()
		end := r.limit.Rule.Calendar.Span(r.host.Clock.Now().Wall, 0).End
		note := func(i int, cost int64) {
			step, c := r.Begin(), &r.op("a-subject-as-long-as-a-uuid-"+strconv.Itoa(i), cost).Charges[0]
			defer step.End()
			c.Mark = end
			step.Tag(c)
			r.Finish(step.Spent(Basis{Limit: r.limit}, c, end-1), r.limit, c, end-1, feed.Within{})
		}
		for i := range maxUnsaved + 10 {
			note(i, 1)
		}
		note(0, 100)
		if megabytes := (heap() - before) / 1e6; megabytes > 240 {
			t.Errorf("the tallies take %d MB, which is more than the docs state", megabytes)
		}
		if unsaved, dropped := r.Backlog(); unsaved != maxUnsaved || dropped != 10 {
			t.Errorf("%d tallies wait, and %d units were dropped", unsaved, dropped)
		}
	})
}

func TestDroppedUseStaysEnforcedAndEachKindOfLossIsLogged(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		for range 2 {
			r.spend(strings.Repeat("x", maxRecordedName+1), 5)
		}
		r.quotas.unsaved.Add(maxUnsaved)
		r.spend("a", 40)
		r.spend("a", 2)
		r.quotas.unsaved.Add(-maxUnsaved)

		r.start()
		for range 30 {
			r.spend("a", 1)
			pass(time.Second)
		}
		if _, dropped := r.Backlog(); r.look("a") != 72 || r.db.used["a"] != 30 || dropped != 52 {
			t.Errorf("%d are enforced, %d recorded and %d dropped", r.look("a"), r.db.used["a"], dropped)
		}
		r.wantLogged("is too long")
		r.wantLogged("too much is waiting")
	})
}

func TestAHeldRowKeepsOnlyItsOwnUnitsWaiting(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.db.held = "held"
		r.start()
		for range 20 {
			r.spend("held", 1)
			r.spend("free", 1)
			pass(time.Second)
		}
		if r.look("held") != 20 || r.db.used["held"] != 0 || r.db.used["free"] != 20 {
			t.Errorf("the held customer has %d enforced, and the record is %v", r.look("held"), r.db.used)
		}
		r.wantLogged("holds a row")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second/2)
		defer cancel()
		if err := r.Save(ctx, false); !errors.Is(err, errRowHeld) {
			t.Errorf("Save = %v", err)
		}

		r.db.change(func() { r.db.held = "" })
		if pass(time.Second); r.look("held") != 20 || r.db.used["held"] != 20 {
			t.Errorf("afterwards %d are enforced, and the record is %v", r.look("held"), r.db.used)
		}
	})
}

func TestAnIdleRecorderHoldsNothingAndAsksNothing(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		const customers = 2*feed.MaxBatch + 1
		for i := range customers {
			r.spend(strconv.Itoa(i), 1)
		}
		r.look("somebody")
		pass(time.Second)
		if len(r.db.used) != customers+1 || r.quotas.size.Load() != 0 {
			t.Errorf("%d customers were asked about, and %d quotas are left", len(r.db.used), r.quotas.size.Load())
		}
		if pass(time.Hour); r.db.entries != customers+1 {
			t.Errorf("%d entries were sent for %d customers", r.db.entries, customers+1)
		}
	})
}

func TestMemoryCountersFollowTheRecordBothWays(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.start()
		for _, step := range []struct {
			record int64
			within time.Duration
		}{{700, time.Second}, {200, 6 * time.Second}} {
			r.db.change(func() { r.db.used["a"] = step.record })
			r.look("a")
			if pass(step.within); r.look("a") != step.record {
				t.Errorf("%v after a look, %d are enforced, want %d", step.within, r.look("a"), step.record)
			}
			pass(time.Second)
		}
	})
}

func TestAnOutageOfTheDatabaseStretchesLeases(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		r.db.down = true
		r.spend("a", 1)
		r.quotas.unsaved.Add(100_000 - 1)
		if r.lease() != count.ShareLease {
			t.Errorf("with the database well, the lease is %v", count.Duration(r.lease()))
		}
		r.start()
		if pass(time.Second); count.Duration(r.lease()) != 2*time.Minute {
			t.Errorf("with 100,000 tallies waiting, the lease is %v", count.Duration(r.lease()))
		}
	})
}

func TestAnEpochEndsOnlyAfterItsSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var e epochs
		e.init()
		first := e.enter()
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := e.end(impatient); err == nil {
			t.Fatal("an epoch ended with a step under way")
		}

		second, start := e.enter(), time.Now()
		time.AfterFunc(time.Second, func() { e.leave(second) })
		time.AfterFunc(2*time.Second, func() { e.leave(first) })
		if ended, err := e.end(t.Context()); err != nil || ended != first+1 || second != ended || time.Since(start) != 2*time.Second {
			t.Errorf("epoch %d ended after %v, with steps in %d and %d: %v", ended, time.Since(start), first, second, err)
		}
	})
}
