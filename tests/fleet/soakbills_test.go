package fleet

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ratelimit/ratelimit/store/gormstore"
	"github.com/ratelimit/ratelimit/tiers"
)

// unsavedAtAKill is how much of its last use the docs allow a killed instance to lose.
const unsavedAtAKill = 2 * time.Second

// A bill is what one customer owes under one quota, as the clients count it.
type bill struct {
	customer tiers.Customer
	// subject is the customer, or a member of the account.
	subject, limit string
	// requests is shared by those that run, so that a check can come between them.
	requests *sync.RWMutex
	// running is the estimates of the customer's streams.
	running int64

	mu   sync.Mutex
	owed int64
	// recent holds the costs that a kill could still lose.
	recent []answeredCost
	// Until the next check, the true figure may be as much as mayLack below owed, and
	// mayExceed above it, because an instance has died. lost is what the checks found lacking.
	mayLack, mayExceed, lost int64
	// losses has lost as of each check that changed it.
	losses []confirmation
}

type answeredCost struct {
	by   *instance
	at   time.Time
	cost int64
}

func (b *bill) add(in *instance, cost int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.owed += cost
	b.recent = slices.DeleteFunc(b.recent, func(old answeredCost) bool { return time.Since(old.at) > repairTime })
	b.recent = append(b.recent, answeredCost{in, time.Now(), cost})
}

// addUnanswered notes a request whose instance died before it answered.
func (b *bill) addUnanswered(cost int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.mayExceed += cost
}

// allowForKill lets the bill lack what an instance answered just before it was killed.
func (b *bill) allowForKill(in *instance, at time.Time) {
	b.requests.Lock()
	defer b.requests.Unlock()
	for _, answered := range b.recent {
		if answered.by == in && at.Sub(answered.at) <= unsavedAtAKill {
			b.mayLack += answered.cost
		}
	}
}

func (b *bill) String() string { return b.customer.Subject + b.customer.Account + "'s " + b.limit }

// allBills returns those of both plans.
func (s *soak) allBills() []*bill {
	bills := slices.Clone(s.bills)
	for _, m := range s.meters() {
		bills = append(bills, &m.bill)
	}
	return bills
}

// checkEnforced compares what Redis holds against each customer with their bill. It
// then takes that figure for the bill, so the record must agree with it in the end.
func (s *soak) checkEnforced(after string) {
	var checks sync.WaitGroup
	for some := range slices.Chunk(s.allBills(), 20) {
		checks.Go(func() {
			for _, b := range some {
				b.requests.Lock()
				got := s.observer.used(b.subject, b.limit) - b.running
				b.mu.Lock()
				if got < b.owed-b.mayLack || got > b.owed+b.mayExceed {
					s.t.Errorf("after %s, %v has %d enforced; the clients counted %d (-%d, +%d)", after, b, got, b.owed, b.mayLack, b.mayExceed)
				} else if got != b.owed {
					b.owed, b.lost = got, b.lost+b.owed-got
					b.losses = append(b.losses, confirmation{time.Now(), b.lost})
				}
				b.mayLack, b.mayExceed = 0, 0
				b.mu.Unlock()
				b.requests.Unlock()
			}
		})
	}
	checks.Wait()
	s.count("checks of every counter")
}

// record returns a bill's row of the record, which is zero if there is none.
func (s *soak) record(b *bill) (gormstore.Usage, error) {
	periods, _, err := s.store.Usage(s.t.Context(), gormstore.UsageQuery{Customer: b.customer, Limit: b.limit})
	switch {
	case err != nil || len(periods) == 0:
		return gormstore.Usage{}, err
	case len(periods) > 1:
		return gormstore.Usage{}, fmt.Errorf("%v has %d periods", b, len(periods))
	}
	return periods[0], nil
}

// awaitRecord waits until the record has what an idle customer owes.
func (s *soak) awaitRecord(b *bill) bool {
	return s.await(s.t.Context(), fmt.Sprintf("a record of %d for %v", b.owed, b), func() bool {
		row, err := s.record(b)
		return err == nil && row.Used == b.owed
	})
}

// checkBills compares enforced, recorded and counted use, once every instance has closed.
func (s *soak) checkBills(name string, bills []*bill) {
	var total, lost int64
	for _, b := range bills {
		row, err := s.record(b)
		check(s.t, err)
		if enforced := s.observer.used(b.subject, b.limit); enforced != b.owed || row.Used != b.owed {
			s.t.Errorf("%v has %d enforced and %d recorded, and the clients counted %d", b, enforced, row.Used, b.owed)
		}
		total, lost = total+b.owed, lost+b.lost
	}
	s.t.Logf("%s: enforced, recorded and counted use were compared for %d customers and %d units; %d more were lost in the last 2 s of killed instances", name, len(bills), total, lost)
}
