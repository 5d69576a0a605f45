package metrics_test

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/ratelimit/ratelimit"
	"github.com/ratelimit/ratelimit/metrics"
)

// A dashboard is the part of Grafana's format that the tests read.
type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query, AllValue string }
	}
	Panels []panel
}

type panel struct {
	ID                       int
	Type, Title, Description string
	GridPos                  struct{ X, Y, W, H int }
	Datasource               struct{ UID string }
	FieldConfig              struct{ Defaults struct{ Unit string } }
	Panels                   []panel
	Targets                  []struct {
		Expr, LegendFormat string
		Datasource         struct{ UID string }
	}
}

// selector matches a series selector. Its groups are the metric and the matchers.
var selector = regexp.MustCompile(`\b(ratelimit_\w+|up)\b(?:\{([^}]*)\})?`)

func readDashboard(t *testing.T) dashboard {
	t.Helper()
	text, err := os.ReadFile("../../metrics/grafana.json")
	if err != nil {
		t.Fatal(err)
	}
	var d dashboard
	if err := json.Unmarshal(text, &d); err != nil {
		t.Fatal(err)
	}
	for _, row := range d.Panels {
		d.Panels = append(d.Panels, row.Panels...) // a collapsed row holds its panels
	}
	d.Panels = slices.DeleteFunc(d.Panels, func(p panel) bool { return p.Type == "row" })
	return d
}

// A describer is a registry that notes each metric's labels, by the metric's name.
// Unlike a scrape, it also sees the metrics that have no series yet.
type describer struct {
	prometheus.Registerer
	labels map[string][]string
}

func (d describer) Register(c prometheus.Collector) error {
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		c.Describe(descriptions)
	}()
	parts := regexp.MustCompile(`fqName: "(\w+)".*variableLabels: \{(.*)\}\}`)
	for description := range descriptions {
		match := parts.FindStringSubmatch(description.String())
		d.labels[match[1]] = strings.Split(match[2], ",")
	}
	return nil
}

func TestDashboardShowsEveryMetricAndObeysItsVariables(t *testing.T) {
	exported := describer{labels: map[string][]string{}}
	if err := metrics.Register(exported, newLimiter(t, ratelimit.Config{})); err != nil {
		t.Fatal(err)
	}
	shown, histogramPart := map[string]bool{}, regexp.MustCompile(`_(bucket|count|sum)$`)
	for _, p := range readDashboard(t).Panels {
		for _, target := range p.Targets {
			for _, match := range selector.FindAllStringSubmatch(target.Expr, -1) {
				name, matchers := histogramPart.ReplaceAllString(match[1], ""), match[2]
				shown[name] = true
				if !strings.Contains(matchers, `job=~"$job"`) {
					t.Errorf("%s: %s ignores the chosen job", p.Title, match[0])
				}
				if has := slices.Contains(exported.labels[name], "tier"); has != strings.Contains(matchers, `tier=~"$tier"`) {
					t.Errorf("%s: %s must match the chosen tier if, and only if, it has that label", p.Title, match[0])
				}
			}
		}
	}
	for name := range exported.labels {
		if !shown[name] {
			t.Errorf("no panel shows %s", name)
		}
	}
}

func TestPanelsAreCompleteAndDoNotOverlap(t *testing.T) {
	panels := readDashboard(t).Panels
	for i, p := range panels {
		if p.Title == "" || p.Description == "" || p.FieldConfig.Defaults.Unit == "" || len(p.Targets) == 0 {
			t.Errorf("panel %d, %q, lacks a title, a description, a unit or a query", p.ID, p.Title)
		}
		for _, target := range p.Targets {
			if p.Datasource.UID != "${datasource}" || target.Datasource != p.Datasource {
				t.Errorf("%s ignores the chosen data source", p.Title)
			}
		}
		for _, other := range panels[:i] {
			if p.ID == other.ID || p.Title == other.Title {
				t.Errorf("%s and %s share an ID or a title", p.Title, other.Title)
			}
			if a, b := p.GridPos, other.GridPos; a.X < b.X+b.W && b.X < a.X+a.W && a.Y < b.Y+b.H && b.Y < a.Y+a.H {
				t.Errorf("%s overlaps %s", p.Title, other.Title)
			}
		}
	}
}
