package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

const profileTime = 5 * time.Second

// A rowRun is one run of a row: its settings, and what must be closed after it.
type rowRun struct {
	settings
	ctx      context.Context
	cleanups []func()
	// profiled is the index of the contestant that -cpuprofile runs.
	profiled int
}

func (rr *rowRun) onClose(f func()) { rr.cleanups = append(rr.cleanups, f) }

func (rr *rowRun) close() {
	for _, f := range slices.Backward(rr.cleanups) {
		f()
	}
}

func (rr *rowRun) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "ratelimit-bench-")
	if err == nil {
		rr.onClose(func() { _ = os.RemoveAll(dir) })
	}
	return dir, err
}

// A contestant is one limiter, ready to do a row's work.
type contestant struct {
	name string
	runner
	// audit, if set, checks the limiter's own counters against the operations done.
	audit       func(done int) error
	bytesPerKey float64
}

// buildEach makes a contestant of every item.
func buildEach[T deciderFactory | planFactory | string](items []T, build func(T) (contestant, error)) ([]contestant, error) {
	contestants := make([]contestant, len(items))
	for i, item := range items {
		var err error
		if contestants[i], err = build(item); err != nil {
			return nil, err
		}
	}
	return contestants, nil
}

// A runner does a contestant's work. An answer other than the expected one is an error.
type runner interface {
	// warmUp runs the work untimed, and finds how much of it fills a round.
	warmUp(roundTime time.Duration) error
	round() (sample, error)
	// p99 measures the 99th percentile of latency. It runs a pass of its own, since
	// timing each operation slows it.
	p99() (time.Duration, error)
	done() int
}

// runRow sets a row up, measures its contestants, and closes what it started.
func runRow(ctx context.Context, s settings, r row) ([]result, error) {
	dropGarbage() // so that the last row's garbage is not this one's work
	rr := &rowRun{settings: s, ctx: ctx}
	defer rr.close()
	contestants, err := r.setUp(rr)
	if err != nil {
		return nil, err
	}
	results, err := rr.measure(contestants)
	if err != nil || rr.profile == "" {
		return results, err
	}
	return results, rr.writeProfile(contestants[rr.profiled])
}

// measure warms the contestants up, times them in interleaved rounds, and then
// audits their counters.
func (rr *rowRun) measure(contestants []contestant) ([]result, error) {
	results := make([]result, len(contestants))
	// Each pass starts with another contestant, so that none always goes first.
	pass := func(first int, step func(contestant, *result) error) error {
		for offset := range contestants {
			i := (first + offset) % len(contestants)
			if err := errors.Join(rr.ctx.Err(), step(contestants[i], &results[i])); err != nil {
				return fmt.Errorf("%s: %w", contestants[i].name, err)
			}
		}
		return nil
	}

	runtime.GC()
	err := pass(0, func(c contestant, r *result) error {
		r.name, r.bytesPerKey = c.name, c.bytesPerKey
		return c.warmUp(rr.roundTime)
	})
	for round := 0; round < rr.rounds && err == nil; round++ {
		err = pass(round, func(c contestant, r *result) error {
			s, err := c.round()
			r.rounds = append(r.rounds, s)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return results, pass(0, func(c contestant, r *result) (err error) {
		if r.p99, err = c.p99(); err != nil || c.audit == nil {
			return err
		}
		return c.audit(c.done())
	})
}

func (rr *rowRun) writeProfile(c contestant) (err error) {
	file, err := os.Create(rr.profile)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := pprof.StartCPUProfile(file); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	for start := time.Now(); time.Since(start) < profileTime && err == nil; {
		_, err = c.round()
	}
	return err
}

func allocationsSoFar() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

// dropGarbage frees all that is unreachable. It collects more than once: pools
// take two cycles to empty, and ulule's store is let go by a finalizer that first
// stops a goroutine.
func dropGarbage() {
	for range 3 {
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
}

func liveHeap() float64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
