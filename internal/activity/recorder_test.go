package activity

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/internal/clock"
	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/feed"
	"github.com/ratelimit/ratelimit/internal/result"
	"github.com/ratelimit/ratelimit/internal/rules"
	"github.com/ratelimit/ratelimit/limiter"
)

// A fakeLog keeps each batch once, as a real one does.
type fakeLog struct {
	feed.ActivityReader
	mu    sync.Mutex
	calls int
	saved feed.ActivityBatch
	// losesReplies makes Save fail after it has applied a batch.
	losesReplies bool
}

func (l *fakeLog) Save(_ context.Context, b feed.ActivityBatch) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls++; b.Sequence > l.saved.Sequence {
		s := &l.saved
		s.Sequence, s.Sightings, s.Refusals, s.Traffic = b.Sequence, append(s.Sightings, b.Sightings...), append(s.Refusals, b.Refusals...), append(s.Traffic, b.Traffic...)
	}
	if l.losesReplies {
		return errors.New("the connection broke")
	}
	return nil
}

// requests returns how many requests, and how many rows, the log has of a group.
func (l *fakeLog) requests(group feed.Group) (n int64, rows int) {
	for _, f := range byID(l.saved.Refusals) {
		if f.Group == group {
			n, rows = n+f.Count, rows+1
		}
	}
	return n, rows
}

func newRecorder() (*Recorder, *fakeLog) {
	log := &fakeLog{}
	return New(log, count.Host{Log: slog.New(slog.DiscardHandler), Clock: clock.NewSystem()}), log
}

// decided returns a result of now under one limit, whose counter is that kind of owner's.
func decided(outcome limiter.Outcome, owner count.OwnerKind) *result.Result {
	l := &rules.Limit{Limit: limiter.Limit{Name: "burst"}, Rule: count.Rule{Limit: 5}}
	charge := count.Charge{Rule: &l.Rule, Owner: count.Owner{Kind: owner}, Cost: 1, Result: count.Result{Fits: outcome == limiter.Allowed}}
	return result.New(outcome, true, time.Now().UnixMicro(), &rules.LimitSet{Tier: "free", Limits: []*rules.Limit{l}}, []count.Charge{charge})
}

func save(t *testing.T, r *Recorder) {
	t.Helper()
	if err := r.Save(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestAFloodOfAddressesIsBoundedAndCrowdsOutNoCustomer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const minutes, eachMinute, customers = 5, 1_000_000, 1000
		r, log := newRecorder()
		for m := range minutes {
			byAddress, bySubject := decided(limiter.Refused, count.Address), decided(limiter.Refused, count.Subject)
			for i := range eachMinute {
				r.Record(&limiter.Request{Address: strconv.Itoa(m*eachMinute + i)}, byAddress)
			}
			for i := range customers {
				r.Record(&limiter.Request{Subject: strconv.Itoa(i)}, bySubject)
			}
			time.Sleep(time.Minute)
		}
		if held := len(r.minutes(feed.Caller{}, "")); held > minutes*(customers+200+shardCount) {
			t.Errorf("%d rows are in memory", held)
		}
		save(t, r)
		named, addressRows := log.requests(feed.OfAddress)
		others, otherRows := log.requests(feed.OfOthers)
		if n, _ := log.requests(feed.OfCustomer); n != minutes*customers || addressRows != minutes*200 || otherRows != minutes || named+others != minutes*eachMinute {
			t.Errorf("%d refusals of customers; %d of addresses in %d rows; %d of others in %d", n, named, addressRows, others, otherRows)
		}
	})
}

func TestACustomerWithEndlessAddressesKeepsTheirName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log := newRecorder()
		refused := decided(limiter.Refused, count.Address)
		for i := range 20_000 {
			r.Record(&limiter.Request{Subject: strconv.Itoa(i % 100), Address: strconv.Itoa(i)}, refused)
		}
		save(t, r)
		if n, rows := log.requests(feed.OfCustomer); n != 20_000 || rows != 1000+100 {
			t.Errorf("%d refusals in %d rows", n, rows)
		}
	})
}

func TestMemoryStaysBoundedWhileNothingIsSaved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, _ := newRecorder()
		for m := range 20 {
			refused := decided(limiter.Refused, count.Subject)
			for i := range 10_000 {
				r.Record(&limiter.Request{Subject: strconv.Itoa(m*10_000 + i)}, refused)
			}
			time.Sleep(time.Minute)
		}
		r.eachShard(func(s *shard) {
			if len(s.callers) != callersPerShard || len(s.refusals[ofCustomers]) != tables[ofCustomers].perShard {
				t.Errorf("a shard has %d callers and %d refusals", len(s.callers), len(s.refusals[ofCustomers]))
			}
		})
	})
}

