package metrics_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestEveryLineOfTheLogIsJSON(t *testing.T) {
	t.Parallel()
	f := start(t, fabrictest.Options{Nodes: 1}, "--log-level=debug")
	for d, want := range map[*fabrictest.Daemon][]string{f.Controller: {"", "etcd", "grpc"}, f.Node(1).Daemon: {"", "grpc"}} {
		d.Terminate(t)
		components := map[string]bool{}
		for line := range strings.Lines(d.Log()) {
			var entry struct {
				Time                  time.Time
				Level, Msg, Component string
			}
			if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time.IsZero() || entry.Level == "" || entry.Msg == "" {
				t.Errorf("%s logged %q (%v)", d.Name(), line, err)
			}
			if entry.Level == "ERROR" {
				t.Errorf("%s, which is sound, logged %s", d.Name(), line)
			}
			components[entry.Component] = true
		}
		for _, component := range want {
			if !components[component] {
				t.Errorf("%s logged nothing of component %q", d.Name(), component)
			}
		}
	}
}

func TestProfilesNeedTheirFlag(t *testing.T) {
	t.Parallel()
	const path = "/debug/pprof/goroutine?debug=1"
	f := start(t, fabrictest.Options{Nodes: 1})
	for _, d := range f.Daemons() {
		if status, _ := get(serving(t, d, "metrics") + path); status != http.StatusNotFound || strings.Contains(d.Log(), "serving profiles") {
			t.Errorf("%s serves profiles unasked (status %d)", d.Name(), status)
		}
		d.AddFlags("--pprof-listen=127.0.0.1:0")
		d.Restart(t)
		if status, body := get(serving(t, d, "profiles") + path); status != http.StatusOK || !strings.HasPrefix(string(body), "goroutine profile") {
			t.Errorf("%s answers %d: %.100s", d.Name(), status, body)
		}
	}
}

func TestBadFlagsNameTheirRemedy(t *testing.T) {
	t.Parallel()
	f := start(t, fabrictest.Options{Nodes: 1})
	dir := fabrictest.TempDir(t)
	for flag, want := range map[string]string{
		"--log-format=xml":                           "text or json",
		"--pprof-listen=" + f.Controller.Address():   "give --pprof-listen a free host:port",
		"--metrics-listen=" + f.Controller.Address(): "give --metrics-listen a free host:port",
	} {
		out, err := fabrictest.Command(t, "agent", flag, "--listen=127.0.0.1:0", "--controller="+f.Controller.Address(),
			"--credentials="+f.Node(1).Credentials(), "--state-dir="+dir, "--socket="+dir+"/sock").CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("with %s, got %v: %s", flag, err, out)
		}
	}
}
