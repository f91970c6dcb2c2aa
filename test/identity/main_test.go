// Package identity tests who gets into a fabric, with real processes.
package identity

import (
	"crypto/tls"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/replicas"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const fabricName = "lab"

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q lacks %q", text, want)
	}
}

// lab is a fabric that a test sets up as an operator would. Its folder holds ca/,
// controller/ and admin/, and a folder for each agent.
type lab struct {
	t          *testing.T
	dir        string
	address    string
	controller *fabrictest.Process
}

func emptyLab(t *testing.T) *lab {
	t.Parallel()
	return &lab{t: t, dir: fabrictest.TempDir(t), address: "127.0.0.1:0"}
}

// newLab returns a lab with Weft's own CA, and no controller yet.
func newLab(t *testing.T) *lab {
	l := emptyLab(t)
	l.issue("controller", pki.RoleController, "c")
	l.issue("admin", pki.RoleAdmin, "alice")
	return l
}

func (l *lab) path(parts ...string) string { return filepath.Join(l.dir, filepath.Join(parts...)) }

func (l *lab) write(name, text string) string {
	must.OK(l.t, os.MkdirAll(filepath.Dir(l.path(name)), 0o700))
	must.OK(l.t, os.WriteFile(l.path(name), []byte(text), 0o600))
	return l.path(name)
}

func (l *lab) issue(dir string, role pki.Role, name string) *pki.Credentials {
	must.OK(l.t, must.Get(pki.OpenAuthority(l.path("ca"), fabricName)).Issue(l.path(dir), role, name))
	return must.Get(pki.Load(l.path(dir)))
}

// spawn starts "weft args...", and prints its log if the test fails.
func (l *lab) spawn(args ...string) *fabrictest.Process {
	p := fabrictest.Spawn(l.t, fabrictest.Command(l.t, args...))
	l.t.Cleanup(func() {
		if l.t.Failed() {
			l.t.Logf("%v:\n%s", args, p.Stderr)
		}
	})
	return p
}

func (l *lab) spawnController(flags ...string) *fabrictest.Process {
	return l.spawn(slices.Concat([]string{
		"controller", "--listen", l.address, "--credentials", l.path("controller"), "--state-dir", l.path("state"), "--ca", l.path("ca"),
	}, flags)...)
}

func (l *lab) start(flags ...string) *lab {
	l.controller = l.spawnController(flags...)
	l.address = strings.TrimPrefix(l.controller.Stdout.Line(l.t), "ready ")
	return l
}

// spawnAgent starts an agent whose socket and state are in the folder host.
func (l *lab) spawnAgent(host string, flags ...string) *fabrictest.Process {
	return l.spawn(slices.Concat([]string{
		"agent", "--listen=127.0.0.1:0", "--controller", l.address, "--state-dir", l.path(host), "--socket", l.path(host, "sock"),
	}, flags)...)
}

func (l *lab) agent(host string, flags ...string) *fabrictest.Process {
	l.t.Helper()
	p := l.spawnAgent(host, flags...)
	p.Stdout.Expect(l.t, "ready")
	return p
}

// join starts the node's agent, in a folder of its name, and waits until it is up.
func (l *lab) join(node, tokenFile string) *fabrictest.Process {
	l.t.Helper()
	p := l.agent(node, "--node", node, "--token-file", tokenFile)
	l.awaitUp(node)
	return p
}

func (l *lab) awaitUp(node string) {
	l.t.Helper()
	client := must.Get(admin.Dial([]string{l.address}, l.path("admin")))
	defer client.Close()
	fabrictest.Eventually(l.t, node+" to be up", func() bool {
		nodes, _ := client.Nodes(l.t.Context())
		return slices.ContainsFunc(nodes, func(n *weftv1.Node) bool { return n.GetName() == node && n.GetConnected() })
	})
}

// exits checks that a process fails, and says why.
func (l *lab) exits(p *fabrictest.Process, why string) {
	l.t.Helper()
	if code := p.ExitCode(l.t); code != 1 {
		l.t.Errorf("exit code %d, want 1 and %q", code, why)
	}
	lines := strings.Split(strings.TrimSpace(p.Stderr.String()), "\n")
	contains(l.t, lines[len(lines)-1], why)
}

func (l *lab) awaitLog(p *fabrictest.Process, text string) {
	l.t.Helper()
	fabrictest.Eventually(l.t, "the log to say "+text, func() bool { return strings.Contains(p.Stderr.String(), text) })
}

func (l *lab) command(args ...string) *exec.Cmd {
	return fabrictest.Command(l.t, slices.Concat(args, []string{"--controller", l.address, "--credentials", l.path("admin")})...)
}

// run runs a command as the admin.
func (l *lab) run(args ...string) string {
	l.t.Helper()
	return fabrictest.Spawn(l.t, l.command(args...)).Succeed(l.t)
}

// token makes a token, and returns the file that holds it.
func (l *lab) token(file string, flags ...string) string {
	l.t.Helper()
	return l.write(file, l.run(slices.Concat([]string{"token", "create"}, flags)...))
}

func (l *lab) dial(config *tls.Config) *grpc.ClientConn {
	conn := must.Get(replicas.Dial([]string{l.address}, config))
	l.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (l *lab) dialAs(c *pki.Credentials) *grpc.ClientConn {
	return l.dial(c.ClientTLS(pki.HasRole(pki.RoleController)))
}

// trusting returns a client's TLS that accepts the controller, and shows the
// certificate in dir, or none.
func (l *lab) trusting(dir string) *tls.Config {
	config := must.Get(pki.Load(l.path("admin"))).ClientTLS(pki.HasRole(pki.RoleController))
	config.GetClientCertificate = nil
	if dir != "" {
		config.Certificates = []tls.Certificate{must.Get(tls.LoadX509KeyPair(l.path(dir, "tls.crt"), l.path(dir, "tls.key")))}
	}
	return config
}

// held returns the credentials that the agent in a folder has been given.
func (l *lab) held(host string) *pki.Credentials { return must.Get(pki.Load(l.path(host, "identity"))) }

// connect returns an import, on one host, of a segment of the node on another.
func (l *lab) connect(from, to string) *weft.Import {
	l.t.Helper()
	ctx := fabrictest.Context(l.t)
	attach := func(host string) *weft.Client {
		client, err := weft.Attach(ctx, &weft.AttachOptions{Socket: l.path(host, "sock")})
		must.OK(l.t, err)
		l.t.Cleanup(func() { _ = client.Close() })
		return client
	}
	_, err := attach(to).Export(ctx, "for-"+from, 8)
	must.OK(l.t, err)
	imported, err := attach(from).Import(ctx, to+"/for-"+from, nil)
	must.OK(l.t, err)
	must.OK(l.t, imported.Put(ctx, []byte("hello"), 0))
	return imported
}
