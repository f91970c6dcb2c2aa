package cli

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weftfabric/weft/internal/pki"
)

func execute(t *testing.T, line string) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	root := rootCommand()
	root.SetArgs(strings.Fields(line))
	return root.ExecuteContext(ctx)
}

// prepare runs commands in an empty folder, where no "weft dev" is found.
func prepare(t *testing.T, lines ...string) {
	t.Chdir(t.TempDir())
	t.Setenv("TMPDIR", t.TempDir())
	for _, line := range lines {
		if err := execute(t, line); err != nil {
			t.Fatalf("weft %s: %v", line, err)
		}
	}
}

func TestFabricIsTheCAsUnlessGiven(t *testing.T) {
	prepare(t, "cert ca --fabric prod", "cert issue admin a implied", "cert issue admin a given --fabric test",
		"cert ca --ca plain", "cert issue admin a unnamed --ca plain")
	for want, choices := range map[string][]controllerChoice{
		"prod": {{credentials: "implied"}, {ca: "ca"}},
		"test": {{credentials: "given"}, {ca: "ca", fabric: "test"}},
		"weft": {{credentials: "unnamed"}, {ca: "plain"}},
	} {
		for _, choice := range choices {
			credentials, err := choice.load()
			if err != nil {
				t.Fatal(err)
			}
			if got := credentials.Identity().Fabric; got != want {
				t.Errorf("%+v is of fabric %s, want %s", choice, got, want)
			}
		}
	}
}

func TestSlipsNameTheFlagToMend(t *testing.T) {
	prepare(t, "cert ca", "cert issue node n1 n1", "cert issue controller c1 c1")
	// Not even root can make a folder under a file, or write to a folder as a file.
	if err := os.MkdirAll("taken/lock", 0o700); err != nil {
		t.Fatal(err)
	}
	controller, err := pki.Load("c1")
	if err != nil {
		t.Fatal(err)
	}
	dashboard := httptest.NewUnstartedServer(http.NotFoundHandler())
	dashboard.EnableHTTP2, dashboard.TLS = true, controller.WebTLS(nil)
	dashboard.StartTLS()
	defer dashboard.Close()

	address := " --controller " + dashboard.Listener.Addr().String()
	agent := "agent --credentials n1 --listen 127.0.0.1:0" + address
	for line, want := range map[string]string{
		"controller --ca ca --listen 127.0.0.1:0 --state-dir ca/ca.crt/state": "give --state-dir",
		"controller --ca ca --listen 127.0.0.1:0 --state-dir taken":           "give --state-dir",
		agent + " --socket agent.sock --state-dir ca/ca.crt/state":            "give --state-dir",
		agent + " --socket ca/ca.crt/agent.sock --state-dir state":            "give --socket",
		agent + " --socket taken --state-dir state":                           "give --socket",
		"node list" + address:         "give --credentials",
		"node list --ca ca" + address: "not the dashboard's",
	} {
		if err := execute(t, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("weft %s: got %v, want %q", line, err, want)
		}
	}
}
