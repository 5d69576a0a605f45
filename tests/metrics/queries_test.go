package metrics_test

import (
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	promapi "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/ratelimit/ratelimit/internal/testrig/promrig"
)

// A span is the lowest and the highest value that is right.
type span struct{ low, high float64 }

func exactly(n float64) span { return span{n, n} }

// about allows for Prometheus's extrapolation, which adds up to 1.6 intervals to the 20 or more that it has.
func about(n float64) span { return span{n * 0.999, n * 1.09} }

// ratio allows for extrapolation in both the part and the whole.
func ratio(part, whole float64) span { return span{part / whole / 1.09, part / whole * 1.09} }

// rate is the rate of n events in 5 minutes.
func rate(n float64) span { return about(n / 300) }

var (
	some      = span{1e-9, math.MaxFloat64}
	someShare = span{1e-9, 1}
	anyAmount = span{0, math.MaxFloat64}
)

// lines are a panel's series by their names in the legend. Those left out must be zero.
type lines map[string]span

// whileWorking is what the job "api" shows after fleet.work and fleet.queue.
var whileWorking = map[string]lines{
	"Instances down":          {"": exactly(1)},
	"Instances without Redis": {"": exactly(0)},
	"Answered 503":            {"": exactly(0)},
	"Failed saves of usage":   {"": exactly(0)},
	"Usage lost":              {"": exactly(0)},
	"Instances":               {"": exactly(2)},
	"Requests":                {"": rate(34)},
	"Refused":                 {"": ratio(2, 34)},
	"Waiting now":             {"": exactly(6)},
	"Signed tokens refused":   {"": exactly(0)},

	"Requests by outcome":     {"allowed": rate(30), "refused": rate(2), "denied": rate(2)},
	"Requests by tier":        {"free": rate(10), "gold": rate(22), "anonymous": rate(2)},
	"Requests by policy":      {"no policy": rate(28), "export": rate(2), "search": rate(2), "chat": rate(2)},
	"Share refused by tier":   {"free": ratio(2, 10)},
	"Share refused by policy": {"no policy": ratio(2, 28)},
	"Refusals by limit":       {"free: burst": rate(2)},
	"Denied by plan":          {"free: export": rate(2)},

	"Shadow refusals":                        {"gold: next": rate(14)},
	"Share that a shadow limit would refuse": {"gold: next": ratio(14, 22)},

	"Permits held":     {"reports.running": exactly(2)},
	"Requests waiting": {"reports.running": exactly(6)},

	"Meter units each second":       {"gold: out": rate(50)},
	"Meter units in the time range": {"chat: out": about(50)},

	"Credits spent each second":              {"gold: chat.out": rate(6)},
	"Overage each second":                    {"gold: chat.out": rate(10)},
	"Excess each second":                     {"gold: chat.out": rate(14)},
	"Beyond the allowance in the time range": {"chat.out: credits": about(6), "chat.out: overage": about(10), "chat.out: excess": about(14)},
	"Customers with credits or overage":      {"api": exactly(4)},

	"Share of Redis calls that fail": {"take": exactly(0)},
	"Fallback by instance":           {"a": exactly(0), "b": exactly(0)},
	"Refused tokens by reason":       {"expired": rate(2)},
}

