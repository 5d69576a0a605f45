package engine

import (
	"net/http"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
	"github.com/ratelimit/ratelimit/internal/rules/rulestest"
	"github.com/ratelimit/ratelimit/limiter"
	"github.com/ratelimit/ratelimit/store/memstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// A sharedCounter is memory that passes for a remote counter. It counts its checks,
// and leaves the notices to the test.
type sharedCounter struct {
	count.Backend
	count.Listener
	told bool
	mu   sync.Mutex
	// checks counts those of each tenth of a second.
	checks map[int64]int
}

func (c *sharedCounter) SetListener(l count.Listener)           { c.Listener = l }
func (c *sharedCounter) NoticeName(charge *count.Charge) string { return charge.Owner.Name }
func (c *sharedCounter) Listen(*count.Charge) bool              { return c.told }

func (c *sharedCounter) Take(op *count.Op) error {
	c.mu.Lock()
	c.checks[time.Now().UnixMilli()/100]++
	c.mu.Unlock()
	return c.Backend.Take(op)
}

// checksOver lets time pass, and returns the checks a second: on average, and in the busiest tenth of one.
func (c *sharedCounter) checksOver(d time.Duration) (mean, peak int) {
	synctest.Wait()
	c.mu.Lock()
	clear(c.checks)
	c.mu.Unlock()
	time.Sleep(d)
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.checks {
		mean, peak = mean+n, max(peak, 10*n)
	}
	return int(float64(mean) / d.Seconds()), peak
}

// A sharedRig is an engine on a sharedCounter, in a synctest bubble.
type sharedRig struct {
	*sharedCounter
	t      *testing.T
	engine *Engine
}

func newSharedRig(t *testing.T, catalog *tiers.Catalog, told bool) *sharedRig {
	r := &sharedRig{t: t, sharedCounter: &sharedCounter{told: told, checks: map[int64]int{}}}
	var err error
	r.engine, err = New(t.Context(), Config{Tiers: catalog, Counter: count.NewHandle(func(host count.Host) count.Backend {
		r.Backend = count.Open(memstore.New(), host)
		return r.sharedCounter
	})})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.engine.Close() })
	return r
}

func (r *sharedRig) admit(subject string) *Ticket {
	ticket := new(Ticket)
	if err := r.engine.Admit(r.t.Context(), &Request{Request: limiter.Request{Subject: subject}, Cost: 1, At: r.engine.Now()}, ticket); err != nil {
		r.t.Error(err)
	}
	return ticket
}

// enqueue sends a request that passes, and one that waits. The channel yields the second.
func (r *sharedRig) enqueue(subject string) (holder *Ticket, waiter <-chan *Ticket) {
	holder, done := r.admit(subject), make(chan *Ticket, 1)
	go func() { done <- r.admit(subject) }()
	return holder, done
}

// freeElsewhere frees a permit as another instance would, which wakes nobody here.
func (r *sharedRig) freeElsewhere(holder *Ticket) {
	permit := holder.op.Charges[0]
	permit.Cost = -1
	if err := r.Adjust(&count.Op{Charges: []count.Charge{permit}, Time: r.engine.Now()}); err != nil {
		r.t.Fatal(err)
	}
}

func (r *sharedRig) wantAdmitted(waiter <-chan *Ticket, within time.Duration) {
	r.t.Helper()
	began := time.Now()
	if ticket := <-waiter; ticket.outcome != limiter.Allowed || time.Since(began) > within {
		r.t.Errorf("the waiter was %v after %v, want allowed within %v", ticket.outcome, time.Since(began), within)
	}
}

const queuedPermit = "name: p, algorithm: concurrency, limit: 1, queue: {size: 1, max_wait: 1h}"

func TestWaitersShareABudgetOfChecks(t *testing.T) {
	const queuedWindow = "name: w, algorithm: fixed_window, limit: 1, window: 1m, queue: {size: 1, max_wait: 1h}"
	for name, tt := range map[string]struct {
		limit           string
		told            bool
		customers, want int
	}{
		"one for a permit":         {queuedPermit, true, 1, 50},
		"some, with notices":       {queuedPermit, true, 100, 200},
		"some, without":            {queuedPermit, false, 100, 2500},
		"thousands, with notices":  {queuedPermit, true, 5000, 2500},
		"a thousand, without":      {queuedPermit, false, 1000, 2500},
		"one for a window":         {queuedWindow, false, 1, 4},
		"a thousand for their own": {queuedWindow, false, 1000, 500},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newSharedRig(t, rulestest.Catalog(t, tt.limit), tt.told)
				for i := range tt.customers {
					r.enqueue(strconv.Itoa(i))
				}
				time.Sleep(3 * time.Second)
				mean, peak := r.checksOver(4 * time.Second)
				if mean < tt.want*8/10 || mean > tt.want*11/10 || peak > max(2*tt.want, 10) {
					t.Errorf("%d checks a second, and %d at the peak; want about %d", mean, peak, tt.want)
				}
			})
		})
	}
}

