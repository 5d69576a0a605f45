package fleet

import (
	"slices"
	"time"
)

// checkAdmissions holds a window and a quota to their limits, under callers who never stop asking.
func (s *soak) checkAdmissions() {
	greedy := s.admitted["greedy"]
	slices.SortFunc(greedy, func(a, b interval) int { return a.from.Compare(b.from) })
	most := map[bool]int{}
	for i, first := range greedy {
		// Only requests sent and answered inside one window surely fell in it.
		span, n := interval{first.from, first.from.Add(window)}, 0
		for _, r := range greedy[i:] {
			if !r.from.Before(span.to) {
				break
			} else if r.to.Before(span.to) {
				n++
			}
		}
		most[s.history.inOutage(span)] = max(most[s.history.inOutage(span)], n)
	}
	s.t.Logf("most admitted in one window of %d: %d in calm, %d around an outage of Redis", windowLimit, most[false], most[true])
	// In an outage each instance has an allowance of its own, beside that of Redis.
	if most[false] != windowLimit || most[true] > (soakInstances+1)*windowLimit {
		s.t.Error("that is not what the docs allow")
	}

	capped := s.admitted["capped"]
	if len(capped) < capLimit {
		s.t.Fatalf("a quota of %d admitted only %d", capLimit, len(capped))
	}
	s.t.Logf("admitted past a used-up quota: %d", len(capped)-capLimit)
	for _, r := range capped[capLimit:] {
		if !s.history.inOutage(r) {
			s.t.Errorf("a used-up quota admitted a request at %v, with Redis well", r.from.Format(time.StampMilli))
			break
		}
	}
}
