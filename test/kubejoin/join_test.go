package kubejoin

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/replicas"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func (s *site) dial(config *tls.Config) *grpc.ClientConn {
	conn := must.Get(replicas.Dial([]string{s.address}, config))
	s.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (s *site) join(token, node string) error {
	api := weftv1.NewIdentityServiceClient(s.dial(must.Get(pki.LoadRoots(s.path("ca/tls.crt"))).ClientTLS()))
	_, err := api.Join(fabrictest.Context(s.t), &weftv1.JoinRequest{
		Kind: weftv1.JoinKind_JOIN_KIND_SERVICE_ACCOUNT, Credential: token, Node: node, CertificateRequest: must.Get(pki.NewRequest(s.path(node + "/identity"))),
	})
	return err
}

func (s *site) held(node string) *pki.Credentials {
	return must.Get(pki.Load(s.path(node + "/identity")))
}

func TestOnlyTheAgentsAccountJoinsAndOnlyAsItsNode(t *testing.T) {
	s := newSite(t).install("n1", "n2")
	for _, c := range []struct {
		token, node string
		code        codes.Code
		why         string
	}{
		{"", "n1", codes.Unauthenticated, "it is empty"},
		{"nonsense", "n1", codes.Unauthenticated, "does not accept"},
		{"vault|system:serviceaccount:weft-system:agent|n1", "n1", codes.Unauthenticated, "audience weft"},
		{"|system:serviceaccount:weft-system:agent|n1", "n1", codes.Unauthenticated, "audience weft"},
		{"weft|system:serviceaccount:shop:agent|n1", "n1", codes.PermissionDenied, "--kubernetes-agents"},
		{"weft|system:serviceaccount:weft-system:default|n1", "n1", codes.PermissionDenied, "--kubernetes-agents"},
		{podToken(""), "n1", codes.PermissionDenied, "bound to no node"},
		{podToken("n2"), "n1", codes.PermissionDenied, "bound to node n2, not n1"},
		{podToken("n3"), "n3", codes.PermissionDenied, "has no node n3"},
		{podToken("n1"), "n1", codes.OK, ""},
	} {
		if got := status.Convert(s.join(c.token, c.node)); got.Code() != c.code || !strings.Contains(got.Message(), c.why) {
			t.Errorf("%q as %s: %v, want %v and %q", c.token, c.node, got, c.code, c.why)
		}
	}
	s.api.setMood(down)
	if err := s.join(podToken("n2"), "n2"); status.Code(err) != codes.Unavailable {
		t.Errorf("with the API down: %v", err)
	}
}

func TestTheTokenGoesOnlyToAControllerOfTheCA(t *testing.T) {
	s := newSite(t).install("n1")
	token := s.write("token", []byte(podToken("n1")))
	must.Get(pki.OpenAuthority(s.path("other"), "weft"))
	s.awaitLog(s.agent("n1", "--service-account-token-file", token, "--controller-ca", s.path("other/ca.crt")), "check --controller and --controller-ca")
	if s.node("n1") != nil {
		t.Error("the node joined")
	}
}

func TestANewPodTakesOverItsNode(t *testing.T) {
	s := newSite(t).install("n1", "n2")
	pod, peer := s.pod("n1"), s.pod("n2")
	s.awaitUp("n1", "n2")
	restart := func(meanwhile func()) {
		t.Helper()
		before := s.node("n1").GetIncarnation()
		terminate(t, pod)
		meanwhile()
		pod = s.pod("n1")
		pod.Stdout.Expect(t, "ready")
		fabrictest.Eventually(t, "the new agent to attach", func() bool { return s.node("n1").GetIncarnation() != before })
		s.awaitUp("n1", "n2")
		s.connect("n1", "n2")
	}
	first := pki.Issued(s.held("n1").Certificate())
	restart(func() { s.api.setMood(down) })
	if now := pki.Issued(s.held("n1").Certificate()); !now.Equal(first) {
		t.Errorf("a restart replaced the enrolment of %v with one of %v", first, now)
	}
	s.api.setMood(sound)
	restart(func() { must.OK(t, os.RemoveAll(s.path("n1"))) })

	s.run("node", "add", "spare") // The old state has a later revision than the new fabric.
	restart(func() {
		terminate(t, peer)
		s.controller.Stop()
		s.generateCA()
		s.install("n1", "n2").pod("n2")
	})
}

