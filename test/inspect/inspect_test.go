package inspect_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestBytesShowUpAndOutlastTheirSession(t *testing.T) {
	t.Parallel()
	const put, got = 4 << 20, 1 << 20
	f, ctx := fabrictest.Start(t, fabrictest.Options{}), fabrictest.Context(t)
	o := operatorAt(t, f, f.Controller)
	_, err := wefttest.Attach(t, f.Node(2)).Export(ctx, "s", put, "rw:*")
	must.OK(t, err)
	remote, err := wefttest.Attach(t, f.Node(1)).Import(ctx, "n2/s", nil)
	must.OK(t, err)
	must.OK(t, errors.Join(remote.Put(ctx, make([]byte, put), 0), remote.Get(ctx, make([]byte, got), 0)))

	measured := func(a *weftv1.InspectNodeResponse) bool {
		return len(a.GetPeers()) == 1 && a.GetPeers()[0].GetRoundTrip().AsDuration() > 0
	}
	n1, n2 := o.awaitNode("n1", "n1 has a round trip", measured), o.awaitNode("n2", "n2 has one", measured)
	peer := n1.GetPeers()[0]
	if peer.GetPeer() != "n2" || peer.GetEpoch() != remote.Epoch() || peer.GetRoute().GetKind() != weftv1.RouteKind_ROUTE_KIND_TCP {
		t.Errorf("the session is %v", peer)
	}
	if traffic := n1.GetTraffic(); traffic.GetNode() != "n1" || traffic.GetSessions() != 1 || traffic.GetClients() != 1 {
		t.Errorf("the totals are %v", traffic)
	}
	for what, count := range map[string][2]uint64{
		"the session sent": {peer.GetBytesSent(), put}, "the session received": {peer.GetBytesReceived(), got},
		"n1 sent": {n1.GetTraffic().GetBytesSent(), put}, "n1 received": {n1.GetTraffic().GetBytesReceived(), got},
		"n2 sent": {n2.GetTraffic().GetBytesSent(), got}, "n2 received": {n2.GetTraffic().GetBytesReceived(), put},
	} {
		// A link that a loaded machine loses sends some bytes again.
		if count[0] < count[1] || count[0] > count[1]+64<<10 && peer.GetResumes() == 0 {
			t.Errorf("%s %d bytes, want a little over %d", what, count[0], count[1])
		}
	}

	f.Node(2).Terminate(t)
	before := n1.GetTraffic()
	after := o.awaitNode("n1", "the session is over", func(a *weftv1.InspectNodeResponse) bool { return len(a.GetPeers()) == 0 }).GetTraffic()
	if after.GetBytesSent() < before.GetBytesSent() || after.GetBytesReceived() < before.GetBytesReceived() || after.GetIncarnation() != before.GetIncarnation() {
		t.Errorf("the totals went from %v to %v", before, after)
	}
}

func TestStoppedAgent(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{})
	o := operatorAt(t, f, f.Controller)
	first := o.awaitAnswer("n2").GetTraffic().GetIncarnation()
	awaitUnavailable := func(cause string) {
		t.Helper()
		fabrictest.Eventually(t, "the cause is "+cause, func() bool {
			_, err := o.inspect("n2")
			if err != nil && (status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "n2") || !strings.Contains(err.Error(), "weft doctor")) {
				t.Fatalf("got %v, want UNAVAILABLE with the node and a remedy", err)
			}
			return err != nil && strings.Contains(err.Error(), cause)
		})
	}
	f.Node(2).Stop(t)
	awaitUnavailable("n2 is down")
	o.awaitTraffic([]string{"n1"}, nil)
	f.Node(2).Resume()
	o.awaitAnswer("n2")

	f.Node(2).Kill()
	awaitUnavailable("n2")
	f.Node(2).Restart(t)
	if o.awaitAnswer("n2").GetTraffic().GetIncarnation() == first {
		t.Error("the answer is that of the agent that was killed")
	}
	if _, err := o.inspect("n3"); status.Code(err) != codes.NotFound {
		t.Errorf("a node that is no member: %v", err)
	}
}

