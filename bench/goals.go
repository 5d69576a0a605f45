package main

import (
	"fmt"
	"math"
	"slices"
)

// A goal judges a row's results, of which the first is ratelimit's.
type goal func([]result) verdict

type verdict struct {
	what, measured, goal string
	met                  bool
}

func named(results []result, name string) result {
	return results[slices.IndexFunc(results, func(r result) bool { return r.name == name })]
}

func atLeast(what string, ratio, want float64) verdict {
	return verdict{what, times(ratio), fmt.Sprintf("≥ %g×", want), ratio >= want}
}

func atMost(what string, value, want float64) verdict {
	return verdict{what, fmt.Sprintf("%.4g", value), fmt.Sprintf("≤ %g", want), value <= want}
}

func speedAgainst(peer string, want float64) goal {
	return func(results []result) verdict {
		return atLeast("speed against "+peer, median(ratios(named(results, peer), results[0], sample.timePerOp)), want)
	}
}

func timeAgainstAtMost(other, what string, want float64) goal {
	return func(results []result) verdict {
		ratio := median(ratios(results[0], named(results, other), sample.timePerOp))
		return verdict{"time against " + what, times(ratio), fmt.Sprintf("≤ %g×", want), ratio <= want}
	}
}

func roundTripsAtMost(want float64) goal {
	return func(results []result) verdict {
		// The count is the server's, so background work adds a trace of its own.
		return atMost("round trips", math.Round(results[0].median(sample.tripsPerOp)*10)/10, want)
	}
}

func bytesPerKeyAtMost(want float64) goal {
	return func(results []result) verdict { return atMost("bytes a key", results[0].bytesPerKey, want) }
}
