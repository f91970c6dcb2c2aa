package identity

import (
	"crypto/tls"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func tokenIn(file string) pki.Token {
	return must.Get(pki.ParseToken(string(must.Get(os.ReadFile(file)))))
}

// renew asks for a renewal with the credentials of the agent in a folder.
func (l *lab) renew(host string) error {
	request := &weftv1.RenewRequest{CertificateRequest: must.Get(pki.NewRequest(l.path(host, "identity")))}
	_, err := weftv1.NewIdentityServiceClient(l.dialAs(l.held(host))).Renew(l.t.Context(), request)
	return err
}

func TestJoinAndRestartWithoutTokenOrController(t *testing.T) {
	l := newLab(t).start()
	token := l.token("token", "--max-uses=2")
	n1 := l.join("n1", token)
	l.join("n2", token)
	l.connect("n1", "n2")
	contains(t, l.run("token", "list"), "2/2")
	events := l.run("events")
	contains(t, events, "token.create "+tokenIn(token).ID+" by admin/alice: done")
	contains(t, events, "node.join n2 by token/"+tokenIn(token).ID+": done")
	if mode := must.Get(os.Stat(l.path("n1", "identity", "tls.key"))).Mode().Perm(); mode != 0o600 {
		t.Errorf("the key's mode is %o", mode)
	}
	l.controller.Kill()
	n1.Kill()
	l.agent("n1").Kill()
	l.agent("n1", "--token-file", token)

	wal := string(must.Get(os.ReadFile(l.path("state/etcd/member/wal/0000000000000000-0000000000000000.wal"))))
	contains(t, wal[:1<<20], "tokens/"+tokenIn(token).ID)
	if strings.Contains(wal+events+l.controller.Stderr.String()+n1.Stderr.String(), tokenIn(token).Secret) {
		t.Error("the secret was stored or logged")
	}
}

func TestBadTokensSayWhy(t *testing.T) {
	l := newLab(t).start()
	once, revoked := l.token("once", "--max-uses=1"), l.token("revoked")
	l.join("n1", once)
	contains(t, l.run("token", "revoke", tokenIn(revoked).Text(), "-o", "json"), `{"id":"`+tokenIn(revoked).ID+`"}`)
	l.issue("given", pki.RoleNode, "given")
	l.agent("given-state", "--credentials", l.path("given"))
	l.awaitUp("given")
	open := l.token("open")
	guess := tokenIn(open)
	guess.Secret = strings.Repeat("a", len(guess.Secret))
	for i, c := range []struct{ node, file, why string }{
		{"n2", once, "is used up"},
		{"n2", revoked, "unknown, revoked"},
		{"n2", l.write("guess", guess.Text()), "unknown, revoked"},
		{"n2", l.token("brief", "--ttl=1ns"), "expired at"},
		{"n2", l.token("tied", "--node=n3"), "is for node n3"},
		{"n1", open, "weft token create --node n1"},
		{"given", open, "there is a node given already"},
		{"n2", l.write("junk", "junk"), "not a join token"},
		{"n2", l.path("absent"), "read --token-file"},
		{"n2", "", "has no certificate"},
		{"a/b", open, "a/b"},
	} {
		l.exits(l.spawnAgent(fmt.Sprint("h", i), "--node", c.node, "--token-file", c.file), c.why)
	}
	l.exits(fabrictest.Spawn(t, l.command("token", "revoke", tokenIn(revoked).ID)), "there is no token")
	l.exits(fabrictest.Spawn(t, l.command("token", "create", "--ttl=0s")), "ttl")
}

func TestTheSecretGoesOnlyToThePinnedFabric(t *testing.T) {
	l := newLab(t).start()
	file := l.token("token")
	otherCA, otherFabric := tokenIn(file), tokenIn(file)
	otherCA.Root[0]++
	otherFabric.Fabric = "other"
	l.awaitLog(l.spawnAgent("h1", "--node=n1", "--token-file", l.write("t1", otherCA.Text())), "not the one that the token pins")
	l.awaitLog(l.spawnAgent("h2", "--node=n2", "--token-file", l.write("t2", otherFabric.Text())), "outside fabric other")
	contains(t, l.run("token", "list", "-o", "json"), `"uses": 0`)
}

func TestRacingJoinsGetOneUseAndOneName(t *testing.T) {
	l := newLab(t).start()
	var keys atomic.Int32
	join := func(token pki.Token, node, keyDir string) error {
		_, err := weftv1.NewIdentityServiceClient(l.dial(pki.PinnedTLS(token.Fabric, token.Root))).Join(t.Context(), &weftv1.JoinRequest{
			Kind: weftv1.JoinKind_JOIN_KIND_TOKEN, Credential: token.Text(), Node: node, CertificateRequest: must.Get(pki.NewRequest(l.path(keyDir))),
		})
		return err
	}
	race := func(token pki.Token, name func(int) string) int32 {
		var won atomic.Int32
		var all sync.WaitGroup
		for i := range 8 {
			all.Go(func() {
				if join(token, name(i), fmt.Sprint("key", keys.Add(1))) == nil {
					won.Add(1)
				}
			})
		}
		all.Wait()
		return won.Load()
	}
	if won := race(tokenIn(l.token("three", "--max-uses=3")), func(i int) string { return fmt.Sprint("n", i) }); won != 3 {
		t.Errorf("a token for 3 joins gave %d", won)
	}
	if won := race(tokenIn(l.token("open")), func(int) string { return "same" }); won != 1 {
		t.Errorf("%d keys got one name", won)
	}
	once := tokenIn(l.token("once", "--max-uses=1"))
	must.OK(t, join(once, "retried", "kept"))
	must.OK(t, join(once, "retried", "kept"))
}

func TestRenewalKeepsSessionsAndAnExpiredAgentRecovers(t *testing.T) {
	const lifetime = "--cert-lifetime=6s"
	l := newLab(t).start(lifetime)
	token := l.token("token")
	n1, n2 := l.join("n1", token), l.join("n2", token)
	first, imported := l.held("n2").Certificate(), l.connect("n1", "n2")
	put := func() { must.OK(t, imported.Put(t.Context(), []byte("still"), 0)) }
	fabrictest.Eventually(t, "the first certificates to expire", func() bool { put(); return time.Now().After(first.NotAfter) })
	if next := l.held("n2").Certificate(); !next.NotAfter.After(first.NotAfter) || !pki.Issued(next).Equal(pki.Issued(first)) {
		t.Fatalf("the certificate of %v became one of %v until %v", pki.Issued(first), pki.Issued(next), next.NotAfter)
	}
	n3 := l.join("n3", token)
	l.connect("n3", "n2") // a new link, which needs the new certificate

	l.run("token", "revoke", tokenIn(token).ID)
	l.controller.Kill()
	n3.Kill()
	l.awaitLog(n1, "weft token create --node n1")
	l.awaitLog(n2, "weft token create --node n2")
	put()
	fabrictest.Eventually(t, "n3's certificate to expire", func() bool { return l.held("n3").CheckExpiry() != nil })
	l.exits(l.spawnAgent("n3"), "weft token create --node n3")

	l.start()
	l.token("token")
	l.join("n3", token)
	fabrictest.Eventually(t, "n1 to join again", func() bool { return l.held("n1").CheckExpiry() == nil })
	l.awaitUp("n1")
	l.connect("n3", "n1")
}

func TestACertificateDiesWithItsNode(t *testing.T) {
	l := newLab(t).start()
	old := l.token("old")
	l.join("n1", old).Kill()
	peer := l.agent("n2", "--node=n2", "--token-file", old)
	l.awaitUp("n2")
	must.OK(t, l.renew("n1"))
	must.OK(t, os.CopyFS(l.path("copy", "identity"), os.DirFS(l.path("n1", "identity"))))
	denied := func(err error) {
		t.Helper()
		if status.Code(err) != codes.PermissionDenied || !strings.Contains(err.Error(), "before its removal") {
			t.Errorf("got %v, want the certificate refused", err)
		}
	}

	l.run("node", "disable", "n1")
	must.OK(t, l.renew("n1"))
	if code := call(t, l.dialAs(l.held("n1")), weftv1.ControlService_LookupNode_FullMethodName); code != codes.PermissionDenied {
		t.Errorf("a disabled node's look-up: %v", code)
	}
	l.run("node", "remove", "n1")
	denied(l.renew("copy"))
	l.exits(l.spawnAgent("n1", "--token-file", l.token("early", "--node=n1")), "removed")
	l.run("node", "add", "n1")
	l.exits(l.spawnAgent("n1", "--token-file", old), "older than the removal")
	l.join("n1", l.token("new"))
	l.connect("n1", "n2")
	denied(l.renew("copy"))
	_, err := weftv1.NewControlServiceClient(l.dialAs(l.held("copy"))).LookupNode(t.Context(), &weftv1.LookupNodeRequest{Name: "n2"})
	denied(err)

	found := must.Get(weftv1.NewControlServiceClient(l.dialAs(l.held("n1"))).LookupNode(t.Context(), &weftv1.LookupNodeRequest{Name: "n2"}))
	link := must.Get(tls.Dial("tcp", found.GetNode().GetAddresses()[0], l.held("copy").ClientTLS(pki.HasRole(pki.RoleNode))))
	defer link.Close()
	l.awaitLog(peer, "from before its removal")
}

func TestATokenForANameReplacesItsAgent(t *testing.T) {
	l := newLab(t).start()
	old := l.join("n1", l.token("open"))
	l.agent("spare", "--node=n1", "--token-file", l.token("tied", "--node=n1"))
	l.awaitLog(old, "another agent has joined as node n1")
	if err := l.renew("n1"); status.Code(err) != codes.PermissionDenied {
		t.Errorf("the replaced agent's renewal: %v", err)
	}
	must.OK(t, l.renew("spare"))
}

func TestAControllerNeedsTheCAKeyOnlyForJoins(t *testing.T) {
	l := newLab(t)
	must.Get(pki.OpenAuthority(l.path("other"), fabricName))
	l.exits(l.spawnController("--ca", l.path("other")), "does not vouch for the signing CA")
	l.exits(l.spawnController("--ca", l.path("admin")), "ca.key")
	l.start("--ca=")
	l.exits(fabrictest.Spawn(t, l.command("token", "create")), "start every replica with --ca")
	l.issue("given", pki.RoleNode, "n1")
	l.agent("n1", "--credentials", l.path("given"))
	l.awaitUp("n1")
}
