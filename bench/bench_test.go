package main

import (
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ratelimit/ratelimit/limiter"
)

func testRowRun(t *testing.T) *rowRun {
	rr := &rowRun{ctx: t.Context(), settings: settings{rounds: 2, roundTime: time.Millisecond, algorithm: limiter.FixedWindow}}
	t.Cleanup(rr.close)
	return rr
}

func TestRatioIsTheMedianOfTheRounds(t *testing.T) {
	timed := func(name string, rounds ...time.Duration) result {
		r := result{name: name}
		for _, took := range rounds {
			r.rounds = append(r.rounds, sample{ops: 1, took: took})
		}
		return r
	}
	// The fast peer's ratios are 2, 2 and 10; the ratio of the medians would be 10.
	results := []result{timed(ours, 10, 100, 20), timed("slow", 900, 900, 900), timed("fast", 20, 200, 200)}
	if v := speedAgainst("fast", 2)(results); v.measured != "2.00×" || !v.met {
		t.Errorf("got %+v, want 2×, met", v)
	}
	if v := speedAgainst("fast", 2.1)(results); v.met {
		t.Errorf("got %+v, want it short", v)
	}
}

func TestSkippedWorkIsCaught(t *testing.T) {
	tests := []struct {
		name string
		// replace stands in for the honest decision of that number, under that limit.
		replace func(amount, call int) (replaced bool, answer error)
		want    string
	}{
		{"never refuses", func(int, int) (bool, error) { return true, nil }, "admitted 8 of 8"},
		{"skips one charge", func(amount, call int) (bool, error) { return amount == ampleLimit && call == 30, nil }, "its counters hold"},
		{"refuses once", func(amount, call int) (bool, error) { return amount == ampleLimit && call == 30, errRefused }, "was refused"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			rr := testRowRun(t)
			c, err := fill(deciderFactory{"faulty", func(amount int) (decider, error) {
				honest, err := rr.oursInMemory(amount)
				calls := 0
				return decider{used: honest.used, decide: func(key string) error {
					calls++
					if replaced, answer := tt.replace(amount, calls); replaced {
						return answer
					}
					return honest.decide(key)
				}}, err
			}}, subjects(10))
			if err == nil {
				_, err = rr.measure([]contestant{c})
			}
			if err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want an error with %q", err, tt.want)
			}
		})
	}
}

func TestGoroutinesShareTheInputsEvenly(t *testing.T) {
	var visits [10]atomic.Int64
	l := &loop{inputs: len(visits), goroutines: 7, perRound: 25, do: func(i int) error { visits[i].Add(1); return nil }}
	for range 2 {
		if _, err := l.round(); err != nil {
			t.Fatal(err)
		}
	}
	for i := range visits {
		if n := visits[i].Load(); n != 5 {
			t.Errorf("input %d was used %d times in 50 operations, want 5", i, n)
		}
	}
	l.do = func(int) error { return errRefused }
	if _, err := l.round(); !errors.Is(err, errRefused) {
		t.Errorf("got %v, want the operation's error", err)
	}
}

func TestDriverAllocatesNothing(t *testing.T) {
	d := newDriver(newRouter())
	// The least of many, because the race detector empties Gin's pool at random.
	least := math.Inf(1)
	for range 100 {
		least = min(least, testing.AllocsPerRun(1, func() {
			d.reset()
			if err := d.get(workPath, "Bearer x"); err != nil {
				t.Fatal(err)
			}
		}))
	}
	if least != 0 {
		t.Errorf("%v allocations for a request to bare Gin", least)
	}
}

func TestMistakesNameTheFix(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for args, want := range map[string]string{
		"-rows nothing":         "-list",
		"-cpuprofile cpu.prof":  "name one with -rows",
		"-rounds 0":             "above zero",
		"-algorithm quota":      "fixed_window or token_bucket",
		"-quick -rows http":     "apt-get install wrk",
		"-quick -rows redis-64": "apt-get install redis-server",
	} {
		if err := run(t.Context(), strings.Fields(args), new(strings.Builder)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", args, err, want)
		}
	}
}
