package inspect_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// An agent has one stream for questions, so one of the two replicas must forward.
func TestAnyReplicaReachesAnyAgent(t *testing.T) {
	t.Parallel()
	f, ctx := fabrictest.Start(t, fabrictest.Options{Controllers: 2}), fabrictest.Context(t)
	_, err := wefttest.Attach(t, f.Node(1)).Export(ctx, "s", 8, "rw:*")
	must.OK(t, err)
	_, err = wefttest.Attach(t, f.Node(2)).Import(ctx, "n1/s", nil)
	must.OK(t, err)
	first, second := operatorAt(t, f, f.Controllers[0]), operatorAt(t, f, f.Controllers[1])
	for _, o := range []operator{first, second} {
		o.awaitTraffic([]string{"n1", "n2"}, nil)
		o.awaitNode("n2", "n2 has its session", func(a *weftv1.InspectNodeResponse) bool { return len(a.GetPeers()) == 1 })
		fabrictest.Eventually(t, "the importer is listed", func() bool {
			answer, _ := o.InspectSegment(ctx, &weftv1.InspectSegmentRequest{Node: "n1", Namespace: "default", Name: "s"})
			return len(answer.GetImporters()) == 1
		})
	}

	f.Controllers[0].Terminate(t)
	second.awaitTraffic([]string{"n1", "n2"}, nil)

	// Both streams are now on the second replica, and the first must find it afresh.
	f.Controllers[0].Restart(t)
	operatorAt(t, f, f.Controllers[0]).awaitTraffic([]string{"n1", "n2"}, nil)
}

func TestWrongAdvertisedAddressIsNamed(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1, Controllers: 2})
	first, second := f.Controllers[0], f.Controllers[1]
	// The agent ends up on the second, which gives the address of the first as its own.
	first.Terminate(t)
	second.AddFlags("--advertise=" + first.Address())
	second.Terminate(t)
	second.Restart(t)
	operatorAt(t, f, second).awaitAnswer("n1")
	first.Restart(t)
	o := operatorAt(t, f, first)
	fabrictest.Eventually(t, "the error names the address and the flag", func() bool {
		_, err := o.inspect("n1")
		return status.Code(err) == codes.Unavailable && strings.Contains(err.Error(), first.Address()) && strings.Contains(err.Error(), "--advertise")
	})
	o.awaitTraffic(nil, []string{"n1"})
}
