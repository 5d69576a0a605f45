package memstore

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

// A sweeper gives back the memory of idle counters. Its goroutine runs while
// any limiter uses the store, and sleeps until something is due to expire.
type sweeper struct {
	// due is the earliest expiry in the store, or count.Held.
	due     atomic.Int64
	earlier atomic.Pointer[chan struct{}]

	mu    sync.Mutex
	users int
	stop  chan struct{}
	done  chan struct{}
}

func (s *store) attach() {
	w := &s.sweeper
	w.mu.Lock()
	defer w.mu.Unlock()
	if s.clock == nil {
		s.clock = count.NewClock()
		w.due.Store(count.Held)
	}
	if w.users++; w.users == 1 {
		earlier := make(chan struct{}, 1)
		w.earlier.Store(&earlier)
		w.stop, w.done = make(chan struct{}), make(chan struct{})
		go s.sweepWhenDue(earlier, w.stop, w.done)
	}
}

func (s *store) detach() {
	w := &s.sweeper
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.users--; w.users == 0 {
		close(w.stop)
		<-w.done
	}
}

// expect tells the sweeper that something expires at the given time.
func (w *sweeper) expect(at int64) {
	for due := w.due.Load(); at < due; due = w.due.Load() {
		if w.due.CompareAndSwap(due, at) {
			select {
			case *w.earlier.Load() <- struct{}{}:
			default:
			}
			return
		}
	}
}

func (s *store) sweepWhenDue(earlier, stop <-chan struct{}, done chan<- struct{}) {
	defer close(done)
	for {
		var alarm <-chan time.Time
		if due := s.sweeper.due.Load(); due != count.Held {
			// The pause grows with the store, which bounds the sweep's share of a core.
			pause := time.Second + time.Duration(s.keys[strangers].Load()+s.keys[customers].Load())*time.Microsecond
			alarm = time.After(count.Duration(max(due-s.clock.Now().Steady, 0)) + pause)
		}
		select {
		case <-stop:
			return
		case <-earlier:
		case <-alarm:
			s.sweeper.due.Store(count.Held)
			for i := range s.shards {
				s.sweeper.expect(s.sweep(&s.shards[i]))
				runtime.Gosched()
			}
		}
	}
}

// sweep drops what has expired in a shard, and returns its next expiry.
func (s *store) sweep(sh *shard) int64 {
	sh.mu.Lock()
	defer sh.mu.Unlock()

	now, next := s.clock.Now(), int64(count.Held)
	for c := range classes {
		t := &sh.tables[c]
		for i := len(t.entries) - 1; i >= 0; i-- {
			if state := &t.entries[i].state; idle(state, now) {
				s.remove(sh, c, i)
			} else {
				next = min(next, state.Expires)
			}
		}
		t.shrink()
	}
	for owner, r := range sh.resets {
		if r.forgetAt <= now.Steady {
			delete(sh.resets, owner)
		} else {
			next = min(next, r.forgetAt)
		}
	}
	return next
}