func TestANodeFromBeforeAWipedEtcdStillLeaves(t *testing.T) {
	s := newSite(t).install("n1")
	pod := s.pod("n1")
	s.awaitUp("n1")
	terminate(t, pod)
	s.controller.Stop()
	s.awaitLog(s.install("n1").pod("n1"), "msg=joined")
	s.awaitUp("n1")
	s.api.setNode("n1", false)
	fabrictest.Eventually(t, "n1 to go", func() bool { return s.node("n1") == nil })
}

func TestANodeLeavesWithItsKubernetesNodeAndReturns(t *testing.T) {
	s := newSite(t).install("n1", "n2")
	pod := s.pod("n1")
	s.pod("n2")
	s.agent("metal", "--token-file", s.write("token", []byte(s.run("token", "create"))))
	s.awaitUp("n1", "n2", "metal")
	imported := s.connect("n2", "n1")

	for _, m := range []mood{down, empty, lagging, proxied, sound} {
		s.api.setMood(m)
		s.api.awaitPoll(t)
		must.OK(t, imported.Put(fabrictest.Context(t), []byte("still"), 0))
		if events := s.run("events"); strings.Contains(events, "node.leave") {
			t.Fatalf("a node left while the API was %s:\n%s", m, events)
		}
	}

	s.api.setNode("n1", false)
	controllertest.Receive(t, imported.Done())
	s.awaitLog(pod, "has left the Kubernetes cluster")
	s.api.awaitPoll(t)
	if s.node("n1") != nil || s.node("n2") == nil || s.node("metal") == nil {
		t.Errorf("want all but n1:\n%s", s.run("node", "list"))
	}
	if events := s.run("events"); strings.Count(events, "node.leave") != 1 {
		t.Errorf("want one departure:\n%s", events)
	}

	s.api.setNode("n1", true)
	s.awaitUp("n1")
	s.connect("n2", "n1")
}

func TestAnOperatorsWordOutlastsADeparture(t *testing.T) {
	for verb, c := range map[string]struct{ undo, why string }{"remove": {"add", "was removed"}, "disable": {"enable", "is disabled"}} {
		t.Run(verb, func(t *testing.T) {
			s := newSite(t).install("n1", "n2")
			s.pod("n1")
			s.pod("n2")
			s.awaitUp("n1", "n2")
			s.run("node", verb, "n1")
			s.api.setNode("n1", false)
			s.api.awaitPoll(t)
			s.api.setNode("n1", true)
			if err := s.join(podToken("n1"), "n1"); status.Code(err) != codes.PermissionDenied || !strings.Contains(err.Error(), c.why) {
				t.Errorf("the join gave %v, want %q", err, c.why)
			}
			s.run("node", c.undo, "n1")
			s.awaitUp("n1")
			s.connect("n1", "n2")
		})
	}
}

func TestRenewalLeavesSessionsAlone(t *testing.T) {
	s := newSite(t).install("n1", "n2")
	s.controller.Stop()
	s.controller.Config.CertificateLifetime, s.controller.Config.Log = 15*time.Second, slog.New(slog.DiscardHandler)
	s.controller.Start()
	s.pod("n1").Stdout.Expect(t, "ready")
	s.pod("n2").Stdout.Expect(t, "ready")
	imported, first := s.connect("n1", "n2"), s.held("n1").Certificate()
	fabrictest.Eventually(t, fmt.Sprint("a certificate that lasts beyond ", first.NotAfter), func() bool {
		return s.held("n1").Certificate().NotAfter.After(first.NotAfter.Add(3 * time.Second))
	})
	must.OK(t, imported.Put(fabrictest.Context(t), []byte("still"), 0))
}
