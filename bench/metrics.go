package main

import (
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/metrics"
)

func (rr *rowRun) newLimiterWithMetrics(cfg ratelimit.Config) (*ratelimit.Limiter, *prometheus.Registry, error) {
	l, err := rr.newLimiter(cfg)
	if err != nil {
		return nil, nil, err
	}
	registry := prometheus.NewRegistry()
	return l, registry, metrics.Register(registry, l)
}

// metricSum adds up the series of a metric whose label has that value. A histogram gives
// its number of samples.
func metricSum(registry *prometheus.Registry, name, label, value string) (sum int64, err error) {
	families, err := registry.Gather()
	for _, family := range families {
		if family.GetName() != name {
			continue
		}
		for _, series := range family.GetMetric() {
			for _, pair := range series.GetLabel() {
				if pair.GetName() == label && pair.GetValue() == value {
					sum += int64(series.GetCounter().GetValue()+series.GetGauge().GetValue()) + int64(series.GetHistogram().GetSampleCount())
				}
			}
		}
	}
	return sum, err
}

// checkRedisAnswered returns an error if a call to Redis failed, which is how every
// fallback to memory begins.
func checkRedisAnswered(registry *prometheus.Registry) error {
	failed, err := metricSum(registry, "ratelimit_store_errors_total", "store", "counter")
	if failed > 0 {
		err = errors.Join(err, fmt.Errorf("%d calls to Redis failed or timed out; run again on a quiet machine", failed))
	}
	return err
}
