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

func speedAgainstFastest(want float64) goal {
	return func(results []result) verdict {
		fastest := results[1]
		for _, peer := range results[2:] {
			if peer.median(sample.timePerOp) < fastest.median(sample.timePerOp) {
				fastest = peer
			}
		}
		v := speedAgainst(fastest.name, want)(results)
		v.what += ", the fastest"
		return v
	}
}

func redisCPUAgainst(peer string, want float64) goal {
	return func(results []result) verdict {
		return atLeast("less Redis CPU than "+peer, median(ratios(named(results, peer), results[0], sample.redisCPUPerOp)), want)
	}
}

func allocationsAtMost(want float64) goal {
	return func(results []result) verdict {
		// The count is the whole process's, so the runtime adds a trace of its own.
		return atMost("allocations", math.Round(results[0].median(sample.allocationsPerOp)*100)/100, want)
	}
}

func bytesPerKeyAtMost(want float64) goal {
	return func(results []result) verdict { return atMost("bytes a key", results[0].bytesPerKey, want) }
}

func callsPer100AtMost(want float64) goal {
	return func(results []result) verdict {
		return atMost("Redis calls per 100 refusals", 100*results[0].redisCallsPerOp(), want)
	}
}
