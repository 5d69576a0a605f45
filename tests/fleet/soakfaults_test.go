package fleet

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"github.com/ratelimit/ratelimit/internal/testrig/redisrig"
	"github.com/ratelimit/ratelimit/internal/testrig/sqlrig"
)

const (
	outage = 5 * time.Second
	// repairTime is how soon after a fault the docs say that every quota is right again.
	repairTime = 15 * time.Second
	// recovery is what the docs allow after Redis is back: 2 s until counting
	// is shared again, and 3 s more until no quota is far too low.
	recovery = 5 * time.Second
)

// A fault breaks something, and returns once it is mended.
type fault struct {
	name   string
	effect effect
	happen func()
}

// An effect is what the docs allow a fault to do to the counters.
type effect int

const (
	staysExact effect = iota
	// tooHigh means that they may be too high until they are repaired.
	tooHigh
	// tooHighOrLow means that limits may also admit too much, until Redis has recovered.
	tooHighOrLow
)

// A faultHistory says when the counters were allowed to be wrong.
type faultHistory struct {
	// unrepaired runs from a fault's start until every counter is right again.
	unrepaired []interval
	outages    []redisOutage
}

// A redisOutage runs from the fault's start until Redis has recovered. Until repaired, the counter
// of a customer who was busy in it may still lack about a second of their use.
type redisOutage struct {
	interval
	repaired time.Time
}

func (h *faultHistory) add(e effect, during interval) {
	repaired := during.to.Add(repairTime)
	if e >= tooHigh {
		h.unrepaired = append(h.unrepaired, interval{during.from, repaired})
	}
	if e == tooHighOrLow {
		h.outages = append(h.outages, redisOutage{interval{during.from, during.to.Add(recovery)}, repaired})
	}
}

func (h *faultHistory) inOutage(i interval) bool {
	return slices.ContainsFunc(h.outages, func(o redisOutage) bool { return o.overlaps(i) })
}

func (h *faultHistory) mayRefuseEarly(i interval) bool {
	return slices.ContainsFunc(h.unrepaired, i.overlaps)
}

// listFaults returns those that the run is to cause.
func (s *soak) listFaults(redis *redisrig.Server, network *redisrig.Proxy, database *sqlrig.Server) []fault {
	random := rand.New(rand.NewPCG(3, 3))
	// nowAndAgain repeats a change at random moments, for the length of an outage.
	nowAndAgain := func(change func(step int)) {
		for step, start := 0, time.Now(); time.Since(start) < outage; step++ {
			change(step)
			time.Sleep(time.Duration(100+random.IntN(600)) * time.Millisecond)
		}
	}
	faults := []fault{
		{"Redis killed", tooHighOrLow, func() {
			redis.Kill()
			time.Sleep(outage)
			redis.Restart()
		}},
		{"instance killed", tooHigh, func() { s.replaceFirst(true) }},
		{"Redis slow", tooHighOrLow, func() {
			nowAndAgain(func(int) { network.Delay(time.Duration(20+random.IntN(280)) * time.Millisecond) })
			network.Delay(0)
		}},
		{"database killed", staysExact, func() {
			database.Kill()
			time.Sleep(outage)
			database.Restart(s.t)
		}},
		{"Redis flapping", tooHighOrLow, func() {
			nowAndAgain(func(step int) { network.BlackHole(step%2 == 0) })
			network.BlackHole(false)
		}},
		{"instance closed", staysExact, func() { s.replaceFirst(false) }},
		{"Redis frozen", tooHighOrLow, func() {
			redis.Freeze()
			time.Sleep(outage)
			redis.Thaw()
		}},
		{"Redis restored from a snapshot", tooHighOrLow, func() {
			restore := redis.Snapshot()
			time.Sleep(outage)
			restore()
		}},
		{"instance killed while Redis is frozen", tooHighOrLow, func() {
			redis.Freeze()
			time.Sleep(outage / 2)
			s.replaceFirst(true)
			redis.Thaw()
		}},
		{"Redis and the database killed", tooHighOrLow, func() {
			redis.Kill()
			database.Kill()
			time.Sleep(outage)
			redis.Restart()
			database.Restart(s.t)
		}},
	}
	wanted, err := regexp.Compile(*soakFaults)
	check(s.t, err)
	if faults = slices.DeleteFunc(faults, func(f fault) bool { return !wanted.MatchString(f.name) }); len(faults) == 0 {
		s.t.Fatalf("no fault's name matches -soak-faults %q; listFaults has the names", *soakFaults)
	}
	return faults
}

// replaceFirst kills or closes the first instance in the middle of its requests, and starts another.
func (s *soak) replaceFirst(kill bool) {
	in := s.fleet[0].Load()
	for i := 0; i < 10; i += 2 {
		defer s.stream(in, s.bills[i])(false)
	}
	in.doomed.Store(true)
	if kill {
		at := time.Now()
		_ = in.process.Process.Kill() // before the load leaves it
		s.fleet[0].Store(nil)
		in.kill()
		for _, b := range s.allBills() {
			b.allowForKill(in, at)
		}
	} else {
		s.fleet[0].Store(nil)
		in.stop()
	}
	s.fleet[0].Store(startFleet(s.t, 1, s.setup)[0])
}

// breakThings goes through the faults in turn, and checks every counter after each.
// It returns the heap as of each check.
func (s *soak) breakThings(faults []fault) (heaps []uint64) {
	// The first subscribers get to the end of what they bought with no fault at all.
	time.Sleep(repairTime)
	s.checkEnforced("the first subscribers")
	for round, start := 0, time.Now(); time.Since(start) < *soakFor; round++ {
		s.countStates()
		fault, from := faults[round%len(faults)], time.Now()
		fault.happen()
		s.t.Logf("%v: %s", interval{from, time.Now()}, fault.name)
		s.count("faults")
		s.lookUpSubscribers()
		s.history.add(fault.effect, interval{from, time.Now()})
		time.Sleep(repairTime)
		s.checkEnforced(fault.name)
		s.checkRemaining(fault.name)
		heaps = append(heaps, s.measureHeap(round))
	}
	return heaps
}
