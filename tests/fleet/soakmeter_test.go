package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// cachedRefusal is how long an instance may repeat a refusal without asking Redis.
const cachedRefusal = 200 * time.Millisecond

// A meter is all that the clients know of one subscriber's quota: what was bought, and
// each request. It works out from those alone what the limiter was allowed to do.
type meter struct {
	meteredLimit
	// The bill's lock guards the rest too.
	bill
	// latest is what has been ordered. inForce has what every instance was seen to know, oldest first.
	latest  holding
	inForce []confirmation
	calls   []call
}

// A holding is all that a subscriber has bought of one meter, spent or not.
type holding struct{ allowance, credits, maxOverage int64 }

func (h holding) total() int64 { return h.allowance + h.credits + h.maxOverage }

// A split is use by its parts.
type split struct{ allowance, credits, overage, excess int64 }

// split fills the allowance first, then the credits and then the overage.
func (h holding) split(used int64) (s split) {
	s.allowance = min(used, h.allowance)
	s.credits = min(used-s.allowance, h.credits)
	s.overage = min(used-s.allowance-s.credits, h.maxOverage)
	s.excess = used - s.allowance - s.credits - s.overage
	return s
}

// A confirmation is a total that is known to have held from some time on.
type confirmation struct {
	at    time.Time
	total int64
}

// totalAt returns the latest of some confirmations, oldest first, as of a time.
func totalAt(confirmations []confirmation, at time.Time) (total int64) {
	for _, c := range confirmations {
		if !c.at.After(at) {
			total = c.total
		}
	}
	return total
}

// A call is one request's part in one meter. One that got no answer counts as admitted.
type call struct {
	interval
	estimate, final int64
	// alone is set if the request named no other meter, so that a refusal was this one's.
	refused, alone bool
	// by is the instance's process ID.
	by int
}

func (m *meter) order(change func(*holding)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.latest)
}

func (m *meter) ordered() holding {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest
}

// confirm notes that every instance knows of all that has been ordered.
func (m *meter) confirm(at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.inForce = append(m.inForce, confirmation{at, m.latest.total()})
}

// surelyBought returns the total that every instance knew of at a time.
func (m *meter) surelyBought(at time.Time) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return totalAt(m.inForce, at)
}

func (m *meter) note(c call) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls = append(m.calls, c)
}

func (m *meter) counted() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.owed
}

// explainedExcess returns the most excess that settlements and faults can have caused.
//
// A request can add to it only as far as it and all that began before its end go beyond what was
// bought. With Redis well its estimate had room, so it adds no more than it used on top of that.
func (m *meter) explainedExcess(history *faultHistory) (bySettlements, byFaults int64) {
	var tooLow []interval
	for _, o := range history.outages {
		if slices.ContainsFunc(m.calls, func(c call) bool { return !c.refused && c.overlaps(o.interval) }) {
			tooLow = append(tooLow, interval{o.from, o.repaired})
		}
	}
	for _, c := range m.calls {
		if c.refused {
			continue
		}
		beyond := -m.surelyBought(c.from)
		for _, other := range m.calls {
			if !other.refused && !other.from.After(c.to) {
				beyond += other.final
			}
		}
		settled := max(0, min(beyond, c.final-c.estimate))
		if bySettlements += settled; slices.ContainsFunc(tooLow, c.overlaps) {
			byFaults += max(0, min(beyond, c.final)) - settled
		}
	}
	return bySettlements, byFaults
}

// hadRoomFor reports whether a request fitted, even if each of the others held its most meanwhile.
func (m *meter) hadRoomFor(c call) bool {
	since := c.from.Add(-cachedRefusal)
	left := m.surelyBought(since) + totalAt(m.losses, since)
	for _, other := range m.calls {
		switch {
		case other.refused || other.from.After(c.to):
		case other.to.Before(since):
			left -= other.final
		default:
			left -= max(other.estimate, other.final)
		}
	}
	return max(c.estimate, 1) <= left
}

// trace lists the requests that came near the end of what was bought, for finding the cause of a failure.
func (m *meter) trace() string {
	var lines []string
	var used int64
	for _, c := range m.calls {
		bought := m.surelyBought(c.from)
		if !c.refused {
			used += c.final
		}
		if bought-used < 4*fullSize && len(lines) < 150 {
			lines = append(lines, fmt.Sprintf("%v process %d: estimate %d, final %d, refused %v; %d used of %d", c.interval, c.by, c.estimate, c.final, c.refused, used, bought))
		}
	}
	return strings.Join(lines, "\n")
}

// The soak's verdicts are only as good as this arithmetic, and must be able to go against the limiter.
func TestWhatAMeterExplains(t *testing.T) {
	second := func(n int) time.Time { return time.Unix(int64(n), 0) }
	during := func(from, to int) interval { return interval{second(from), second(to)} }
	history := &faultHistory{outages: []redisOutage{{during(2, 3), second(10)}, {during(50, 60), second(64)}}}
	for name, row := range map[string]struct {
		last                    call
		bySettlements, byFaults int64
		hadRoom                 bool
	}{
		"it fits exactly":           {call{interval: during(15, 16), estimate: 10, final: 10}, 0, 0, true},
		"one too many, in calm":     {call{interval: during(15, 16), estimate: 11, final: 11}, 0, 0, false},
		"one too many, in a fault":  {call{interval: during(55, 56), estimate: 11, final: 11}, 0, 1, false},
		"busy in the last fault":    {call{interval: during(8, 9), estimate: 11, final: 11}, 0, 1, false},
		"idle in the last fault":    {call{interval: during(61, 62), estimate: 11, final: 11}, 0, 0, false},
		"settled up to the cap":     {call{interval: during(15, 16), estimate: 2, final: 10}, 0, 0, true},
		"settled past the cap":      {call{interval: during(15, 16), estimate: 2, final: 15}, 5, 0, true},
		"too large, and settled up": {call{interval: during(15, 16), estimate: 30, final: 33}, 3, 0, false},
		"beside a running estimate": {call{interval: during(1, 2), estimate: 6, final: 6}, 0, 0, false},
		"after a top-up":            {call{interval: during(70, 71), estimate: 2, final: 60}, 0, 0, true},
	} {
		// Of 100 units, 90 are used under an estimate of 95. Another 50 come later.
		m := &meter{inForce: []confirmation{{second(0), 100}, {second(65), 150}}}
		m.calls = []call{{interval: during(1, 3), estimate: 95, final: 90}, row.last}
		if bySettlements, byFaults := m.explainedExcess(history); bySettlements != row.bySettlements || byFaults != row.byFaults {
			t.Errorf("%s: explains an excess of %d + %d, want %d + %d", name, bySettlements, byFaults, row.bySettlements, row.byFaults)
		}
		if m.calls[1].refused = true; m.hadRoomFor(m.calls[1]) != row.hadRoom {
			t.Errorf("%s: want room to be %v", name, row.hadRoom)
		}
	}
}
