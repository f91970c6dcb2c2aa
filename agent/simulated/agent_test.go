package simulated_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/weftfabric/weft/agent/simulated"
	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestACrowdJoinsAtOnceAndReturnsAfterARestart(t *testing.T) {
	const size, segments = 24, 70
	c := ct.New(t).Start()
	var network simulated.Network
	var agents []*simulated.Agent
	for i := range size {
		a, err := network.NewAgent(c.Issue(pki.RoleNode, fmt.Sprint("n", i)), c.Config.Listen)
		if err != nil {
			t.Fatal(err)
		}
		for k := range segments {
			a.Publish(fmt.Sprint("s", k))
		}
		a.Connect(fmt.Sprint("n", (i+1)%size))
		agents = append(agents, a)
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, a := range agents {
		running.Go(func() { a.Run(t.Context()) })
	}
	settle := func(each int) {
		t.Helper()
		ct.Await(t, "the directory is what the agents publish", func() bool {
			var want []string
			for _, a := range agents {
				for _, entry := range a.Entries() {
					want = append(want, a.Name()+"/"+entry.GetName())
				}
			}
			return len(want) == size*each && slices.Equal(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(c.Directory())))
		})
	}
	settle(segments)
	ct.Await(t, "each agent has two sessions", func() bool {
		return !slices.ContainsFunc(agents, func(a *simulated.Agent) bool { return a.Sessions() != 2 })
	})

	c.Stop()
	for _, a := range agents {
		a.Unpublish("s0")
		a.Unpublish("s1")
		a.PublishAfterState("back")
	}
	c.Start()
	settle(segments - 1)
	nodes, err := c.API().ListNodes(t.Context(), &weftv1.ListNodesRequest{})
	if err != nil {
		t.Fatal(err)
	}
	ids := map[uint32]bool{}
	for _, node := range nodes.GetNodes() {
		ids[node.GetId()] = true
	}
	if len(ids) != size {
		t.Errorf("%d nodes have %d ids", size, len(ids))
	}
}
