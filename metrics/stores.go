package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit/internal/engine"
)

// stores times the calls to Redis and to the database.
type stores struct {
	durations *prometheus.HistogramVec
	errors    *prometheus.CounterVec
	byCall    *cache[storeCall, callSeries]
}

type storeCall struct{ store, operation string }

type callSeries struct {
	duration prometheus.Observer
	errors   prometheus.Counter
}

func newStores() *stores {
	labels := []string{"store", "operation"}
	s := &stores{
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "ratelimit_store_call_duration_seconds",
			Help:    "Time that calls to the shared counter and to the database took, failed ones included.",
			Buckets: []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5},
		}, labels),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ratelimit_store_errors_total",
			Help: "Calls to the shared counter and to the database that failed or timed out.",
		}, labels),
	}
	s.byCall = newCache(func(c storeCall) callSeries {
		return callSeries{s.durations.WithLabelValues(c.store, c.operation), s.errors.WithLabelValues(c.store, c.operation)}
	})
	return s
}

func (s *stores) observe(call engine.StoreCall) {
	series := s.byCall.get(storeCall{call.Store, call.Call})
	series.duration.Observe(call.Took.Seconds())
	if call.Failed {
		series.errors.Inc()
	}
}
