package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit/internal/engine"
	"github.com/ratelimit/ratelimit/limiter"
)

// decisions counts what became of requests, and what each limit said of them.
type decisions struct {
	requests, verdicts, meters *prometheus.CounterVec
	waits                      *prometheus.HistogramVec
	byTier                     *cache[string, *cache[string, *series]]
}

// series are the metrics of one tier on one policy's routes. Counters for all
// outcomes start together, at zero, so that rate() sees the first refusal.
type series struct {
	allowed, refused, denied, unavailable, abandoned prometheus.Counter

	enforced, shadow *cache[string, verdictCounters]
	meters           *cache[string, prometheus.Counter]
	waits            *cache[limiter.Outcome, prometheus.Observer]
}

type verdictCounters struct{ allowed, refused prometheus.Counter }

func newDecisions() *decisions {
	d := &decisions{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ratelimit_requests_total",
			Help: "Requests decided, by what became of them: allowed, refused, denied, unavailable or abandoned.",
		}, []string{"tier", "policy", "outcome"}),
		verdicts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ratelimit_decisions_total",
			Help: "What each limit said of a request: allowed, refused, shadow_allowed or shadow_refused.",
		}, []string{"tier", "policy", "limit", "outcome"}),
		meters: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ratelimit_meter_units_total",
			Help: "The final amounts of the meters that limits count.",
		}, []string{"tier", "policy", "meter"}),
		waits: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "ratelimit_queue_wait_seconds",
			Help:    "Time in a queue, of the requests that waited.",
			Buckets: []float64{.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}, []string{"tier", "policy", "outcome"}),
	}
	d.byTier = newCache(func(tier string) *cache[string, *series] {
		return newCache(func(policy string) *series { return d.newSeries(tier, policy) })
	})
	return d
}

func (d *decisions) newSeries(tier, policy string) *series {
	// A route can name a policy that no catalog has checked, and Prometheus panics on bad UTF-8.
	policy = strings.ToValidUTF8(policy, "?")
	requests := func(outcome limiter.Outcome) prometheus.Counter {
		return d.requests.WithLabelValues(tier, policy, string(outcome))
	}
	verdicts := func(prefix string) *cache[string, verdictCounters] {
		return newCache(func(limit string) verdictCounters {
			return verdictCounters{
				allowed: d.verdicts.WithLabelValues(tier, policy, limit, prefix+string(limiter.Allowed)),
				refused: d.verdicts.WithLabelValues(tier, policy, limit, prefix+string(limiter.Refused)),
			}
		})
	}
	return &series{
		allowed: requests(limiter.Allowed), refused: requests(limiter.Refused), denied: requests(limiter.Denied),
		unavailable: requests(limiter.Unavailable), abandoned: requests(limiter.Abandoned),
		enforced: verdicts(""), shadow: verdicts("shadow_"),
		meters: newCache(func(meter string) prometheus.Counter { return d.meters.WithLabelValues(tier, policy, meter) }),
		waits: newCache(func(outcome limiter.Outcome) prometheus.Observer {
			return d.waits.WithLabelValues(tier, policy, string(outcome))
		}),
	}
}

func (d *decisions) observe(e engine.Decision) {
	s := d.byTier.get(e.Tier()).get(e.Policy)
	if e.Waited > 0 {
		s.waits.get(e.Outcome).Observe(e.Waited.Seconds())
	}
	switch e.Outcome {
	case limiter.Allowed:
		s.allowed.Inc()
		s.countVerdicts(&e)
	case limiter.Refused:
		s.refused.Inc()
		s.countVerdicts(&e)
	case limiter.Denied:
		s.denied.Inc()
	case limiter.Unavailable:
		s.unavailable.Inc()
	case limiter.Abandoned:
		s.abandoned.Inc()
	}
}

func (d *decisions) observeMeter(use engine.MeterUse) {
	d.byTier.get(use.Tier).get(use.Policy).meters.get(use.Meter).Add(float64(use.Units))
}

func (s *series) countVerdicts(e *engine.Decision) {
	for i := range e.Len() {
		limit, charge := e.Charge(i)
		byName := s.enforced
		if limit.Shadow {
			byName = s.shadow
		}
		if counters := byName.get(limit.Name); !charge.Fits {
			counters.refused.Inc()
		} else {
			counters.allowed.Inc()
		}
	}
}
