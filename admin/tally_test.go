package admin

import (
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/limiter"
)

func refusedEvent(subject, address string) limiter.Event {
	return limiter.Event{
		Subject: subject, Address: address, Outcome: limiter.Refused,
		Limits: []limiter.Verdict{{Status: limiter.Status{Name: "burst"}, Refused: true}, {Status: limiter.Status{Name: "monthly"}}},
	}
}

func everyone(identity) bool { return true }

func TestAFloodOfAddressesPushesOutNoCustomer(t *testing.T) {
	tally := newTally()
	tally.observe(refusedEvent("cus_1", ""))
	for i := range 20_000 {
		tally.observe(refusedEvent("", strconv.Itoa(i)))
	}
	now := time.Now()
	if got := refusalsIn(tally.enforced.customers, now); len(got) != 1 || got[0].Limit != "burst" || len(tally.visitors(now, everyone)) != 1 {
		t.Errorf("the customers' refusals are %+v, want the one by burst", got)
	}
	if got := len(refusalsIn(tally.enforced.addresses, now)); got != addressRefusalsKept {
		t.Errorf("%d addresses are kept, want %d", got, addressRefusalsKept)
	}
}

func TestTheTallyKeepsActiveCallersAndForgets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tally := newTally()
		for i := range 2 * callersKept {
			time.Sleep(time.Millisecond)
			tally.observe(refusedEvent("regular", ""))
			tally.observe(refusedEvent(strconv.Itoa(i), ""))
		}
		regular := func() (count int64) {
			for _, f := range refusalsIn(tally.enforced.customers, time.Now()) {
				if f.Caller.Subject == "regular" {
					count += f.Count
				}
			}
			return count
		}
		if kept := len(tally.visitors(time.Now(), everyone)); kept > callersKept || regular() != 2*callersKept {
			t.Errorf("%d callers are kept, and the regular has %d refusals; want at most %d, and %d", kept, regular(), callersKept, 2*callersKept)
		}
		time.Sleep(refusalMemory + time.Second)
		if regular() != 0 {
			t.Error("refusals are still listed after an hour")
		}
		if tally.observe(refusedEvent("regular", "")); regular() != 1 {
			t.Errorf("a new streak starts at %d, want 1", regular())
		}
	})
}

func TestTheTallyCountsExactlyAndWithoutAllocating(t *testing.T) {
	tally, event := newTally(), refusedEvent("cus_1", "")
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 500 {
				tally.observe(event)
			}
			refusalsIn(tally.enforced.customers, time.Now())
		})
	}
	wg.Wait()
	if got := refusalsIn(tally.enforced.customers, time.Now())[0].Count; got != 2000 {
		t.Errorf("counted %d refusals, want 2000", got)
	}
	if got := testing.AllocsPerRun(100, func() { tally.observe(event) }); got != 0 {
		t.Errorf("observing a request allocates %v times", got)
	}
}

func BenchmarkObserve(b *testing.B) {
	tally, events := newTally(), make([]limiter.Event, 10_000)
	for i := range events {
		events[i] = limiter.Event{Subject: "cus_" + strconv.Itoa(i), ClaimedTier: "gold", Outcome: limiter.Allowed}
	}
	for i := 0; b.Loop(); i++ {
		tally.observe(events[i%len(events)])
	}
}
