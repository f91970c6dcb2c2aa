// Package kubejoin tests the daemons as a chart runs them, against a stand-in for
// the Kubernetes API.
package kubejoin

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/controller"
	"github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

// site is a folder with a CA in ca/, and a folder for each agent.
type site struct {
	t       *testing.T
	dir     string
	address string

	// These are set by install.
	api        *apiServer
	controller *controllertest.Controller
	operator   weftv1.FabricServiceClient
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{t: t, dir: fabrictest.TempDir(t), address: "127.0.0.1:1"}
	s.generateCA()
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name string, content []byte) string {
	must.OK(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	must.OK(s.t, os.WriteFile(s.path(name), content, 0o600))
	return s.path(name)
}

// generateCA writes a TLS secret as Helm's genCA makes it.
func (s *site) generateCA() {
	key := must.Get(rsa.GenerateKey(rand.Reader, 2048))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "weft"}, NotBefore: time.Now(), NotAfter: time.Now().AddDate(1, 0, 0), IsCA: true, BasicConstraintsValid: true,
		KeyUsage:    x509.KeyUsageKeyEncipherment | x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der := must.Get(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	s.write("ca/tls.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	s.write("ca/tls.key", pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
}

// install starts a controller with no state, for a cluster that has these nodes.
func (s *site) install(nodes ...string) *site {
	s.api = newAPIServer(s.t)
	for _, node := range nodes {
		s.api.setNode(node, true)
	}
	s.controller = controllertest.New(s.t)
	config := &s.controller.Config
	config.AuthorityDir, config.Credentials = s.path("ca"), s.issue(pki.RoleController)
	config.Kubernetes = controller.Kubernetes{Agents: "weft-system/agent", API: s.api.config, Poll: 50 * time.Millisecond}
	s.address = s.controller.Start().Config.Listen
	s.operator = weftv1.NewFabricServiceClient(s.dial(s.issue(pki.RoleAdmin).ClientTLS(pki.HasRole(pki.RoleController))))
	return s
}

func (s *site) issue(role pki.Role) *pki.Credentials {
	return must.Get(pki.SelfIssue(s.path("ca"), pki.Identity{Fabric: "weft", Role: role, Name: "x"}, time.Hour))
}

// spawn starts "weft args...", and prints its log if the test fails.
func (s *site) spawn(args ...string) *fabrictest.Process {
	cmd := fabrictest.Command(s.t, args...)
	// A test that runs in a pod must not find that pod's cluster. Nor is there a /tmp in one.
	cmd.Env = append(cmd.Environ(), "KUBERNETES_SERVICE_HOST=", "TMPDIR="+s.path("absent"))
	p := fabrictest.Spawn(s.t, cmd)
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.t.Logf("%v:\n%s", args, p.Stderr)
		}
	})
	return p
}

// run runs an operator's command.
func (s *site) run(args ...string) string {
	s.t.Helper()
	return s.spawn(append(args, "--controller", s.address, "--ca", s.path("ca"))...).Succeed(s.t)
}

func (s *site) agent(node string, flags ...string) *fabrictest.Process {
	return s.spawn(slices.Concat([]string{
		"agent", "--listen=127.0.0.1:0", "--controller", s.address, "--node", node, "--state-dir", s.path(node), "--socket", s.path(node + "/sock"),
	}, flags)...)
}

// pod starts an agent as the chart does.
func (s *site) pod(node string, flags ...string) *fabrictest.Process {
	token := s.write(node+".token", []byte(podToken(node)+"\n"))
	return s.agent(node, append(flags, "--service-account-token-file", token, "--controller-ca", s.path("ca/tls.crt"))...)
}

// node returns nil for one that is not listed.
func (s *site) node(name string) *weftv1.Node {
	for _, node := range must.Get(s.operator.ListNodes(fabrictest.Context(s.t), &weftv1.ListNodesRequest{})).GetNodes() {
		if node.GetName() == name {
			return node
		}
	}
	return nil
}

func (s *site) awaitUp(nodes ...string) {
	s.t.Helper()
	for _, name := range nodes {
		fabrictest.Eventually(s.t, name+" to be up", func() bool {
			node := s.node(name)
			return node.GetConnected() && node.GetState() == weftv1.NodeState_NODE_STATE_UP
		})
	}
}

func (s *site) awaitLog(p *fabrictest.Process, text string) {
	s.t.Helper()
	fabrictest.Eventually(s.t, "the log to say "+text, func() bool { return strings.Contains(p.Stderr.String(), text) })
}

// connect returns an import, on one node, of a new segment of another.
func (s *site) connect(from, to string) *weft.Import {
	s.t.Helper()
	ctx, name := fabrictest.Context(s.t), rand.Text()
	attach := func(node string) *weft.Client {
		client, err := weft.Attach(ctx, &weft.AttachOptions{Socket: s.path(node + "/sock")})
		must.OK(s.t, err)
		s.t.Cleanup(func() { _ = client.Close() })
		return client
	}
	_, err := attach(to).Export(ctx, name, 8)
	must.OK(s.t, err)
	importer := attach(from)
	var imported *weft.Import
	// A controller lists a node as up just before the node hears of it.
	fabrictest.Eventually(s.t, from+" to reach "+to, func() bool {
		imported, err = importer.Import(ctx, to+"/"+name, nil)
		return err == nil
	})
	must.OK(s.t, imported.Put(ctx, []byte("hello"), 0))
	return imported
}
