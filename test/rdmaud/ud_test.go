//go:build rdma

// Package rdmaud_test checks management datagrams between agent processes on a
// real UD queue pair. It needs the guest of test/lab/rdma-vm.
package rdmaud_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weftfabric/weft/dataplane/rdma"
	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/fabricconfig"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/must"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

func rdmaTool(t *testing.T, args string) string {
	t.Helper()
	out, err := exec.Command("rdma", strings.Fields(args)...).CombinedOutput()
	if err != nil {
		t.Fatalf("rdma %s: %v\n%s", args, err, out)
	}
	return string(out)
}

func packetsSent(t *testing.T) string {
	t.Helper()
	count, err := os.ReadFile("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts")
	must.OK(t, err)
	return string(count)
}

func datagramQueuePairs(t *testing.T) int {
	return strings.Count(rdmaTool(t, "resource show qp"), "type UD")
}

// awaitPaths waits until the controller lists these RDMA paths, such as "n1 n2 up".
func awaitPaths(t *testing.T, f *fabrictest.Fabric, want ...string) {
	t.Helper()
	fabrictest.Eventually(t, "the RDMA paths "+strings.Join(want, ", "), func() bool {
		paths, err := f.Admin.Paths(fabrictest.Context(t), "")
		must.OK(t, err)
		var got []string
		for _, p := range paths {
			if p.GetAddress() == "rdma" {
				got = append(got, p.GetFrom()+" "+p.GetTo()+map[bool]string{true: " up", false: " down"}[p.GetUp()])
			}
		}
		return slices.Equal(got, want)
	})
}

func trace(t *testing.T, f *fabrictest.Fabric) (found local.Trace) {
	t.Helper()
	p := f.Node(1).Start(t, "trace", "n2", "-o", "json")
	p.ExitCode(t) // A probe may time out in a slow guest.
	must.OK(t, json.Unmarshal([]byte(p.Stdout.String()), &found))
	return found
}

// listen returns a function that reports whether a node has announced itself.
func listen(t *testing.T) (heard func(node string) bool) {
	devices, err := rdma.Open(rdma.Options{})
	must.OK(t, err)
	port, err := devices.OpenDatagrams()
	must.OK(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var nodes sync.Map
	var serving sync.WaitGroup
	serving.Go(func() {
		_ = port.Serve(ctx, func(packet []byte) { nodes.Store(string(packet[min(len(packet), 9):]), true) })
	})
	t.Cleanup(func() {
		stop()
		serving.Wait()
		must.OK(t, devices.Close())
	})
	return func(node string) bool {
		_, ok := nodes.Load(node)
		return ok
	}
}

func TestManagementOverUD(t *testing.T) {
	if os.Getenv("RDMA_LAB_GUEST") == "" {
		t.Fatal("this test removes an RDMA device, so it runs only in the guest: use make test-rdma")
	}
	before := packetsSent(t)
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 2})
	step := func(name string, run func(t *testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}
	step("nothing is opened or sent while RDMA is off", func(t *testing.T) {
		f.Node(1).Run(t, "sweep")
		if found := trace(t, f); len(found.Paths) != 1 || packetsSent(t) != before || datagramQueuePairs(t) != 0 {
			t.Errorf("%s packets, %d UD queue pairs and the trace %+v", packetsSent(t), datagramQueuePairs(t), found)
		}
	})
	step("agents announce themselves by multicast", func(t *testing.T) {
		heard := listen(t)
		must.OK(t, dev.SetRDMA(t.Context(), f.Admin, fabricconfig.RDMAPrefer))
		fabrictest.Eventually(t, "both announcements", func() bool { return heard("n1") && heard("n2") })
	})
	step("sweeps and traces probe the path both ways", func(t *testing.T) {
		awaitPaths(t, f, "n1 n2 up", "n2 n1 up")
		before := packetsSent(t)
		fabrictest.Eventually(t, "a trace over RDMA", func() bool {
			found := trace(t, f)
			return len(found.Paths) == 2 && found.Paths[1].Address == "rdma" && found.Paths[1].Up &&
				len(found.Back) == 2 && found.Back[1].Address == "rdma" && found.Back[1].Up && len(found.Notes) == 0
		})
		if packetsSent(t) == before || datagramQueuePairs(t) != 2 {
			t.Errorf("the device sent nothing, or has %d UD queue pairs", datagramQueuePairs(t))
		}
		t.Log("\n" + f.Node(1).Run(t, "trace", "n2"))
	})
	step("the path follows the device away and back", func(t *testing.T) {
		rdmaTool(t, "link delete rxe0")
		restore := sync.OnceFunc(func() { rdmaTool(t, "link add rxe0 type rxe netdev dummy0") })
		defer restore()
		awaitPaths(t, f, "n1 n2 down", "n2 n1 down")
		restore()
		awaitPaths(t, f, "n1 n2 up", "n2 n1 up")
	})
	step("turning RDMA off frees the queue pairs", func(t *testing.T) {
		must.OK(t, dev.SetRDMA(t.Context(), f.Admin, fabricconfig.RDMAOff))
		awaitPaths(t, f)
		fabrictest.Eventually(t, "no UD queue pair", func() bool { return datagramQueuePairs(t) == 0 })
	})
}
