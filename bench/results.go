package main

import (
	"slices"
	"time"
)

// A sample is one contestant's round.
type sample struct {
	ops         int
	took        time.Duration
	allocations uint64
	redis       redisLoad
}

func (s sample) timePerOp() float64        { return float64(s.took) / float64(s.ops) }
func (s sample) allocationsPerOp() float64 { return float64(s.allocations) / float64(s.ops) }
func (s sample) redisCPUPerOp() float64    { return float64(s.redis.cpu) / float64(s.ops) }
func (s sample) tripsPerOp() float64       { return float64(s.redis.trips) / float64(s.ops) }

// A result is all that was measured of one contestant.
type result struct {
	name   string
	rounds []sample
	p99    time.Duration
	// bytesPerKey is zero where it was not measured.
	bytesPerKey float64
}

func (r result) median(figure func(sample) float64) float64 {
	values := make([]float64, len(r.rounds))
	for i, s := range r.rounds {
		values[i] = figure(s)
	}
	return median(values)
}

// redisCallsPerOp returns the mean number of calls to Redis for an operation. A
// median would hide calls that most rounds lack.
func (r result) redisCallsPerOp() float64 {
	var calls, ops int
	for _, s := range r.rounds {
		calls, ops = calls+s.redis.calls, ops+s.ops
	}
	return float64(calls) / float64(ops)
}

// ratios divides a's figure by b's within each round, so that whatever slowed
// the machine during that round cancels out.
func ratios(a, b result, figure func(sample) float64) []float64 {
	values := make([]float64, len(a.rounds))
	for i := range values {
		values[i] = figure(a.rounds[i]) / figure(b.rounds[i])
	}
	return values
}

func median(values []float64) float64 { return quantile(values, 0.5) }

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	position := q * float64(len(sorted)-1)
	below := int(position)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (position-float64(below))*(sorted[above]-sorted[below])
}
