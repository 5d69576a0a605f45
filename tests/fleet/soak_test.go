package fleet

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
	"github.com/ratelimit/ratelimit/store/gormstore"
)

var (
	soakFor      = flag.Duration("soak", 0, "run the soak, with faults for this long, such as 10m")
	soakFaults   = flag.String("soak-faults", "", "cause only the faults whose names match this regular expression")
	soakProfiles = flag.String("soak-profiles", "", "save an instance's heap profile in this directory after each fault")
)

const soakInstances = 3

// An interval is a request from its sending to its answer, or a fault.
type interval struct{ from, to time.Time }

func (i interval) String() string {
	return fmt.Sprintf("%s for %v", i.from.Format("15:04:05.000"), i.to.Sub(i.from).Round(time.Millisecond))
}

func (i interval) overlaps(other interval) bool {
	return i.from.Before(other.to) && other.from.Before(i.to)
}

type soak struct {
	t     *testing.T
	setup setup
	// fleet has nil in place of an instance that is being replaced.
	fleet [soakInstances]atomic.Pointer[instance]
	// observer reads Redis itself, and asks for no repair.
	observer *instance
	// store is opened once the upgrade has begun, since opening it upgrades the tables.
	store *gormstore.Store
	// bills are those of the customers on the first release's plan.
	bills []*bill
	// clients each hold their lock during a request.
	clients []sync.Mutex
	history faultHistory

	mu          sync.Mutex
	subscribers []*subscriber
	statuses    map[int]int
	// served counts each instance's answers of 200.
	served   map[*instance]int
	admitted map[string][]interval
	// events counts what has happened, by name.
	events map[string]int
}

// TestSoak upgrades a fleet of the first release under load, and then sells a metered plan
// while Redis, the database and the instances fail. docs/development.md lists its checks.
//
//	go test ./tests/fleet -run Soak -v -timeout 20m -soak 10m
func TestSoak(t *testing.T) {
	if *soakFor == 0 {
		t.Skip("pass -soak 10m to run it")
	}
	redis, database := redisrig.Start(t), sqlrig.Start(t, sqlrig.Postgres)
	db, network := database.NewDB(t), redisrig.StartProxy(t, redis.Addr)
	s := &soak{
		t: t, setup: setup{Catalog: releasedCatalog, Database: db.URL, Redis: []string{network.Addr}},
		observer: startObserver(t, setup{Catalog: observerCatalog, Redis: []string{redis.Addr}}),
		statuses: map[int]int{}, served: map[*instance]int{}, admitted: map[string][]interval{}, events: map[string]int{},
	}
	faults := s.listFaults(redis, network, database)
	s.startFirstRelease()

	// The load outlasts the faults, so that no customer is idle before the last check.
	load, stopLoad := context.WithCancel(t.Context())
	var background sync.WaitGroup
	defer background.Wait()
	defer stopLoad()
	s.startClients(load, &background)
	idle := s.upgrade(db)

	endStream := s.stream(s.fleet[1].Load(), s.bills[1])
	background.Go(func() { s.editPlans(load) })
	s.addMeteredPlan()
	closeSales, soldOut := make(chan struct{}), make(chan struct{})
	background.Go(func() {
		defer close(soldOut)
		s.sell(load, closeSales)
	})
	heaps := s.breakThings(faults)
	close(closeSales)
	<-soldOut
	stopLoad()
	background.Wait()
	endStream(true)

	s.checkLeaks(idle)
	s.checkHeaps(heaps)
	s.checkAdmissions()
	s.checkUsageAnswers()
	for i := range s.fleet {
		s.fleet[i].Load().stop()
	}
	s.checkBills("the first release's plan", s.bills)
	s.checkSubscribers()
	s.report()
}

func (s *soak) count(event string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events[event]++
}

// await is eventually for any goroutine. It logs nothing, and reports whether the thing happened.
func (s *soak) await(ctx context.Context, what string, happened func() bool) bool {
	for start := time.Now(); !happened(); time.Sleep(100 * time.Millisecond) {
		if ctx.Err() != nil {
			return false
		} else if time.Since(start) > 30*time.Second {
			s.t.Errorf("%s: it never happened", what)
			return false
		}
	}
	return true
}

// report prints what has happened, and fails a run that missed something which it is there to test.
func (s *soak) report() {
	s.t.Logf("answers by status: %v", s.statuses)
	for _, event := range slices.Sorted(maps.Keys(s.events)) {
		s.t.Logf("%6d  %s", s.events[event], event)
	}
	wanted := eventsOfEveryRun
	if *soakFaults == "" && *soakFor >= 4*time.Minute {
		wanted = slices.Concat(wanted, eventsOfALongRun)
	}
	for _, event := range wanted {
		if s.events[event] == 0 {
			s.t.Errorf("the run never came to this: %s", event)
		}
	}
}
