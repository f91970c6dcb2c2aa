//go:build api

package metrics_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/weftfabric/weft/internal/must"
)

func promtool(t *testing.T, input []byte, args ...string) {
	t.Helper()
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = bytes.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %v\n%s", cmd, err, out)
	}
}

func TestPromtoolAcceptsTheScrapes(t *testing.T) {
	t.Parallel()
	controller, agent := scrapeAll(t)
	promtool(t, controller.text, "check", "metrics")
	promtool(t, agent.text, "check", "metrics")
}

func TestPromtoolAcceptsTheAlerts(t *testing.T) {
	t.Parallel()
	promtool(t, nil, "check", "rules", "--lint-fatal", "../../deploy/prometheus/alerts.yaml")
	promtool(t, nil, "test", "rules", "../../deploy/prometheus/alerts_test.yaml")
}

func TestPromtoolParsesTheDashboard(t *testing.T) {
	t.Parallel()
	type group struct {
		Name  string              `json:"name"`
		Rules []map[string]string `json:"rules"`
	}
	panels := group{Name: "panels"}
	for i, q := range grafanaQueries(t) {
		panels.Rules = append(panels.Rules, map[string]string{"record": "query" + strconv.Itoa(i), "expr": q.Expr})
	}
	if len(panels.Rules) == 0 {
		t.Fatal("the dashboard has no queries")
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	must.OK(t, os.WriteFile(path, must.Get(yaml.Marshal(map[string][]group{"groups": {panels}})), 0o600))
	promtool(t, nil, "check", "rules", path)
}
