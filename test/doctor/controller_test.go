package doctor

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/internal/doctor"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func loader(dir string) func() (*pki.Credentials, error) {
	return func() (*pki.Credentials, error) { return pki.Load(dir) }
}

// issue returns a folder of credentials that the CA in another signs.
func issue(t *testing.T, ca string, role pki.Role) string {
	member, err := pki.Load(fabrictest.Shared().Dir.AdminCredentials())
	must.OK(t, err)
	authority, err := pki.OpenAuthority(ca, member.Identity().Fabric)
	must.OK(t, err)
	dir := fabrictest.TempDir(t)
	must.OK(t, authority.Issue(dir, role, "someone"))
	return dir
}

func fabricCA() string { return filepath.Join(string(fabrictest.Shared().Dir), "ca") }

// dated returns the fabric's credentials, valid between two times from now.
func dated(t *testing.T, role pki.Role, from, to time.Duration) string {
	dir := issue(t, fabricCA(), role)
	ca, err := tls.LoadX509KeyPair(fabricCA()+"/ca.crt", fabricCA()+"/ca.key")
	must.OK(t, err)
	own, err := tls.LoadX509KeyPair(dir+"/tls.crt", dir+"/tls.key")
	must.OK(t, err)
	own.Leaf.NotBefore, own.Leaf.NotAfter = time.Now().Add(from), time.Now().Add(to)
	der, err := x509.CreateCertificate(rand.Reader, own.Leaf, ca.Leaf, own.Leaf.PublicKey, ca.PrivateKey)
	must.OK(t, err)
	must.OK(t, os.WriteFile(dir+"/tls.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	return dir
}

// mixed returns dir, with one file taken from another.
func mixed(t *testing.T, dir, file, other string) string {
	data, err := os.ReadFile(filepath.Join(other, file))
	must.OK(t, err)
	must.OK(t, os.WriteFile(filepath.Join(dir, file), data, 0o600))
	return dir
}

func TestBadCredentials(t *testing.T) {
	t.Parallel()
	const day = 24 * time.Hour
	n1 := fabrictest.Shared().Node(1)
	with := func(dir string, args ...string) report {
		return examine(t, operator(t, n1, append(args, "--credentials", dir)...))
	}
	ours := func() string { return issue(t, fabricCA(), pki.RoleViewer) }
	theirs := func() string { return issue(t, t.TempDir(), pki.RoleAdmin) }

	with(t.TempDir()).blames(t, "certificate", "certificate-missing", "tls.crt")
	with(dated(t, pki.RoleAdmin, -2*day, -day)).blames(t, "certificate", "certificate-expired")
	with(dated(t, pki.RoleAdmin, -300*day, day)).has(t, "certificate", doctor.Warning, "certificate-expiring")
	with(mixed(t, ours(), "tls.key", ours())).blames(t, "certificate", "key-mismatch")
	with(mixed(t, ours(), "ca.crt", theirs())).blames(t, "certificate", "certificate-other-ca")
	with(theirs()).blames(t, "controller", "controller-other-ca")
	with(n1.Credentials()).blames(t, "certificate", "certificate-role", "--role node")
	with(n1.Credentials(), "--role", "node").passes(t, "certificate", "controller")
	with(ours()).passes(t, "certificate", "controller", "clock")

	early := with(dated(t, pki.RoleAdmin, day, 2*day))
	early.has(t, "certificate", doctor.Failed, "certificate-not-yet-valid")
	early.has(t, "clock", doctor.Failed, "clock-skew")

	// It trusts the controller's CA as well as its own, but not the other way round.
	oneSided := theirs()
	own, err := os.ReadFile(oneSided + "/ca.crt")
	must.OK(t, err)
	fabric, err := os.ReadFile(fabricCA() + "/ca.crt")
	must.OK(t, err)
	must.OK(t, os.WriteFile(oneSided+"/ca.crt", append(own, fabric...), 0o600))
	with(oneSided).blames(t, "controller", "controller-refuses")

	garbled := ours()
	must.OK(t, os.WriteFile(garbled+"/tls.crt", []byte("not PEM"), 0o600))
	with(garbled).blames(t, "certificate", "certificate-malformed")

	closed := ours()
	must.OK(t, os.Chmod(closed+"/tls.crt", 0))
	examine(t, unprivileged(t, operator(t, n1, "--credentials", closed))).has(t, "certificate", doctor.Failed, "certificate-unreadable", "tls.crt")
}

func TestFileThatHangsIsGivenUp(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	must.OK(t, syscall.Mkfifo(dir+"/tls.crt", 0o600))
	examine(t, application(t, dir+"/none", "--credentials", dir, "--timeout", "200ms")).has(t, "certificate", doctor.Failed, "check-stuck")
}

func TestWrongAddresses(t *testing.T) {
	t.Parallel()
	f := fabrictest.Shared()
	at := func(addresses string) report { return examine(t, operator(t, f.Node(1), "--controller", addresses)) }
	at("127.0.0.1").blames(t, "controller", "controller-address", "HOST:PORT")
	at(f.Node(2).Address()).blames(t, "controller", "controller-not-controller")
	r := at(f.Node(2).Address() + "," + f.Controller.Address())
	r.has(t, "controller", doctor.Warning, "controller-not-controller", "1 of 2")
	r.passes(t, "clock")
}

// standIn is a controller for what a test cannot do to a real one: set its clock,
// and require RDMA of agents that have none.
type standIn struct {
	weftv1.UnimplementedStatusServiceServer
	weftv1.UnimplementedConfigServiceServer
	ahead time.Duration
	rdma  string
}

func (s standIn) GetStatus(context.Context, *weftv1.GetStatusRequest) (*weftv1.GetStatusResponse, error) {
	return &weftv1.GetStatusResponse{Time: timestamppb.New(time.Now().Add(s.ahead))}, nil
}

func (s standIn) GetConfig(context.Context, *weftv1.GetConfigRequest) (*weftv1.GetConfigResponse, error) {
	return &weftv1.GetConfigResponse{Config: &weftv1.Configuration{Links: &weftv1.LinkSettings{Rdma: s.rdma}}}, nil
}

func (s standIn) examine(t *testing.T, dir string) report {
	identity, err := pki.Load(dir)
	must.OK(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must.OK(t, err)
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(identity.ServerTLS())))
	weftv1.RegisterStatusServiceServer(server, s)
	weftv1.RegisterConfigServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	return examine(t, operator(t, fabrictest.Shared().Node(1), "--controller", listener.Addr().String()))
}

func TestControllerThatDisagrees(t *testing.T) {
	t.Parallel()
	good := fabrictest.Shared().Controller.Credentials()
	standIn{ahead: 3 * time.Hour}.examine(t, good).blames(t, "clock", "clock-skew", "behind", "NTP")
	standIn{ahead: -10 * time.Minute}.examine(t, good).has(t, "clock", doctor.Warning, "clock-skew", "ahead of")
	standIn{rdma: "require"}.examine(t, good).has(t, "rdma", doctor.Failed, "rdma-not-built", "links.rdma is require")
	standIn{}.examine(t, dated(t, pki.RoleController, -2*time.Hour, -time.Hour)).blames(t, "controller", "controller-certificate")
}
