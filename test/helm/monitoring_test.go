//go:build helm

package helm_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func TestAlertsAndDashboardAreThoseInDeploy(t *testing.T) {
	t.Parallel()
	all := decode(t, output(t, template("prometheusRule.enabled=true,prometheusRule.labels.release=kps,grafanaDashboard.enabled=true")))
	read := func(path string) []byte {
		text, err := os.ReadFile("../../deploy/" + path)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	var want struct{ Groups []ruleGroup }
	if err := yaml.UnmarshalStrict(read("prometheus/alerts.yaml"), &want); err != nil {
		t.Fatal(err)
	}
	rule := get[*custom](t, all, "PrometheusRule/weft-alerts")
	if diff := cmp.Diff(want.Groups, rule.Spec.Groups); diff != "" || rule.Labels["release"] != "kps" {
		t.Errorf("the rule has the labels %v, and differs by: %s", rule.Labels, diff)
	}
	dashboard := get[*corev1.ConfigMap](t, all, "ConfigMap/weft-grafana")
	diff := cmp.Diff(string(bytes.TrimSpace(read("grafana/dashboard.json"))), strings.TrimSpace(dashboard.Data["weft.json"]))
	if diff != "" || dashboard.Labels["grafana_dashboard"] != "1" {
		t.Errorf("the dashboard has the labels %v, and differs by: %s", dashboard.Labels, diff)
	}
}

func TestPortsThatAreOffStayClosed(t *testing.T) {
	t.Parallel()
	for values, off := range map[string]struct{ pod, flag string }{
		"agent.hostNetwork=true,serviceMonitor.enabled=true": {agent, "--metrics-listen"},
		withRDMA:                        {agent, "--metrics-listen"},
		"controller.http.enabled=false": {controller, "--http"},
	} {
		args := decode(t, output(t, template(values))).pods()[off.pod].Spec.Containers[0].Args
		if strings.Contains(strings.Join(args, " "), off.flag) {
			t.Errorf("with %q, %s has %s", values, off.pod, off.flag)
		}
	}
}
