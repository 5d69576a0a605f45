package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit/internal/verify"
)

var refusedTokens = prometheus.NewDesc("ratelimit_tokens_refused_total",
	"Tokens that requests carried and that were not valid.", []string{"reason"}, nil)

// tokens collects the verifier's own counts of the tokens that it has refused.
type tokens struct{ verifier verify.Verifier }

func (tokens) Describe(out chan<- *prometheus.Desc) { out <- refusedTokens }

func (t tokens) Collect(out chan<- prometheus.Metric) {
	for reason, n := range verify.Refusals(t.verifier) {
		out <- prometheus.MustNewConstMetric(refusedTokens, prometheus.CounterValue, float64(n), reason)
	}
}
