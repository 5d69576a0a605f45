package engine

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/ratelimit/ratelimit/internal/count"
)

const (
	// maxUncountedMeters is how many meters a ticket keeps beyond those that its limits
	// count. Their names may come from a client.
	maxUncountedMeters = 32
	// maxLoggedNames bounds the lines that such names can put in the log.
	maxLoggedNames = 64
)

// A meter is one named amount of a request.
type meter struct {
	name string
	// estimate counts if estimated is set, and real if settled is.
	estimate, real     int64
	estimated, settled bool
}

// amountIn looks a name up without regard to case. Of several spellings it takes a
// negative amount or else the largest, so that none can hide another.
func amountIn(amounts map[string]int64, name string) (amount int64, named bool) {
	for written, n := range amounts {
		if strings.EqualFold(written, name) {
			amount, named = int64(max(uint64(n), uint64(amount))), true
		}
	}
	return amount, named
}

// boundedEstimate takes a negative estimate for an overflow, and so as too large rather than as free.
func boundedEstimate(estimate int64) int64 {
	if estimate < 0 {
		return count.MaxCost
	}
	return min(estimate, count.MaxCost)
}

// NegativeMeter returns the name of a meter whose amount is negative, cut short if it is long.
func NegativeMeter(amounts map[string]int64) (name string, found bool) {
	if len(amounts) == 0 { // even an empty range sets up an iterator
		return "", false
	}
	for name, amount := range amounts {
		if amount < 0 {
			return shortened(name), true
		}
	}
	return "", false
}

// keepEstimates copies the request's meters, since the application may reuse its map.
func (t *Ticket) keepEstimates() {
	t.eachMeter(t.who.Meters, func(m *meter, amount int64) { m.estimate, m.estimated = boundedEstimate(amount), true })
	t.who.Meters = nil
}

// eachMeter visits the ticket's meter for each of the amounts, and adds those that are
// new. The ones that its limits count come first, so no number of others can crowd them out.
func (t *Ticket) eachMeter(amounts map[string]int64, visit func(m *meter, amount int64)) {
	counted := 0
	for _, name := range t.set.Meters {
		if amount, named := amountIn(amounts, name); named {
			visit(t.ensureMeter(name), amount)
			counted++
		}
	}
	if counted == len(amounts) {
		return
	}
	snapshot, visited := t.engine.snapshot(), slices.Clip(t.set.Meters)
	for _, written := range slices.Sorted(maps.Keys(amounts)) {
		name := strings.ToLower(shortened(written))
		if slices.Contains(visited, name) {
			continue
		}
		if !snapshot.CountsMeter(name) && t.engine.uncountedMeters.add(name) {
			t.engine.log.Warn("ratelimit: no limit counts a meter; add one with the unit meter:NAME, or correct the name", "meter", name)
		}
		if len(written) <= MaxName && (t.meter(name) != nil || len(t.meters) < len(t.set.Meters)+maxUncountedMeters) {
			amount, _ := amountIn(amounts, written)
			visit(t.ensureMeter(name), amount)
			visited = append(visited, name)
		}
	}
}

// meter returns the ticket's meter of a name, or nil.
func (t *Ticket) meter(name string) *meter {
	if i := slices.IndexFunc(t.meters, func(m meter) bool { return m.name == name }); i >= 0 {
		return &t.meters[i]
	}
	return nil
}

func (t *Ticket) ensureMeter(name string) *meter {
	if m := t.meter(name); m != nil {
		return m
	}
	t.meters = append(slices.Grow(t.meters, max(len(t.set.Meters)-len(t.meters), 1)), meter{name: name})
	return &t.meters[len(t.meters)-1]
}

// loggedNames remembers which names have been logged, up to maxLoggedNames.
type loggedNames struct {
	mu    sync.Mutex
	names []string
}

// add reports whether the name is to be logged now.
func (l *loggedNames) add(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.names) == maxLoggedNames || slices.Contains(l.names, name) {
		return false
	}
	l.names = append(l.names, strings.Clone(name))
	return true
}