func TestImportersAreListed(t *testing.T) {
	t.Parallel()
	f, ctx := fabrictest.Start(t, fabrictest.Options{}), fabrictest.Context(t)
	o := operatorAt(t, f, f.Controller)
	o.awaitAnswer("n1")
	segment, err := wefttest.Attach(t, f.Node(1)).Export(ctx, "s", 4096, "rw:node=n1", "read:node=n2")
	must.OK(t, err)
	near, err := wefttest.Attach(t, f.Node(1)).Import(ctx, "n1/s", nil)
	must.OK(t, err)
	_, err = wefttest.Attach(t, f.Node(2)).Import(ctx, "n1/s", nil)
	must.OK(t, err)
	request := &weftv1.InspectSegmentRequest{Node: "n1", Namespace: "default", Name: "s"}
	await := func(want ...string) {
		t.Helper()
		fabrictest.Eventually(t, fmt.Sprintf("the importers are %q", want), func() bool {
			answer, err := o.InspectSegment(ctx, request)
			var got []string
			for _, i := range answer.GetImporters() {
				if uid := i.GetPrincipal().GetUid(); int(uid) != os.Getuid() {
					t.Fatalf("an importer has the uid %d", uid)
				}
				got = append(got, fmt.Sprintf("%s writable=%t mapped=%t", i.GetPrincipal().GetNode(), i.GetWritable(), i.GetMapped()))
			}
			return err == nil && slices.Equal(got, want)
		})
	}
	await("n1 writable=true mapped=true", "n2 writable=false mapped=false")
	must.OK(t, near.Close())
	await("n2 writable=false mapped=false")
	must.OK(t, segment.Unpublish(ctx))
	fabrictest.Eventually(t, "the segment is not found", func() bool {
		_, err := o.InspectSegment(ctx, request)
		return status.Code(err) == codes.NotFound
	})
}

func TestRefusedClientIsNamed(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1, AgentFlags: map[string][]string{"n1": {"--quota-names=1"}}})
	o, c, ctx := operatorAt(t, f, f.Controller), wefttest.Attach(t, f.Node(1)), fabrictest.Context(t)
	_, err := c.Export(ctx, "first", 8)
	must.OK(t, err)
	for range 3 {
		if _, err := c.Export(ctx, "second", 8); !errors.Is(err, weft.ErrLimit) {
			t.Fatalf("a name over the quota: %v", err)
		}
	}
	answer := o.awaitAnswer("n1")
	if len(answer.GetClients()) != 1 || answer.GetTraffic().GetRefusals() != 3 {
		t.Fatalf("the answer is %v", answer)
	}
	client := answer.GetClients()[0]
	full := func(r *weftv1.ResourceUsage) bool {
		return r.GetResource() == "names" && r.GetUsed() == 1 && r.GetLimit() == 1
	}
	if int(client.GetPrincipal().GetUid()) != os.Getuid() || client.GetPrincipal().GetNode() != "n1" || client.GetRefusals() != 3 ||
		!strings.Contains(client.GetLastRefusal(), "--quota-names") || !slices.ContainsFunc(client.GetResources(), full) {
		t.Errorf("the client is %v", client)
	}
	must.OK(t, c.Close())
	o.awaitNode("n1", "the client is still named once it has gone", func(a *weftv1.InspectNodeResponse) bool {
		return a.GetTraffic().GetClients() == 0 && len(a.GetClients()) == 1 && a.GetClients()[0].GetRefusals() == 3
	})
}

func TestChannelOnOneHostCountsAsLocal(t *testing.T) {
	t.Parallel()
	const bytes = 1000
	f, ctx := fabrictest.Start(t, fabrictest.Options{Nodes: 1}), fabrictest.Context(t)
	_, err := wefttest.Attach(t, f.Node(1)).Listen(ctx, "e", nil)
	must.OK(t, err)
	channel, err := wefttest.Attach(t, f.Node(1)).Dial(ctx, "n1/e", nil)
	must.OK(t, err)
	must.OK(t, channel.Send(ctx, &weft.Message{Body: make([]byte, bytes)}))
	traffic := operatorAt(t, f, f.Controller).awaitNode("n1", "the message is counted", func(a *weftv1.InspectNodeResponse) bool {
		return a.GetTraffic().GetLocalBytes() >= bytes
	}).GetTraffic()
	if traffic.GetBytesSent() != 0 || traffic.GetSessions() != 0 {
		t.Errorf("a node with no peer has the totals %v", traffic)
	}
}
