package controller_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// awaitProblems waits for exactly these, in order, each as "KIND NODE PEER: TEXT"
// with a part of its summary.
func awaitProblems(t *testing.T, c *ct.Controller, want ...string) (status *weftv1.GetStatusResponse) {
	t.Helper()
	api := weftv1.NewStatusServiceClient(c.Dial(pki.RoleViewer, "vera"))
	defer func() {
		if t.Failed() {
			t.Log(status)
		}
	}()
	ct.Await(t, fmt.Sprintf("the problems are %q", want), func() bool {
		status = must.Get(api.GetStatus(t.Context(), &weftv1.GetStatusRequest{}))
		return slices.EqualFunc(status.GetProblems(), want, func(p *weftv1.Problem, want string) bool {
			where, text, _ := strings.Cut(want, ": ")
			return where == strings.TrimSpace(p.GetKind()+" "+p.GetNode()+" "+p.GetPeer()) && strings.Contains(p.GetSummary(), text) && p.GetRemedy() != ""
		})
	})
	return status
}

func reportPaths(t *testing.T, c *ct.Controller, node string, paths ...*weftv1.PathStatus) {
	t.Helper()
	stream := must.Get(weftv1.NewProbeServiceClient(c.Dial(pki.RoleNode, node)).Probe(t.Context()))
	equal(t, stream.Send(&weftv1.ProbeRequest{Incarnation: 1, Paths: paths}), nil)
}

func pathTo(node, address, failure string) *weftv1.PathStatus {
	return &weftv1.PathStatus{To: node, Address: address, Up: failure == "", Error: failure}
}

func TestStatusSaysWhyANodeIsDownAndBlamesNothingElse(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	n1, n2, n3 := attach(t, c, "n1", hello(1)), attach(t, c, "n2", hello(1)), attach(t, c, "n3", hello(1))
	endpoint := about(publish, "e")
	endpoint.Entry.Kind = weftv1.EntryKind_ENTRY_KIND_ENDPOINT
	n1.report(about(publish, "s"), about(publish, "t"), endpoint)
	session := n1.establish("n2")
	status := awaitProblems(t, c)
	ct.Await(t, "the counts are right", func() bool {
		return proto.Equal(awaitProblems(t, c).GetCounts(), &weftv1.FabricCounts{Controllers: 1, NodesUp: 3, SessionsUp: 1, Segments: 2, Endpoints: 1, SegmentBytes: 8192})
	})
	equal(t, []string{status.GetFabric(), status.GetCaller(), status.GetRole(), status.GetHealth().String()}, []string{"test", "vera", "viewer", "SEVERITY_OK"})

	n2.leave() // Its session with n1 vouches for it.
	equal(t, awaitProblems(t, c, "node-detached n2: its connection closed").GetHealth(), weftv1.Severity_SEVERITY_WARNING)

	n1.report(&weftv1.Event{Type: sessionDown, Session: session})
	n3.silent.Store(true)
	reportPaths(t, c, "n1", pathTo("n2", "h:1", "refused"), pathTo("n3", "h:1", "no answer"))
	status = awaitProblems(t, c, "node-down n2: its connection closed", "node-down n3: it fell silent")
	equal(t, status.GetHealth(), weftv1.Severity_SEVERITY_CRITICAL)
	equal(t, []uint32{status.GetCounts().GetNodesDown(), status.GetCounts().GetPathsDown()}, []uint32{2, 2})

	reportPaths(t, c, "n1")
	attach(t, c, "n2", hello(2))
	awaitProblems(t, c, "node-down n3: it fell silent")
	equal(t, must.Get(c.API().GetNode(t.Context(), &weftv1.GetNodeRequest{Name: "n2"})).GetNode().GetReason(), "")
}

