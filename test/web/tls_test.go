package web_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// issue returns a folder of credentials from the CA in a folder, which it makes if need be.
func issue(t *testing.T, ca string, role pki.Role, name string, hosts ...string) string {
	authority, err := pki.OpenAuthority(ca, "dev")
	must.OK(t, err)
	dir := t.TempDir()
	must.OK(t, authority.Issue(dir, role, name, hosts...))
	return dir
}

func keyPair(t *testing.T, dir string) *tls.Certificate {
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	must.OK(t, err)
	return &pair
}

// overTLS checks the server's name as curl does, against the ca.crt in a folder. It
// shows the certificate in another, if one is given, whatever the server asks for.
func overTLS(t *testing.T, url, trusted, shown string) client {
	roots, err := os.ReadFile(filepath.Join(trusted, "ca.crt"))
	must.OK(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS13}
	config.RootCAs.AppendCertsFromPEM(roots)
	if shown != "" {
		pair := keyPair(t, shown)
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair, nil }
	}
	c := stranger(t, url)
	c.http.Transport = &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	t.Cleanup(c.http.CloseIdleConnections)
	return c
}

func TestCertificatesOverTLS(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1, Dashboard: true, ControllerFlags: []string{"--http-plaintext=false"}})
	url, ca, adminDir := f.Controller.URL(), filepath.Join(string(f.Dir), "ca"), f.Dir.AdminCredentials()
	viewerDir := issue(t, ca, pki.RoleViewer, "bob")
	nobody, viewer, admin := overTLS(t, url, ca, ""), overTLS(t, url, ca, viewerDir), overTLS(t, url, ca, adminDir)

	nobody.expect(http.StatusUnauthorized, "GET /v1/nodes", "")
	viewer.expect(http.StatusOK, "GET /v1/nodes", "")
	viewer.expect(http.StatusForbidden, "POST /v1/paths:sweep", "")
	admin.expect(http.StatusOK, "POST /v1/paths:sweep", "")
	admin.with("Sec-Fetch-Site", "cross-site").expect(http.StatusForbidden, "POST /v1/paths:sweep", "")
	admin.bearing("wrong").expect(http.StatusUnauthorized, "GET /v1/nodes", "")
	overTLS(t, url, ca, f.Node(1).Credentials()).expect(http.StatusForbidden, "GET /v1/nodes", "")
	if response, err := overTLS(t, url, ca, issue(t, t.TempDir(), pki.RoleAdmin, "eve")).send("GET /v1/nodes", ""); err == nil {
		_ = response.Body.Close()
		t.Errorf("another CA's admin got %s", response.Status)
	}

	t.Run("a sign-in gives no more than the certificate", func(t *testing.T) {
		viewer, nobody := overTLS(t, url, ca, viewerDir), overTLS(t, url, ca, "")
		viewer.expect(http.StatusForbidden, "POST /v1/sign-ins", `{"role": "admin"}`)
		viewer.expect(http.StatusBadRequest, "POST /v1/sign-ins", `{"role": "node"}`)
		viewer.expect(http.StatusBadRequest, "POST /v1/sign-ins", `{"ttl": "604801s"}`)
		var made weftv1.CreateSignInResponse
		viewer.expect(http.StatusOK, "POST /v1/sign-ins", "").into(&made)
		if s := made.GetSignIn(); s.GetName() != "bob" || s.GetRole() != "viewer" || made.GetLink() != url+"/sign-in#"+made.GetToken() {
			t.Errorf("bob got %v", &made)
		}
		cookie, err := http.ParseSetCookie(nobody.bearing(made.GetToken()).expect(http.StatusNoContent, "POST /sign-in", "").header.Get("Set-Cookie"))
		must.OK(t, err)
		if !cookie.Secure || !strings.HasPrefix(cookie.Name, "__Host-") {
			t.Errorf("the cookie is %s", cookie)
		}
		viewer.expect(http.StatusForbidden, "DELETE /v1/sign-ins/"+f.SignIn(t, pki.RoleViewer).GetSignIn().GetId(), "")
		viewer.expect(http.StatusOK, "DELETE /v1/sign-ins/"+made.GetSignIn().GetId(), "")
	})

	t.Run("a certificate counts only in a handshake", func(t *testing.T) {
		public := keyPair(t, adminDir).Leaf.Raw
		overTLS(t, url, ca, "").with("Grpc-Metadata-Weft-Certificate-Bin", base64.StdEncoding.EncodeToString(public)).
			expect(http.StatusUnauthorized, "GET /v1/nodes", "")
		bob, err := pki.Load(viewerDir)
		must.OK(t, err)
		conn, err := grpc.NewClient(f.Controller.Address(), grpc.WithNoProxy(),
			grpc.WithTransportCredentials(credentials.NewTLS(bob.ClientTLS(pki.HasRole(pki.RoleController)))))
		must.OK(t, err)
		defer conn.Close()
		ctx := metadata.AppendToOutgoingContext(fabrictest.Context(t), "weft-certificate-bin", string(public))
		if _, err := weftv1.NewDiagnosisServiceClient(conn).Sweep(ctx, &weftv1.SweepRequest{}); status.Code(err) != codes.PermissionDenied {
			t.Errorf("a viewer's sweep: %v", err)
		}
	})

	t.Run("a sign-in ends with the certificate", func(t *testing.T) {
		brief := fabrictest.Command(t, "dashboard", "--ca", ca, "--fabric", "dev", "--controller", f.Controller.Address(), "--ttl", "100h", "-o", "json")
		var row struct{ Expires time.Time }
		must.OK(t, json.Unmarshal([]byte(fabrictest.Spawn(t, brief).Succeed(t)), &row))
		if left := time.Until(row.Expires); left <= 0 || left > time.Hour {
			t.Errorf("an hour's certificate gave %v", left)
		}
	})

	t.Run("a certificate of its own", func(t *testing.T) {
		public := issue(t, t.TempDir(), pki.RoleController, "public", "127.0.0.1")
		f.Controller.AddFlags("--http-cert", filepath.Join(public, "tls.crt"), "--http-key", filepath.Join(public, "tls.key"), "--http-url", "https://weft.example/")
		f.Controller.Restart(t)
		var made weftv1.CreateSignInResponse
		overTLS(t, url, public, viewerDir).expect(http.StatusOK, "POST /v1/sign-ins", "").into(&made)
		if !strings.HasPrefix(made.GetLink(), "https://weft.example/sign-in#") {
			t.Errorf("the link is %s", made.GetLink())
		}
	})
}

func TestBadFlagsAreRefusedWithTheirRemedy(t *testing.T) {
	t.Parallel()
	own := issue(t, t.TempDir(), pki.RoleController, "c")
	for flags, remedy := range map[string]string{
		"--http-listen=:0 --http-plaintext":                        "listen on 127.0.0.1",
		"--http-listen=0.0.0.0:0 --http-plaintext":                 "listen on 127.0.0.1",
		"--http-plaintext":                                         "give --http-listen",
		"--http-listen=127.0.0.1:0 --http-url=https://a.test/weft": "with no path",
		"--http-listen=127.0.0.1:0 --http-cert=absent":             "a pair of PEM files",
		"--http-listen=127.0.0.1:0 --http-plaintext --http-key=k":  "drop --http-plaintext",
	} {
		args := append([]string{"controller", "--listen=127.0.0.1:0", "--credentials", own, "--state-dir", t.TempDir()}, strings.Fields(flags)...)
		process := fabrictest.Spawn(t, fabrictest.Command(t, args...))
		if process.ExitCode(t) == 0 || !strings.Contains(process.Stderr.String(), remedy) {
			t.Errorf("%s: %s", flags, process.Stderr.String())
		}
	}
}
