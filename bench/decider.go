package main

import (
	"errors"
	"fmt"
	"strings"
)

// callers is the number of callers in every row that names no other.
const callers = 1000

var errRefused = errors.New("a request within the limit was refused")

// A decider is a limiter, ours or a peer, that decides by key.
type decider struct {
	// decide charges one request, and returns errRefused if it does not fit.
	decide func(key string) error
	// used returns how much a key has used. It is nil if the limiter cannot tell.
	used func(key string) (int, error)
}

// A deciderFactory makes deciders that allow each key the given amount in a
// window.
type deciderFactory struct {
	name string
	make func(amount int) (decider, error)
}

func answer(allowed bool, err error) error {
	if err == nil && !allowed {
		return errRefused
	}
	return err
}

// subjects returns n distinct subjects. They are cut from one string, so that
// walking through them misses no cache.
func subjects(n int) []string {
	var all strings.Builder
	for i := range n {
		fmt.Fprintf(&all, "user-%07d ", i)
	}
	return strings.Fields(all.String())
}

// repeatCallers returns the subjects for a row in which the first request of each
// is slow. A quick run gets fewer.
func (rr *rowRun) repeatCallers() []string {
	if rr.quick {
		return subjects(callers / 10)
	}
	return subjects(callers)
}

// checkLimits checks that a decider with a small limit enforces it, for each key
// apart.
func (e deciderFactory) checkLimits(keys ...string) error {
	const amount, tries = 5, 8
	small, err := e.make(amount)
	if err != nil {
		return err
	}
	for _, key := range keys {
		admitted := 0
		for range tries {
			if err := small.decide(key); err == nil {
				admitted++
			} else if !errors.Is(err, errRefused) {
				return fmt.Errorf("%s: %w", e.name, err)
			}
		}
		if admitted != amount {
			return fmt.Errorf("%s admitted %d of %d requests under a limit of %d", e.name, admitted, tries, amount)
		}
	}
	return nil
}

// checkedDecider runs checkLimits, and then returns a decider whose limit is never
// reached.
func (e deciderFactory) checkedDecider() (decider, error) {
	if err := e.checkLimits("trial-a", "trial-b"); err != nil {
		return decider{}, err
	}
	return e.make(ampleLimit)
}

func (e decider) loop(keys []string) *loop {
	decide := e.decide
	return &loop{inputs: len(keys), do: func(i int) error { return decide(keys[i]) }}
}

// auditOf checks that the keys' counters add up to the operations done, plus
// at most so many that the runner could not count.
func auditOf(used func(string) (int, error), keys []string, uncounted int) func(int) error {
	if used == nil {
		return nil
	}
	return func(done int) error {
		counted, err := sumOf(used, keys)
		if err != nil {
			return err
		}
		return checkCounted(counted, done, uncounted)
	}
}

func sumOf(used func(string) (int, error), keys []string) (sum int, err error) {
	for _, key := range keys {
		n, err := used(key)
		if err != nil {
			return 0, err
		}
		sum += n
	}
	return sum, nil
}

func checkCounted(counted, done, uncounted int) error {
	if counted < done || counted > done+uncounted {
		return fmt.Errorf("%d requests were admitted, but its counters hold %d; "+
			"if a stall made Redis time out, run again on a quiet machine", done, counted)
	}
	return nil
}
