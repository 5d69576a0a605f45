package fleet

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

const (
	// Customers with even numbers also use the first instance, which is killed now and then.
	soakCustomers = 200
	// A greedy caller gets windowLimit per window, and a capped one capLimit in all.
	windowLimit, window = 20, 2 * time.Second
	capLimit            = 100
	// largeEstimate is what a metered request is charged until it settles.
	largeEstimate = 80_000
)

// releasedCatalog has only fields that the first release knows.
var releasedCatalog = fmt.Sprintf(`
default_tier: free
tiers:
  free:
    limits: &plan
      - {name: burst, algorithm: token_bucket, limit: 5, window: 1s, unit: requests}
      - {name: yearly, algorithm: quota, limit: 1000000000, period: year, timezone: %[4]s, refund: [404]}
      - {name: next, algorithm: quota, limit: 50, period: day, shadow: true}
  gold: {limits: *plan}
  open: {unlimited: true}
policies:
  window: {limits: [{name: x, algorithm: sliding_window, limit: %[1]d, window: %[2]v}]}
  capped: {limits: [{name: x, algorithm: quota, limit: %[3]d, period: year, timezone: %[4]s}]}
  slow: {limits: [{name: x, algorithm: concurrency, limit: 4, by: all, queue: {size: 3, max_wait: 1s}}]}
overrides:
  - {subject: greedy, tier: open}
  - {subject: capped, tier: open}
  - {subject: impatient, tier: open}
`, windowLimit, window, capLimit, yearZone)

// startClients starts the load that the first release can serve too. It runs until the context ends.
func (s *soak) startClients(ctx context.Context, running *sync.WaitGroup) {
	for i := range soakCustomers {
		subject := fmt.Sprint("customer-", i)
		s.bills = append(s.bills, &bill{customer: tiers.Customer{Subject: subject}, subject: subject, limit: "yearly", requests: new(sync.RWMutex)})
	}
	senders := append(slices.Repeat([]func(*rand.Rand){s.customer}, 16), s.greedy, s.greedy, s.capped, s.impatient, s.anonymous)
	s.clients = make([]sync.Mutex, len(senders))
	for i, send := range senders {
		running.Go(func() {
			for random := rand.New(rand.NewPCG(uint64(i), 1)); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				s.clients[i].Lock()
				send(random)
				s.clients[i].Unlock()
			}
		})
	}
}

// awaitRequests returns once the requests that those clients have under way are over.
func (s *soak) awaitRequests() {
	for i := range s.clients {
		s.clients[i].Lock()
		s.clients[i].Unlock() //nolint:staticcheck // getting the lock is the point
	}
}

// pick returns a running instance, which is the first only if that may be.
func (s *soak) pick(random *rand.Rand, mayBeFirst bool) *instance {
	for {
		i := random.IntN(soakInstances)
		if in := s.fleet[i].Load(); in != nil && (i > 0 || mayBeFirst) {
			return in
		}
	}
}

func (s *soak) send(in *instance, path, subject string) int {
	sent := time.Now()
	status := in.get(path, subject)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.statuses[status]++; status == http.StatusOK {
		s.served[in]++
	}
	// An instance that is shutting down turns its waiters away.
	if status >= http.StatusInternalServerError && (status != http.StatusServiceUnavailable || !in.doomed.Load()) {
		s.t.Errorf("GET %s: got %d", path, status)
	}
	if status == http.StatusOK && (subject == "greedy" || subject == "capped") {
		s.admitted[subject] = append(s.admitted[subject], interval{sent, time.Now()})
	}
	return status
}

func (s *soak) customer(random *rand.Rand) {
	n, cost := random.IntN(soakCustomers), random.Int64N(9)+1
	path := fmt.Sprint("/?cost=", cost)
	switch random.IntN(8) {
	case 0:
		path, cost = fmt.Sprint("/?status=404&ms=10&cost=", largeEstimate), 0
	case 1:
		path = fmt.Sprint("/slow?ms=30&cost=", cost)
	case 2:
		cost = random.Int64N(20)
		path += fmt.Sprint("&settle=", cost)
	case 3, 4:
		path = fmt.Sprint("/?ms=10&cost=", largeEstimate, "&settle=", cost)
	}
	b := s.bills[n]
	b.requests.RLock()
	defer b.requests.RUnlock()
	in := s.pick(random, n%2 == 0)
	switch s.send(in, path, b.subject) {
	case http.StatusOK:
		b.add(in, cost)
	case 0:
		b.addUnanswered(cost)
	}
}

// stream starts a request with a large estimate, which runs until the function that
// it returns is called. That is told whether the request is owed, or died with its instance.
func (s *soak) stream(in *instance, b *bill) (end func(owed bool)) {
	ctx, hangUp := context.WithCancel(s.t.Context())
	var body io.Closer
	s.await(s.t.Context(), "a stream's admission", func() bool {
		var status int
		if status, body = in.open(ctx, fmt.Sprint("/?stream=1&cost=", largeEstimate), b.subject); status != http.StatusOK {
			_ = body.Close()
		}
		return status == http.StatusOK
	})
	b.running += largeEstimate
	return func(owed bool) {
		hangUp()
		_ = body.Close()
		if b.running -= largeEstimate; owed {
			b.add(in, largeEstimate)
		}
	}
}

func (s *soak) greedy(random *rand.Rand)    { s.send(s.pick(random, true), "/window", "greedy") }
func (s *soak) capped(random *rand.Rand)    { s.send(s.pick(random, true), "/capped", "capped") }
func (s *soak) anonymous(random *rand.Rand) { s.send(s.pick(random, true), "/no-such-path", "") }

// impatient hangs up while it waits or streams.
func (s *soak) impatient(random *rand.Rand) {
	ctx, hangUp := context.WithTimeout(s.t.Context(), time.Duration(1+random.IntN(100))*time.Millisecond)
	defer hangUp()
	_, body := s.pick(random, true).open(ctx, "/slow?stream=1", "impatient")
	<-ctx.Done()
	_ = body.Close()
}

// editPlans ignores errors, since the database is away at times.
func (s *soak) editPlans(ctx context.Context) {
	for random := rand.New(rand.NewPCG(2, 2)); ctx.Err() == nil; time.Sleep(time.Second) {
		customer := tiers.Customer{Subject: fmt.Sprint("customer-", random.IntN(soakCustomers))}
		if s.store.SetTemporaryOverride(ctx, customer, time.Now().Add(20*time.Second), gormstore.Patch{Tier: new("gold")}) == nil {
			s.count("edits of an override")
		}
		if gold, err := s.store.Get(ctx, gormstore.Key{Kind: gormstore.KindTier, Name: "gold"}); err == nil {
			gold.Tier.Limits[0].Amount = 3 + random.Int64N(20)
			if _, err := s.store.Put(ctx, gold); err == nil {
				s.count("edits of a tier")
			}
		}
	}
}
