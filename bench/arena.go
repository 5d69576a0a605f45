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

// An arena is one row's world: its settings, and what must be closed after it.
type arena struct {
	settings
	ctx      context.Context
	cleanups []func()
	// profiled is the index of the contestant that -cpuprofile runs.
	profiled int
}

func (a *arena) onClose(f func()) { a.cleanups = append(a.cleanups, f) }

func (a *arena) close() {
	for _, f := range slices.Backward(a.cleanups) {
		f()
	}
}

func (a *arena) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "ratelimit-bench-")
	if err == nil {
		a.onClose(func() { _ = os.RemoveAll(dir) })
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

// each makes a contestant of every item.
func each[T entrant | string](items []T, build func(T) (contestant, error)) ([]contestant, error) {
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
	// warmUp also finds how much work fills a round.
	warmUp(roundTime time.Duration) error
	round() (sample, error)
	// p99 is a pass of its own, since timing each operation slows it.
	p99() (time.Duration, error)
	done() int
}

func play(ctx context.Context, s settings, r row) ([]result, error) {
	dropGarbage() // so that the last row's garbage is not this one's work
	a := &arena{settings: s, ctx: ctx}
	defer a.close()
	contestants, err := r.setUp(a)
	if err != nil {
		return nil, err
	}
	results, err := a.race(contestants)
	if err != nil || a.profile == "" {
		return results, err
	}
	return results, a.writeProfile(contestants[a.profiled])
}

func (a *arena) race(contestants []contestant) ([]result, error) {
	results := make([]result, len(contestants))
	// Each pass starts with another contestant, so that none always goes first.
	pass := func(first int, step func(contestant, *result) error) error {
		for turn := range contestants {
			i := (first + turn) % len(contestants)
			if err := errors.Join(a.ctx.Err(), step(contestants[i], &results[i])); err != nil {
				return fmt.Errorf("%s: %w", contestants[i].name, err)
			}
		}
		return nil
	}

	runtime.GC()
	err := pass(0, func(c contestant, r *result) error {
		r.name, r.bytesPerKey = c.name, c.bytesPerKey
		return c.warmUp(a.roundTime)
	})
	for round := 0; round < a.rounds && err == nil; round++ {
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

func (a *arena) writeProfile(c contestant) (err error) {
	file, err := os.Create(a.profile)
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

// dropGarbage collects more than once: pools take two cycles to empty, and
// ulule's store is let go by a finalizer that first stops a goroutine.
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