// whileFailing is what the job "api" shows once the queues have emptied, and after fleet.fail.
var whileFailing = map[string]lines{
	"Instances without Redis": {"": exactly(2)},
	"Answered 503":            {"": ratio(88, 34+6+178)},
	"Oldest catalog":          {"": {1, 300}},
	"Failed saves of usage":   {"": some},
	"Usage lost":              {"": about(4)},
	"Waiting now":             {"": exactly(0)},
	"Redis time, p99":         {"": {0.05, 5}},
	"Signed tokens refused":   {"": about(80)},

	"Requests by outcome": {"allowed": rate(30 + 2 + 86), "refused": rate(6), "denied": rate(2), "unavailable": rate(88), "abandoned": rate(4)},
	"Refusals by limit":   {"free: burst": rate(2), "gold: search.burst": rate(4)},

	"Time in a queue": {"reports p50": {5, 60}, "reports p90": {5, 60}},
	"How waits ended": {"allowed": rate(2), "abandoned": rate(4)},

	"Redis calls":                    {"take": {80.0 / 300, math.MaxFloat64}, "adjust": some, "raise": anyAmount},
	"Time to decide on Redis":        {"p50": {1e-9, 5}, "p99": {0.05, 5}},
	"Share of Redis calls that fail": {"take": someShare, "raise": anyAmount},
	"Fallback by instance":           {"a": exactly(1), "b": exactly(1)},

	"Database calls":                    {"poll": some, "record": some, "prune": anyAmount},
	"Database time, p99":                {"poll": {1e-9, 5}, "record": {1e-9, 5}, "prune": anyAmount},
	"Share of database calls that fail": {"poll": someShare, "record": someShare, "prune": anyAmount},
	"Catalog age by instance":           {"a": {1, 300}, "b": {1, 300}},
	"Unsaved usage by instance":         {"a": exactly(1), "b": exactly(1)},
	"Usage lost by instance":            {"a": rate(2), "b": rate(2)},

	"Refused tokens by reason": {"expired": rate(2), "audience": rate(80)},
}

func TestDashboardAndAlertsOnPrometheus(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	// Prometheus cannot see the increase that creates a series, so a first round creates them all.
	f.work(1)
	f.queue()()
	finishQueue := f.queue()
	queuedAt := time.Now()
	p := newProm(t, promrig.Start(t, strings.Join(manualBlocks(t, "yaml"), ""), f.targets...))
	f.awaitSaved()
	p.snapshot(t)

	f.work(2)
	p.awaitAll(t, "count_over_time(ratelimit_fallback_active[5m]) > 20")
	working := p.snapshot(t)

	time.Sleep(time.Until(queuedAt.Add(5100 * time.Millisecond))) // an alert is for waits over 5 s
	finishQueue()
	f.fail()
	failing := p.snapshot(t)

	d := readDashboard(t)
	t.Run("every panel", func(t *testing.T) {
		checkPanels(t, p, d, view{working, "api", ".*"}, whileWorking)
		checkPanels(t, p, d, view{failing, "api", ".*"}, whileFailing)
		for _, panel := range d.Panels {
			if whileWorking[panel.Title] == nil && whileFailing[panel.Title] == nil {
				t.Errorf("the test does not say what %q should show", panel.Title)
			}
			for _, target := range panel.Targets {
				p.checkChoices(t, target.Expr, failing)
			}
			if got := p.draw(t, panel, view{failing, "absent", ".*"}); len(got) > 0 {
				t.Errorf("%s shows %v for a job that reports nothing", panel.Title, got)
			}
		}
	})
	t.Run("chosen jobs and tiers", func(t *testing.T) {
		checkPanels(t, p, d, view{working, "(api|staging)", "(free|anonymous)"}, map[string]lines{
			"Instances":        {"": exactly(3)},
			"Instances down":   {"": exactly(1)},
			"Requests by tier": {"free": rate(16), "anonymous": rate(2)},
			"Refused":          {"": ratio(5, 18)},
			"Waiting now":      {"": exactly(6)},
		})
	})
	t.Run("the oldest catalog is one instance's", func(t *testing.T) {
		ages := p.query(t, `ratelimit_catalog_age_seconds{job="api"}`, failing)
		oldest := float64(max(ages[0].Value, ages[1].Value))
		checkPanels(t, p, d, view{failing, "api", ".*"}, map[string]lines{"Oldest catalog": {"": exactly(oldest)}})
	})
	t.Run("variables", func(t *testing.T) { checkVariables(t, p, d, working) })
	t.Run("alerts", func(t *testing.T) { checkAlerts(t, p, working, failing) })
	t.Run("the manual's queries", func(t *testing.T) {
		for _, expr := range manualBlocks(t, "promql") {
			if !slices.ContainsFunc(p.query(t, expr, failing), func(s *model.Sample) bool { return s.Value > 0 }) {
				t.Errorf("nothing is above zero in:\n%s", expr)
			}
			p.checkChoices(t, expr, failing)
		}
	})
}

