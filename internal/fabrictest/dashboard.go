package fabrictest

import (
	"testing"

	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// URL returns where a controller serves the dashboard and REST, as
// http://127.0.0.1:PORT, which a restart keeps. It needs Options.Dashboard.
func (d *Daemon) URL() string { return d.daemon.URL }

// SignIn returns a new bearer token, and a link that signs a browser in, for an
// admin or a viewer. It needs Options.Dashboard.
func (f *Fabric) SignIn(t testing.TB, role pki.Role) *weftv1.CreateSignInResponse {
	t.Helper()
	made, err := f.Admin.CreateSignIn(t.Context(), &weftv1.CreateSignInRequest{Role: string(role)})
	if err != nil {
		t.Fatal(err)
	}
	return made
}
