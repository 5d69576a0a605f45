package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/limiter"
)

const (
	waitersRow       = "plan-waiters"
	waitingCustomers = 5000
	// Waiters arrive so many at a time, so that their checks are not all in step.
	arrivingTogether = 100
	// One permit in freeEvery is freed, so that nearly all waiters stay.
	freeEvery = 25
	// freePause divides no usual period of polling, so that permits are freed at every phase of it.
	freePause = 17 * time.Millisecond
)

// Waiters are customers with one permit each. One instance holds the permits, and on
// another a request of each customer waits.
type waiters struct {
	*rowRun
	redis           *deployment
	holder, waiting *ratelimit.Limiter
	// The registries are the two instances'.
	holderMetrics, waitingMetrics *prometheus.Registry
	counter                       checkCounter

	held []*ratelimit.Job
	// ends gets, for each customer, how the wait ended.
	ends []chan waitEnd
}

type waitEnd struct {
	at      time.Duration
	allowed bool
}

// runWaiters measures what idle waiters cost Redis, and how soon they take a freed permit.
func runWaiters(rr *rowRun, out io.Writer) ([]verdict, error) {
	customers := waitingCustomers
	if rr.quick {
		customers = 2 * arrivingTogether
	}
	rr.patient = true // a stall then shows as a late permit, and not as a fallback that admits every waiter
	w, err := newWaiters(rr)
	if err != nil {
		return nil, err
	}
	if err := w.fill(customers); err != nil {
		return nil, err
	}
	time.Sleep(40 * rr.roundTime) // past whatever a new waiter does at first
	checks, err := w.measureIdle(out, 100*rr.roundTime)
	if err != nil {
		return nil, err
	}
	delays, err := w.freeSome()
	if err = errors.Join(err, checkRedisAnswered(w.holderMetrics), checkRedisAnswered(w.waitingMetrics)); err != nil {
		return nil, err
	}
	worst := slices.Max(delays)
	fmt.Fprintf(out, "  %d permits freed on the other instance were taken after %s (median), %s (worst)\n",
		len(delays), duration(median(delays)), duration(worst))
	return []verdict{
		{"checks a second", grouped(checks), "< 5,000", checks < 5000},
		{"worst time to take a freed permit", duration(worst), "≤ 250 ms", worst <= float64(250*time.Millisecond)},
	}, nil
}

func newWaiters(rr *rowRun) (w *waiters, err error) {
	w = &waiters{rowRun: rr}
	if w.redis, err = singleServer(rr); err != nil {
		return nil, err
	}
	catalog := catalogOf(limiter.Limit{Name: "running", Algorithm: limiter.Concurrency, Amount: 1, By: limiter.ByAccount,
		Queue: limiter.Queue{Size: 1, MaxWait: 10 * time.Minute}})
	w.holder, w.holderMetrics, err = rr.newLimiterWithMetrics(ratelimit.Config{Tiers: catalog, Counter: rr.newRedisCounter(w.redis.connect())})
	if err != nil {
		return nil, err
	}
	counted := rr.closing(redis.NewClient(&redis.Options{Addr: w.redis.nodes[0].Options().Addr, Dialer: w.counter.dial}))
	w.waiting, w.waitingMetrics, err = rr.newLimiterWithMetrics(ratelimit.Config{Tiers: catalog, Counter: rr.newRedisCounter(counted)})
	return w, err
}

func requestOf(customer int) ratelimit.Request {
	return ratelimit.Request{Subject: "user", Account: customerName(customer)}
}

// fill takes every customer's permit, and queues a request behind each.
func (w *waiters) fill(customers int) error {
	for i := range customers {
		job, err := w.holder.Begin(w.ctx, requestOf(i), 1)
		if err != nil {
			return err
		}
		if !job.Decision.Allowed {
			return errRefused
		}
		w.held = append(w.held, job)
	}

	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(w.ctx)
	w.onClose(func() { cancel(); running.Wait() })
	for i := range customers {
		end := make(chan waitEnd, 1)
		w.ends = append(w.ends, end)
		running.Go(func() {
			job, err := w.waiting.Begin(ctx, requestOf(i), 1)
			end <- waitEnd{clock(), err == nil && job.Decision.Allowed}
			if err == nil {
				job.Done(http.StatusOK)
			}
		})
		if arrived := i + 1; arrived%arrivingTogether == 0 && !await(ctx, func() bool { return w.queued() == arrived }) {
			return errors.Join(fmt.Errorf("%d of %d requests are waiting", w.queued(), arrived), checkRedisAnswered(w.waitingMetrics))
		}
	}
	// Each waiter has been refused by Redis, so a lower count would miss checks.
	if seen := w.counter.checks.Load(); seen < int64(customers) {
		return fmt.Errorf("%d requests are waiting, but only %d checks were seen on the connections", customers, seen)
	}
	return nil
}

func (w *waiters) queued() int {
	n, _ := metricSum(w.waitingMetrics, "ratelimit_queue_length", "limit", "running") // an error leaves it short
	return int(n)
}

// measureIdle prints the load on Redis while no permit is freed, and returns the checks a second.
func (w *waiters) measureIdle(out io.Writer, span time.Duration) (int, error) {
	type reading struct {
		at               time.Duration
		checks, reported int64
		load             redisLoad
	}
	read := func() (reading, error) {
		load, loadErr := w.redis.load()
		reported, err := metricSum(w.waitingMetrics, "ratelimit_store_call_duration_seconds", "store", "counter")
		return reading{clock(), w.counter.checks.Load(), reported, load}, errors.Join(loadErr, err)
	}
	before, beforeErr := read()
	time.Sleep(span)
	after, afterErr := read()
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return 0, err
	}
	took, load := (after.at - before.at).Seconds(), after.load.since(before.load)
	perSecond := func(n int64) int { return int(float64(n) / took) }
	checks := perSecond(after.checks - before.checks)
	fmt.Fprintf(out, "  %s waiters sent Redis %s checks a second; the limiter's metrics say %s calls\n",
		grouped(len(w.ends)), grouped(checks), grouped(perSecond(after.reported-before.reported)))
	fmt.Fprintf(out, "  with the renewal of leases, Redis ran %s scripts a second and used %.1f%% of a core\n",
		grouped(perSecond(int64(load.calls))), 100*load.cpu.Seconds()/took)
	return checks, nil
}

// freeSome frees a sample of the permits, and returns the nanoseconds until each was taken.
// Nobody else's wait may have ended.
func (w *waiters) freeSome() (delays []float64, err error) {
	freed := map[int]time.Duration{}
	for i := 0; i < len(w.held); i += freeEvery {
		freed[i] = clock()
		w.held[i].Done(http.StatusOK)
		time.Sleep(freePause)
	}
	ctx, cancel := context.WithTimeout(w.ctx, startTimeout)
	defer cancel()
	for i, at := range freed {
		select {
		case end := <-w.ends[i]:
			if !end.allowed || end.at < at {
				return nil, fmt.Errorf("the waiter of %s was refused, or went before its permit was freed", customerName(i))
			}
			delays = append(delays, float64(end.at-at))
		case <-ctx.Done():
			return nil, fmt.Errorf("the freed permit of %s was not taken: %w", customerName(i), ctx.Err())
		}
	}
	for i, end := range w.ends {
		if len(end) > 0 {
			return nil, fmt.Errorf("the wait of %s ended while its permit was held", customerName(i))
		}
	}
	return delays, nil
}
