// Package metrics_test scrapes real daemons, and holds the dashboard, the alerts
// and the manual to what it finds.
package metrics_test

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"testing"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

func readFile(path string) []byte { return must.Get(os.ReadFile("../../" + path)) }

// start runs two nodes whose daemons serve metrics, log JSON and have more flags.
func start(t *testing.T, o fabrictest.Options, flags ...string) *fabrictest.Fabric {
	t.Helper()
	flags = append(flags, "--metrics-listen=127.0.0.1:0", "--log-format=json")
	o.ControllerFlags, o.AgentFlags = flags, map[string][]string{"n1": slices.Concat(flags, o.AgentFlags["n1"]), "n2": flags}
	return fabrictest.Start(t, o)
}

// serving returns the URL at which the daemon's log last says that it serves something.
func serving(t *testing.T, d *fabrictest.Daemon, what string) string {
	t.Helper()
	line := regexp.MustCompile(`"msg":"serving ` + what + `","address":"([^"]+)"`)
	var found [][]string
	fabrictest.Eventually(t, d.Name()+" to serve "+what, func() bool {
		found = line.FindAllStringSubmatch(d.Log(), -1)
		return found != nil
	})
	return "http://" + found[len(found)-1][1]
}

func get(url string) (status int, body []byte) {
	response := must.Get(http.Get(url))
	defer response.Body.Close()
	return response.StatusCode, must.Get(io.ReadAll(response.Body))
}

// scraped is one scrape.
type scraped struct {
	text     []byte
	families map[string]*dto.MetricFamily
	samples  model.Vector
}

func scrape(t *testing.T, d *fabrictest.Daemon) scraped {
	t.Helper()
	status, text := get(serving(t, d, "metrics") + "/metrics")
	if status != http.StatusOK {
		t.Fatalf("%s answers %d: %s", d.Name(), status, text)
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	s := scraped{text: text, families: must.Get(parser.TextToMetricFamilies(bytes.NewReader(text)))}
	for _, family := range s.families {
		s.samples = append(s.samples, must.Get(expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family))...)
	}
	return s
}

var (
	selector = regexp.MustCompile(`^(\w+)(?:\{(.*)\})?$`)
	matcher  = regexp.MustCompile(`(\w+)(=~?)"([^"]*)"`)
)

// sum adds up the series that a selector such as name{label="value"} picks.
func (s scraped) sum(selected string) (total float64, found bool) {
	parts := selector.FindStringSubmatch(selected)
	for _, sample := range s.samples {
		differs := func(m []string) bool {
			value, has := sample.Metric[model.LabelName(m[1])]
			return !has || !regexp.MustCompile("^(?:"+m[3]+")$").MatchString(string(value))
		}
		if string(sample.Metric[model.MetricNameLabel]) == parts[1] && !slices.ContainsFunc(matcher.FindAllStringSubmatch(parts[2], -1), differs) {
			total, found = total+float64(sample.Value), true
		}
	}
	return total, found
}

func value(t *testing.T, d *fabrictest.Daemon, selected string) float64 {
	t.Helper()
	total, found := scrape(t, d).sum(selected)
	if !found {
		t.Fatalf("%s has no %s", d.Name(), selected)
	}
	return total
}

// await waits until each selector has its value.
func await(t *testing.T, d *fabrictest.Daemon, want map[string]float64) {
	t.Helper()
	for selected, n := range want {
		awaitWithin(t, d, selected, n, n)
	}
}

func awaitWithin(t *testing.T, d *fabrictest.Daemon, selected string, least, most float64) {
	t.Helper()
	last := -1.0
	fabrictest.Eventually(t, selected+" of "+d.Name(), func() bool {
		got, found := scrape(t, d).sum(selected)
		within := found && least <= got && got <= most
		if !within && got != last {
			t.Logf("%s of %s is %v; waiting for %v to %v", selected, d.Name(), got, least, most)
		}
		last = got
		return within
	})
}
