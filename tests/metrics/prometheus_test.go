package metrics_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/api"
	promapi "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
)

// A prom is a client of a real Prometheus that scrapes a fleet.
type prom struct{ promapi.API }

func newProm(t *testing.T, url string) prom {
	t.Helper()
	client, err := api.NewClient(api.Config{Address: url})
	must(t, err)
	return prom{promapi.NewAPI(client)}
}

func (p prom) query(t *testing.T, expr string, at time.Time) model.Vector {
	t.Helper()
	value, warnings, _, err := p.Query(t.Context(), expr, at)
	vector, ok := value.(model.Vector)
	if err != nil || len(warnings) > 0 || !ok {
		t.Fatalf("%s: got a %T, the warnings %v and the error %v", expr, value, warnings, err)
	}
	return vector
}

// awaitAll waits until the condition holds for the fleet's three limiters, and returns when it did.
func (p prom) awaitAll(t *testing.T, condition string) time.Time {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if now := time.Now().Truncate(time.Millisecond); len(p.query(t, condition, now)) == 3 {
			return now
		}
	}
	t.Fatalf("Prometheus never showed %s", condition)
	return time.Time{}
}

// snapshot returns a time at which queries see all that the limiters have done so far,
// and will always give the same answer.
func (p prom) snapshot(t *testing.T) time.Time {
	t.Helper()
	scrapedAfter := func(at time.Time) string {
		return fmt.Sprintf("timestamp(ratelimit_fallback_active) > %d / 1000", at.UnixMilli()+5) // Prometheus aligns timestamps by up to 2 ms
	}
	for fresh := scrapedAfter(time.Now()); ; {
		at := p.awaitAll(t, fresh)
		// A scrape that was under way can still time out, and then hides its target's series.
		p.awaitAll(t, scrapedAfter(at))
		if len(p.query(t, fresh, at)) == 3 {
			return at
		}
	}
}

// A view is the dashboard at one time, with its variables set.
type view struct {
	at        time.Time
	job, tier string
}

// expand fills in the variables as Grafana does. Both ranges cover the whole test.
func (v view) expand(expr string) string {
	return strings.NewReplacer("$job", v.job, "$tier", v.tier, "$__rate_interval", "5m", "$__range", "1h").Replace(expr)
}

var legendLabel = regexp.MustCompile(`\{\{(\w+)\}\}`)

// draw runs a panel's queries, and returns each series' value by its name in the legend.
func (p prom) draw(t *testing.T, panel panel, v view) map[string]float64 {
	t.Helper()
	values := map[string]float64{}
	for _, target := range panel.Targets {
		for _, sample := range p.query(t, v.expand(target.Expr), v.at) {
			name := legendLabel.ReplaceAllStringFunc(target.LegendFormat, func(label string) string {
				return string(sample.Metric[model.LabelName(strings.Trim(label, "{}"))])
			})
			if _, taken := values[name]; taken {
				t.Errorf("%s has two series named %q", panel.Title, name)
			}
			values[name] = float64(sample.Value)
		}
	}
	return values
}

var choice = regexp.MustCompile(`(outcome|reason|operation|part|store)=~"([\w|]+)"`)

// checkChoices fails if a matcher such as reason=~"issuer|audience" has a value that no series has.
func (p prom) checkChoices(t *testing.T, expr string, at time.Time) {
	t.Helper()
	for _, series := range selector.FindAllStringSubmatch(expr, -1) {
		for _, matcher := range choice.FindAllStringSubmatch(series[2], -1) {
			for value := range strings.SplitSeq(matcher[2], "|") {
				if one := fmt.Sprintf("%s{%s=%q}", series[1], matcher[1], value); len(p.query(t, one, at)) == 0 {
					t.Errorf("%s: there is no %s", expr, one)
				}
			}
		}
	}
}