func TestARetriedSaveCountsNothingTwice(t *testing.T) {
	r, log := newRecorder()
	log.losesReplies = true
	for range 3 {
		for i := range 2 * batchRows {
			r.Record(&limiter.Request{Subject: strconv.Itoa(i)}, decided(limiter.Refused, count.Subject))
		}
		if err := r.Save(t.Context()); err == nil {
			t.Fatal("a save that failed reported nothing")
		}
	}
	log.losesReplies = false
	save(t, r)
	var total int64
	for _, minute := range log.saved.Traffic {
		total += minute.Refused
	}
	if n, _ := log.requests(feed.OfCustomer); n != 6*batchRows || total != n {
		t.Errorf("%d refusals and a total of %d were saved, want %d", n, total, 6*batchRows)
	}
}

func TestWhatIsWrittenWhen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log := newRecorder()
		go r.KeepSaving(t.Context())
		after := func(d time.Duration, what string, sightings int) (calls int) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			log.mu.Lock()
			defer log.mu.Unlock()
			if len(log.saved.Sightings) != sightings {
				t.Fatalf("%s: %d sightings were saved, want %d", what, len(log.saved.Sightings), sightings)
			}
			return log.calls
		}
		request := func(claim string) {
			r.Record(&limiter.Request{Subject: "ann", Tier: claim}, decided(limiter.Allowed, count.Subject))
		}
		if after(time.Hour, "before any request", 0) != 0 {
			t.Error("an idle instance wrote")
		}
		request("free")
		after(saveInterval, "a new caller", 1)
		request("gold")
		after(saveInterval, "a new claim", 2)
		request("gold")
		after(saveInterval, "only a new time", 2)
		if calls := after(time.Minute, "a minute later", 3); after(time.Hour, "idle", 3) != calls {
			t.Error("an idle instance wrote")
		}
	})
}

func TestAReaderWaitsOnlyForALittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, log := newRecorder()
		request := func(callers int) {
			for i := range callers {
				r.Record(&limiter.Request{Subject: strconv.Itoa(i)}, decided(limiter.Allowed, count.Subject))
			}
		}
		request(1000)
		if r.CatchUp(t.Context()); log.calls != 0 {
			t.Error("a reader waited for 1,000 new callers")
		}
		save(t, r)
		time.Sleep(time.Hour)
		request(1001)
		if r.CatchUp(t.Context()); len(log.saved.Sightings) != 1001 {
			t.Errorf("a reader waited for %d callers, want only the new one", len(log.saved.Sightings)-1000)
		}
	})
}

func TestNamesTooLongToKeepAreStillCounted(t *testing.T) {
	r, log := newRecorder()
	long := strings.Repeat("x", 2000)
	for _, who := range []limiter.Request{{Subject: long}, {Address: long}, {Subject: "ann", Tier: long, Address: long}} {
		r.Record(&who, decided(limiter.Refused, count.Address))
	}
	save(t, r)
	if n, _ := log.requests(feed.OfOthers); n != 2 || len(log.saved.Sightings) != 1 || strings.Contains(fmt.Sprint(log.saved), "xx") {
		t.Errorf("saved: %.500v", log.saved)
	}
}

func TestAKnownCallerCostsNoAllocation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, outcome := range []limiter.Outcome{limiter.Allowed, limiter.Refused} {
			r, _ := newRecorder()
			who, d := &limiter.Request{Subject: "ann", Account: "acme", Tier: "free", Policy: "search"}, decided(outcome, count.Subject)
			if n := testing.AllocsPerRun(100, func() { r.Record(who, d) }); n != 0 {
				t.Errorf("%s: %v allocations", outcome, n)
			}
		}
	})
}

func BenchmarkRecord(b *testing.B) {
	for _, bench := range []struct {
		name    string
		callers int
		outcome limiter.Outcome
	}{{"allowed", 1000, limiter.Allowed}, {"allowed of 100,000", 100_000, limiter.Allowed}, {"refused", 1000, limiter.Refused}} {
		b.Run(bench.name, func(b *testing.B) {
			r, _ := newRecorder()
			who, d := make([]limiter.Request, bench.callers), decided(bench.outcome, count.Subject)
			for i := range who {
				who[i] = limiter.Request{Subject: fmt.Sprintf("cus_%012d", i), Account: "acme", Tier: "free"}
				r.Record(&who[i], d)
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				r.Record(&who[i%len(who)], d)
			}
		})
	}
}
