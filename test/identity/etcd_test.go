package identity

import (
	"net/url"
	"slices"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"

	"github.com/weftfabric/weft/internal/must"
)

// startEtcd returns the URL of an etcd that wants a client certificate and a
// password. User weft may use the fabric's keys, and user guest none.
func (l *lab) startEtcd() (address string, server *embed.Etcd) {
	ca := newOutsideCA("etcd", nil)
	ca.issue(l, "etcd-tls", "etcd", pemOf(ca.cert))
	config := embed.NewConfig()
	config.Dir, config.LogLevel, config.BcryptCost = l.path("etcd"), "fatal", 4
	config.TickMs, config.ElectionMs = 20, 100
	config.ListenPeerUrls = nil
	config.ListenClientUrls = []url.URL{{Scheme: "https", Host: "127.0.0.1:0"}}
	config.AdvertiseClientUrls, config.EnableGRPCGateway = config.ListenClientUrls, false
	config.ClientTLSInfo = transport.TLSInfo{
		CertFile: l.path("etcd-tls/tls.crt"), KeyFile: l.path("etcd-tls/tls.key"), TrustedCAFile: l.path("etcd-tls/ca.crt"), ClientCertAuth: true,
	}
	etcd := must.Get(embed.StartEtcd(config))
	l.t.Cleanup(etcd.Close)
	<-etcd.Server.ReadyNotify()

	ctx, client := l.t.Context(), v3client.New(etcd.Server)
	defer client.Close()
	for _, name := range []string{"root", "weft", "guest"} {
		must.Get(client.UserAdd(ctx, name, "pass word"))
		must.Get(client.RoleAdd(ctx, name))
		must.Get(client.UserGrantRole(ctx, name, name))
	}
	const prefix = "/weft/" + fabricName + "/"
	must.Get(client.RoleGrantPermission(ctx, "weft", prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite)))
	must.Get(client.AuthEnable(ctx))
	return "https://" + etcd.Clients[0].Addr().String(), etcd
}

func TestEtcdWithTLSAndAPassword(t *testing.T) {
	l := newLab(t)
	address, etcd := l.startEtcd()
	right := []string{
		"--etcd", address, "--etcd-ca", l.path("etcd-tls/ca.crt"),
		"--etcd-cert", l.path("etcd-tls/tls.crt"), "--etcd-key", l.path("etcd-tls/tls.key"),
		"--etcd-user=weft", "--etcd-password-file", l.write("password", "pass word\n"),
	}
	for _, c := range []struct {
		why   string
		flags []string
	}{
		{"it refused user weft", []string{"--etcd-password-file", l.write("wrong", "wrong")}},
		{"is empty", []string{"--etcd-password-file", l.write("empty", "\n")}},
		{"read --etcd-password-file", []string{"--etcd-password-file", l.path("absent")}},
		{"--etcd-user", []string{"--etcd-user=", "--etcd-password-file="}},
		{"grant it readwrite on the prefix /weft/lab/", []string{"--etcd-user=guest"}},
		{"check --etcd-ca", []string{"--etcd-ca", l.path("ca/ca.crt")}},
		{"check --etcd-cert", []string{"--etcd-cert=", "--etcd-key="}},
		{"check --etcd-cert", []string{"--etcd-cert", l.path("admin/tls.crt"), "--etcd-key", l.path("admin/tls.key")}},
		{"give both --etcd-cert and --etcd-key", []string{"--etcd-key="}},
		{"would go unused", []string{"--etcd=http://127.0.0.1:0"}},
	} {
		l.exits(l.spawnController(slices.Concat(right, c.flags)...), c.why)
	}

	// A token of one replica works at another, and its agents move when that dies.
	first := l.start(right...).address
	token := l.token("token")
	l.address = "127.0.0.1:0"
	l.start(right...)
	l.join("n1", token)
	l.agent("n3", "--node=n3", "--token-file", token, "--controller", first)
	l.controller.Kill()
	l.address = first
	l.awaitUp("n3")
	// This voids the login, as a restart of etcd or five idle minutes would.
	must.Get(etcd.Server.AuthStore().UserChangePassword(&etcdserverpb.AuthUserChangePasswordRequest{Name: "weft", Password: "pass word"}))
	l.join("n4", token)
	l.connect("n4", "n3")
}