func TestAPermitFreedElsewhereIsTakenAmongManyWaiters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSharedRig(t, rulestest.Catalog(t, queuedPermit), true)
		holders, waiters := make([]*Ticket, 500), make([]<-chan *Ticket, 500)
		for i := range holders {
			holders[i], waiters[i] = r.enqueue(strconv.Itoa(i))
		}
		time.Sleep(3 * time.Second)
		for i := range 10 {
			r.freeElsewhere(holders[i])
			r.Freed(strconv.Itoa(i))
			r.wantAdmitted(waiters[i], 20*time.Millisecond)
		}
		// The subscription was down.
		for i := 10; i < 20; i++ {
			r.freeElsewhere(holders[i])
			r.Missed()
			r.wantAdmitted(waiters[i], 200*time.Millisecond)
		}
		// A lease has lapsed, or the first release of the library has freed the permit.
		for i := 20; i < 25; i++ {
			r.freeElsewhere(holders[i])
			r.wantAdmitted(waiters[i], 3*time.Second)
		}
		holders[25].Finish(http.StatusOK, false)
		r.wantAdmitted(waiters[25], 0)
	})
}

// The first in the queue also waits for a window, so its refusals are of the kind that is cached.
func TestACachedRefusalDoesNotSwallowANotice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSharedRig(t, rulestest.Catalog(t,
			"name: p, algorithm: concurrency, limit: 1, by: all, queue: {size: 2, max_wait: 1h}",
			"name: w, algorithm: fixed_window, limit: 1, window: 1m, queue: {size: 1, max_wait: 1h}"), true)
		// Others wait for their windows, which makes the polls slow.
		for i := range 500 {
			r.admit(strconv.Itoa(i)).Finish(http.StatusOK, false)
			go r.admit(strconv.Itoa(i))
			synctest.Wait()
		}
		holder, _ := r.enqueue("first")
		synctest.Wait()
		second := make(chan *Ticket, 1)
		go func() { second <- r.admit("second") }()
		time.Sleep(50 * time.Millisecond)
		r.freeElsewhere(holder)
		r.Freed("")
		r.wantAdmitted(second, 20*time.Millisecond)
	})
}

func TestAChangeOfPlanNeedsNoPoll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		catalog, err := tiers.Parse([]byte("default_tier: free\ntiers:\n  free: {limits: [{" + queuedPermit + "}]}\n" +
			"  gold: {limits: [{name: p, algorithm: concurrency, limit: 2}]}"))
		if err != nil {
			t.Fatal(err)
		}
		// Ten customers are held to one permit until the fifth second.
		upgradeAt := time.Now().Add(5 * time.Second)
		for i := range 10 {
			catalog.Overrides = append(catalog.Overrides, tiers.Override{
				Customer: tiers.Customer{Subject: strconv.Itoa(i)}, Tier: "free", Next: tiers.Scheduled{At: upgradeAt, Tier: "gold"},
			})
		}
		r := newSharedRig(t, catalog, true)
		waiters := make([]<-chan *Ticket, 500)
		for i := range waiters {
			_, waiters[i] = r.enqueue(strconv.Itoa(i))
		}
		time.Sleep(time.Until(upgradeAt))
		for _, waiter := range waiters[:10] {
			r.wantAdmitted(waiter, time.Until(upgradeAt.Add(250*time.Millisecond)))
		}
	})
}

func TestSlowPollsDoNotDelayAWaitOfKnownLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSharedRig(t, rulestest.Catalog(t, "name: w, algorithm: fixed_window, limit: 1, window: 10s, queue: {size: 1}"), false)
		began, waiters := time.Now(), make([]<-chan *Ticket, 500)
		for i := range waiters {
			_, waiters[i] = r.enqueue(strconv.Itoa(i))
		}
		time.Sleep(10*time.Second - time.Microsecond)
		for _, waiter := range waiters {
			r.wantAdmitted(waiter, time.Until(began.Add(10*time.Second)))
		}
	})
}