// manualBlocks returns the manual's code blocks in one language.
func manualBlocks(t *testing.T, language string) (blocks []string) {
	t.Helper()
	manual, err := os.ReadFile("../../docs/metrics.md")
	must(t, err)
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\r?\n(.*?)^```").FindAllSubmatch(manual, -1) {
		blocks = append(blocks, string(match[1]))
	}
	if len(blocks) == 0 {
		t.Fatalf("the manual has no %s block", language)
	}
	return blocks
}

func checkPanels(t *testing.T, p prom, d dashboard, v view, panels map[string]lines) {
	t.Helper()
	for title, want := range panels {
		i := slices.IndexFunc(d.Panels, func(p panel) bool { return p.Title == title })
		if i < 0 {
			t.Errorf("there is no panel %q", title)
			continue
		}
		got := p.draw(t, d.Panels[i], v)
		for name, right := range want {
			if _, drawn := got[name]; !drawn && right != anyAmount {
				t.Errorf("%s lacks %q; it has %v", title, name, got)
			}
		}
		for name, value := range got {
			if right := want[name]; right != anyAmount && (math.IsNaN(value) || value < right.low || value > right.high) {
				t.Errorf("%s shows %q at %v, want from %v to %v", title, name, value, right.low, right.high)
			}
		}
	}
}

func checkVariables(t *testing.T, p prom, d dashboard, at time.Time) {
	labelValues := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	for job, tiers := range map[string]string{"api": "anonymous, free, gold", "staging": "free"} {
		got := map[string]string{}
		for _, variable := range d.Templating.List {
			got[variable.Name] = variable.Query
			if match := labelValues.FindStringSubmatch(view{job: job}.expand(variable.Query)); match != nil {
				values, _, _, err := p.LabelValues(t.Context(), match[2], match[1:2], at.Add(-time.Hour), at)
				must(t, err)
				var names []string
				for _, value := range values {
					names = append(names, string(value))
				}
				got[variable.Name] = strings.Join(names, ", ")
			}
			// With a wildcard for "All", "Instances down" would count the job "other".
			if variable.Name == "job" && variable.AllValue != "" {
				t.Errorf("all jobs are %q, and not those that have a limiter", variable.AllValue)
			}
		}
		if want := (map[string]string{"datasource": "prometheus", "job": "api, staging", "tier": tiers}); !maps.Equal(got, want) {
			t.Errorf("with the job %s, the variables offer %q, want %q", job, got, want)
		}
	}
}

// checkAlerts checks that each rule's condition holds for "api" while it fails, and not before.
func checkAlerts(t *testing.T, p prom, working, failing time.Time) {
	loaded, err := p.Rules(t.Context(), nil)
	must(t, err)
	if len(loaded.Groups) != 1 || len(loaded.Groups[0].Rules) == 0 {
		t.Fatalf("Prometheus loaded %+v", loaded)
	}
	for _, rule := range loaded.Groups[0].Rules {
		alert := rule.(promapi.AlertingRule)
		// A busy machine can make Redis slow without the test's help.
		if early := p.query(t, alert.Query, working); len(early) > 0 && alert.Name != "RateLimitRedisSlow" {
			t.Errorf("%s holds while all is well: %v", alert.Name, early)
		}
		// The test does not wait a minute for the catalog to age.
		expr := strings.Replace(alert.Query, "ratelimit_catalog_age_seconds > 60", "ratelimit_catalog_age_seconds > 1", 1)
		p.checkChoices(t, expr, failing)
		firing := p.query(t, expr, failing)
		if len(firing) == 0 {
			t.Errorf("%s misses the failure", alert.Name)
		}
		for _, sample := range firing {
			if sample.Metric["job"] != "api" {
				t.Errorf("%s holds for %v", alert.Name, sample.Metric)
			}
			for _, label := range regexp.MustCompile(`\$labels\.(\w+)`).FindAllStringSubmatch(string(alert.Annotations["summary"]), -1) {
				if sample.Metric[model.LabelName(label[1])] == "" {
					t.Errorf("the summary of %s names %s, which %v lacks", alert.Name, label[1], sample.Metric)
				}
			}
		}
	}
}