func TestStatusPutsFaultsDownToTheNodeThatTheyShare(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	c.Config.DownAfter = 10 * ct.Patience
	c.Start()
	agents := map[string]*agent{}
	for _, name := range []string{"a", "b", "c", "d", "z"} {
		agents[name] = attach(t, c, name, hello(1))
	}
	reportPaths(t, c, "a", pathTo("z", "h:1", "no route"), pathTo("b", "h:1", ""), pathTo("b", "h:2", "h:2: timed out"))
	for _, name := range []string{"b", "c", "d"} {
		reportPaths(t, c, name, pathTo("z", "h:1", "no route"))
	}
	up := func(peer string, route *weftv1.Route) *weftv1.Event {
		return &weftv1.Event{Type: sessionUp, Session: &weftv1.SessionReport{Peer: peer, PeerIncarnation: 1, Epoch: 1, Route: route}}
	}
	lost := func(peer string, repeats uint32) *weftv1.Event {
		return &weftv1.Event{
			Type: weftv1.EventType_EVENT_TYPE_TRAP, Time: timestamppb.Now(), Reason: "reset",
			Trap: &weftv1.Trap{Kind: weftv1.TrapKind_TRAP_KIND_LINK_LOST, Peer: peer, Repeats: repeats},
		}
	}
	agents["a"].report(
		up("b", &weftv1.Route{Kind: weftv1.RouteKind_ROUTE_KIND_RDMA}),
		up("c", &weftv1.Route{Kind: weftv1.RouteKind_ROUTE_KIND_TCP, Reason: "no device"}),
		up("d", &weftv1.Route{Kind: weftv1.RouteKind_ROUTE_KIND_RELAY, Via: "b"}),
		lost("b", 0), lost("c", 0), lost("c", 2))
	counts := awaitProblems(t, c,
		"peer-unreachable z: a, b, c and 1 more; from a to z (h:1): no route",
		"link-unstable a c: 4 times; most recently, reset",
		"path-down a b: (h:2): timed out",
		"rdma-fallback a c: no device",
		"session-relayed a d: relay, b").GetCounts()
	equal(t, []uint32{counts.GetSessionsUp(), counts.GetSessionsRelayed(), counts.GetSessionsRdma(), counts.GetPathsUp(), counts.GetPathsDown()}, []uint32{3, 1, 1, 1, 5})
}

func TestStatusNamesRecentlyRefusedClientsAndIsBounded(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	c.Config.DownAfter = 10 * ct.Patience
	a := attach(t, c.Start(), "n1", hello(1))
	refusal := func(uid uint32, age time.Duration) *weftv1.Event {
		return &weftv1.Event{
			Type: weftv1.EventType_EVENT_TYPE_AUDIT, Time: timestamppb.New(time.Now().Add(-age)), Reason: "too many names",
			Client: &weftv1.Principal{Node: "n1", Uid: uid, Namespace: "default"},
			Audit:  &weftv1.Audit{Action: "quota.take", Target: "names", Outcome: weftv1.AuditOutcome_AUDIT_OUTCOME_REFUSED, Repeats: 2},
		}
	}
	a.report(refusal(7, time.Hour), refusal(100, time.Minute), refusal(100, 0))
	awaitProblems(t, c, "quota-refused n1: uid 100 (namespace default, node n1) 6 times: too many names")

	revoked := about(publish, "s")
	revoked.Entry.Revocation = weftv1.Revocation_REVOCATION_PENDING
	flood := []*weftv1.Event{revoked}
	for uid := range uint32(24) {
		flood = append(flood, refusal(200+uid, 0))
	}
	a.report(flood...)
	want := append(slices.Repeat([]string{"quota-refused n1: too many names"}, 20), "revocation-pending n1: default/s")
	equal(t, awaitProblems(t, c, want...).GetProblemsOmitted(), 5)

	revoked.Entry.Revocation = weftv1.Revocation_REVOCATION_DONE
	a.report(revoked, about(publish, "t"))
	equal(t, awaitProblems(t, c, want[:20]...).GetCounts().GetSegments(), 2)
	a.report(about(unpublish, "s"))
	ct.Await(t, "one segment is left", func() bool { return awaitProblems(t, c, want[:20]...).GetCounts().GetSegmentBytes() == 4096 })
}

func TestStatusFollowsARollout(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	a := attach(t, c, "n1", hello(1))
	outcome := begin(t, c, addition("n2"))
	step := a.obey(stage)
	a.send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_ConfigAnswer{
		ConfigAnswer: &weftv1.ConfigAnswer{Change: step.GetChange(), Phase: stage, Refusal: "disk full"},
	}})
	equal(t, reasonOf(t, ct.Receive(t, outcome)), "ROLLED_BACK")
	rollout := awaitProblems(t, c, "rollout-rolled-back: node n1: disk full").GetRollout()
	equal(t, []uint64{rollout.GetEnabledRevision(), rollout.GetRevision()}, []uint64{0, 1})

	equal(t, ct.Receive(t, begin(t, c, addition("n2"))), nil) // n1 does not answer.
	rollout = awaitProblems(t, c, "node-never-joined n2: n2", "rollout-lagging: 1 of the agents").GetRollout()
	equal(t, []uint64{rollout.GetEnabledRevision(), rollout.GetRevision(), uint64(rollout.GetLagging())}, []uint64{1, 1, 1})
}
