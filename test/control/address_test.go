package control

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

func TestADeadAMisleadingAndAGoodAddress(t *testing.T) {
	t.Parallel()
	ctx, f := fabrictest.Context(t), fabrictest.Start(t, fabrictest.Options{})
	silent, err := net.Listen("tcp", "127.0.0.1:0") // never accepts
	must.OK(t, err)
	defer silent.Close()
	closed, err := net.Listen("tcp", "127.0.0.9:0")
	must.OK(t, err)
	must.OK(t, closed.Close())
	bad := "--advertise=" + strings.Join([]string{closed.Addr().String(), silent.Addr().String(), f.Node(2).Address()}, ",")
	n3, n4 := f.AddNode(t, bad+",127.0.0.1"), f.AddNode(t, bad)
	f.AwaitUp(t)
	offer(t, f.Node(2), "data") // what a careless dialler would find

	client := wefttest.Attach(t, f.Node(1))
	reach(t, client, offer(t, n3, "data"))
	// A session would let n4 dial back. A ping has only n4's addresses.
	if _, err := client.Ping(ctx, n4.Name()); !errors.Is(err, weft.ErrUnreachable) {
		t.Errorf("a ping with no good address gave %v", err)
	}
}

func TestIPv6Loopback(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Place: func(string) fabrictest.Place { return fabrictest.Place{Host: "::1"} }})
	if addresses := describe(t, f, f.Node(2)).GetAddresses(); len(addresses) != 1 || !strings.HasPrefix(addresses[0], "[::1]:") {
		t.Errorf("n2 advertises %q", addresses)
	}
	reach(t, wefttest.Attach(t, f.Node(1)), offer(t, f.Node(2), "data"))
}

func TestHostNames(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1, AgentFlags: map[string][]string{"n1": {"--advertise=localhost"}}})
	f.Controller.Move(strings.Replace(f.Controller.Address(), "127.0.0.1", "localhost", 1))
	n2 := f.AddNode(t, "--advertise=localhost")
	f.AwaitUp(t)
	if addresses := describe(t, f, n2).GetAddresses(); len(addresses) != 1 || !strings.HasPrefix(addresses[0], "localhost:") {
		t.Errorf("n2 advertises %q", addresses)
	}
	reach(t, wefttest.Attach(t, f.Node(1)), offer(t, n2, "data"))
}

func TestAChangedAddress(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{})
	client, moved := wefttest.Attach(t, f.Node(1)), f.Node(2)
	data := offer(t, moved, "data")
	pings := func() bool { _, err := client.Ping(t.Context(), moved.Name()); return err == nil }
	before := reach(t, client, data)
	fabrictest.Eventually(t, "a ping at the old address", pings)

	moved.Move("127.0.0.2:0")
	moved.Restart(t)
	f.AwaitUp(t)
	if addresses := describe(t, f, moved).GetAddresses(); !slices.Equal(addresses, []string{moved.Address()}) {
		t.Errorf("n2 listens on %s, and is listed at %q", moved.Address(), addresses)
	}
	fabrictest.Eventually(t, "a ping at the new address", pings)
	if after := reach(t, client, data); after <= before {
		t.Errorf("the epoch went from %d to %d", before, after)
	}
}
