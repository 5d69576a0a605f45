package engine

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/ratelimit/ratelimit/internal/count"
)

const (
	// failuresToTrip is how many calls, one after another, must fail before requests stop waiting.
	failuresToTrip = 3
	probeInterval  = 250 * time.Millisecond
	// partialQuiet is how long no part of a cluster must fail for it to count as whole.
	partialQuiet = 2 * time.Second
)

// health is the circuit breaker of a remote counter.
type health struct {
	down     atomic.Bool
	failures atomic.Int32
	// partial is set while some of a cluster's nodes fail. Requests for the
	// others go on as usual, and the store logs each node's outage itself.
	partial       atomic.Bool
	partialErrors atomic.Int64

	alarm     chan struct{}
	log       *slog.Logger
	meanwhile string
}

func newHealth(log *slog.Logger, mode FailureMode) *health {
	meanwhile := [...]string{FailLocal: "counting in local memory", FailOpen: "admitting requests", FailClosed: "answering 503"}
	return &health{alarm: make(chan struct{}, 1), log: log, meanwhile: meanwhile[mode]}
}

func (h *health) succeeded() {
	if h.failures.Load() != 0 {
		h.failures.Store(0)
	}
}

// failed takes the count of failures as of the call's start. Calls that fail
// together, as a batch does on one lost reply, thus count once.
func (h *health) failed(err error, before int32, partial bool) {
	switch {
	case partial:
		h.partialErrors.Add(1)
		if !h.partial.CompareAndSwap(false, true) {
			return
		}
	case h.failures.CompareAndSwap(before, before+1) && before+1 >= failuresToTrip && h.down.CompareAndSwap(false, true):
		h.log.Error("ratelimit: the shared counter is down", "meanwhile", h.meanwhile, "error", err)
	default:
		return
	}
	select {
	case h.alarm <- struct{}{}:
	default:
	}
}

// watch sleeps until something fails, and then looks for its recovery.
func (h *health) watch(ctx context.Context, remote count.Backend) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-h.alarm:
		}
		lastError := time.Now()
		for h.down.Load() || h.partial.Load() {
			if !sleep(ctx, probeInterval) {
				return
			}
			if h.down.Load() && remote.Probe() == nil {
				h.log.Info("ratelimit: the shared counter is back")
				h.failures.Store(0)
				h.down.Store(false)
			}
			if h.partialErrors.Swap(0) > 0 {
				lastError = time.Now()
			} else if time.Since(lastError) >= partialQuiet {
				h.partial.Store(false)
			}
		}
	}
}

// sleep reports whether the time passed before the context ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
