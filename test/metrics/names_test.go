package metrics_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/model"
	"sigs.k8s.io/yaml"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

// scrapeAll returns a controller's and an agent's scrape, with every metric in them.
func scrapeAll(t *testing.T) (controller, agent scraped) {
	t.Helper()
	ctx, f := fabrictest.Context(t), start(t, fabrictest.Options{})
	must.Get(wefttest.Attach(t, f.Node(2)).Export(ctx, "far", 1))
	must.Get(wefttest.Attach(t, f.Node(1)).Import(ctx, "n2/far", nil))
	awaitWithin(t, f.Node(1).Daemon, "weft_agent_round_trip_max_seconds", 0, plenty)
	return scrape(t, f.Controller), scrape(t, f.Node(1).Daemon)
}

// query is PromQL, and the text that is filled in with its labels.
type query struct{ Expr, LegendFormat string }

var grafanaVariables = strings.NewReplacer("$__rate_interval", "1m", `="$fabric"`, `=~".+"`, "$node", ".+")

func grafanaQueries(t *testing.T) (queries []query) {
	var dashboard struct {
		Panels     []struct{ Targets []query }
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	must.OK(t, json.Unmarshal(readFile("deploy/grafana/dashboard.json"), &dashboard))
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets...)
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			parts := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).FindStringSubmatch(variable.Query)
			queries = append(queries, query{parts[1], "{{" + parts[2] + "}}"})
		}
	}
	for i := range queries {
		queries[i].Expr = grafanaVariables.Replace(queries[i].Expr)
	}
	return queries
}

type alert struct {
	Alert, Expr string
	Annotations struct{ Summary, Remedy string }
}

func alerts(t *testing.T) []alert {
	var file struct{ Groups []struct{ Rules []alert } }
	must.OK(t, yaml.Unmarshal(readFile("deploy/prometheus/alerts.yaml"), &file))
	return file.Groups[0].Rules
}

var (
	grouping = regexp.MustCompile(`\b(?:by|without|on|group_left) \(([^)]*)\)`)
	// A name that no bracket follows is a metric's, since no query uses and, or or bool.
	operand     = regexp.MustCompile(`\b([a-z]\w*)(\{[^}]*\}|\s*\()?`)
	placeholder = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
)

// missing returns the series and labels that a query uses and a scrape lacks.
func (s scraped) missing(q query) (lacking []string) {
	labels := map[string]bool{"instance": true, "job": true} // Prometheus adds these, and "up".
	for _, use := range operand.FindAllStringSubmatch(grouping.ReplaceAllString(q.Expr, ""), -1) {
		if strings.HasSuffix(use[2], "(") || use[1] == "up" {
			continue
		}
		if _, found := s.sum(use[0]); !found {
			lacking = append(lacking, use[0])
		}
		for _, sample := range s.samples {
			for label := range sample.Metric {
				labels[string(label)] = labels[string(label)] || string(sample.Metric[model.MetricNameLabel]) == use[1]
			}
		}
	}
	for _, use := range append(grouping.FindAllStringSubmatch(q.Expr, -1), placeholder.FindAllStringSubmatch(q.LegendFormat, -1)...) {
		for label := range strings.FieldsSeq(strings.ReplaceAll(use[1], ",", " ")) {
			if !labels[label] {
				lacking = append(lacking, label)
			}
		}
	}
	return lacking
}

func TestNames(t *testing.T) {
	t.Parallel()
	controller, agent := scrapeAll(t)
	both, manual := scraped{samples: slices.Concat(controller.samples, agent.samples)}, string(readFile("docs/monitoring.md"))

	t.Run("the check finds what is wrong", func(t *testing.T) {
		got := both.missing(query{`sum by (peer) (rate(weft_gone[1m])) / weft_controller_nodes{state="lost"}`, "{{quota}} {{state}}"})
		if diff := cmp.Diff([]string{"weft_gone", `weft_controller_nodes{state="lost"}`, "peer", "quota"}, got); diff != "" {
			t.Error(diff)
		}
	})
	t.Run("the dashboard and the alerts use what exists", func(t *testing.T) {
		queries := grafanaQueries(t)
		for _, a := range alerts(t) {
			queries = append(queries, query{a.Expr, a.Annotations.Summary})
		}
		for _, q := range queries {
			if lacking := both.missing(q); lacking != nil {
				t.Errorf("no scrape has %v, of %s", lacking, q.Expr)
			}
		}
	})
	t.Run("the manual lists each metric with its type and labels", func(t *testing.T) {
		families := maps.Clone(controller.families)
		maps.Copy(families, agent.families)
		var exposed, listed []string
		for name, family := range families {
			var labels []string
			for _, label := range family.GetMetric()[0].GetLabel() {
				if label.GetName() != "fabric" && label.GetName() != "node" {
					labels = append(labels, "`"+label.GetName()+"`")
				}
			}
			if strings.HasPrefix(name, "weft_") {
				exposed = append(exposed, strings.TrimSpace(fmt.Sprintf("| `%s` | %s | %s", name, strings.ToLower(family.GetType().String()), strings.Join(labels, ", "))))
			}
		}
		for _, row := range regexp.MustCompile(`(?m)^\| .weft_[^|]*\|[^|]*\|[^|]*`).FindAllString(manual, -1) {
			listed = append(listed, strings.TrimSpace(row))
		}
		slices.Sort(exposed)
		slices.Sort(listed)
		if diff := cmp.Diff(exposed, listed); diff != "" {
			t.Errorf("-scraped +listed:\n%s", diff)
		}
	})
	t.Run("each alert has a remedy, a test and a line in the manual", func(t *testing.T) {
		tests := string(readFile("deploy/prometheus/alerts_test.yaml"))
		for _, a := range alerts(t) {
			if a.Annotations.Summary == "" || a.Annotations.Remedy == "" || !strings.Contains(tests, a.Alert) || !strings.Contains(manual, a.Alert) {
				t.Errorf("%s lacks one", a.Alert)
			}
		}
	})
}
