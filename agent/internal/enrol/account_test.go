package enrol_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/weftfabric/weft/agent/internal/enrol"
	"github.com/weftfabric/weft/controller"
	"github.com/weftfabric/weft/controller/controllertest"
)

// Behind a node's masquerading, or a proxy, all agents have one address.
func TestACrowdFromOneAddressJoins(t *testing.T) {
	const crowd = 70 // A replica takes a burst of 40.
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		var review struct{ Spec struct{ Token string } }
		_ = json.NewDecoder(r.Body).Decode(&review) // Only the status matters in the answer about a node.
		_, _ = fmt.Fprintf(w, `{"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "status": {"authenticated": true, "audiences": ["weft"],
			"user": {"username": "system:serviceaccount:weft:agent", "extra": {"authentication.kubernetes.io/node-name": [%q]}}}}`, review.Spec.Token)
	}))
	defer api.Close()
	c := controllertest.New(t)
	c.Config.Kubernetes = controller.Kubernetes{Agents: "weft/agent", API: &rest.Config{Host: api.URL, Transport: api.Client().Transport}, Poll: time.Hour}
	c.Start()

	ctx, cancel := context.WithTimeout(t.Context(), 2*controllertest.Patience)
	defer cancel()
	var agents errgroup.Group
	for k := range crowd {
		dir := t.TempDir()
		account := enrol.Account{
			Dir: dir, Node: fmt.Sprint("n", k), TokenFile: filepath.Join(dir, "token"), RootsFile: filepath.Join(c.Config.AuthorityDir, "ca.crt"),
			Controllers: []string{c.Config.Listen}, Log: slog.New(slog.DiscardHandler),
		}
		if err := os.WriteFile(account.TokenFile, []byte(account.Node), 0o600); err != nil {
			t.Fatal(err)
		}
		agents.Go(func() error {
			_, err := account.Obtain(ctx)
			return err
		})
	}
	if err := agents.Wait(); err != nil {
		t.Fatal(err)
	}
}
