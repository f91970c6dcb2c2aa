//go:build ui

package ui_test

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/agent/simulated"
	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

var folder = flag.String("screenshots", "", "write a picture of every view to this `folder`")

// plotTime is how long a node's page is left to fill its plots.
const plotTime = 25 * time.Second

func TestScreenshots(t *testing.T) {
	if *folder == "" {
		t.Skip("make screenshots runs this")
	}
	if err := os.MkdirAll(*folder, 0o750); err != nil {
		t.Fatal(err)
	}
	b := startBrowser(t)
	t.Run("3", func(t *testing.T) { shootReal(t, b) })
	t.Run("1000", func(t *testing.T) { shootSimulated(t, b) })
}

// shoot writes the page as it stands, in both themes.
func (p *page) shoot(name string) {
	p.t.Helper()
	for range 2 {
		theme := evaluate[string](p, `document.documentElement.dataset.theme`)
		file := filepath.Join(*folder, fmt.Sprintf("%s-%s-%s.png", filepath.Base(p.t.Name()), name, theme))
		if err := os.WriteFile(file, must(try(p, chromedp.FullScreenshot(100)))(p.t), 0o600); err != nil {
			p.t.Fatal(err)
		}
		p.press("T")
	}
}

func (p *page) shootAll(views ...view) {
	p.t.Helper()
	for _, v := range views {
		began := time.Now()
		p.show(v)
		p.t.Logf("%s was drawn after %v", v.name, time.Since(began).Round(time.Millisecond))
		switch v.name {
		case "node":
			time.Sleep(plotTime)
		case "overview", "nodes":
			time.Sleep(plotTime / 5) // Rates take two answers.
		}
		p.shoot(v.name)
	}
}

func shootReal(t *testing.T, b browser) {
	f, table := startShared(t, fabrictest.Options{Proxied: true, AgentFlags: map[string][]string{"n1": {"--quota-names=4"}}})
	ctx := fabrictest.Context(t)
	apply(ctx, t, f,
		&weftv1.Member{Name: "n1", Labels: map[string]string{"zone": "east", "gpu": "h100"}},
		&weftv1.Member{Name: "n2", Labels: map[string]string{"zone": "east"}, Relay: true},
		&weftv1.Member{Name: "n3", Labels: map[string]string{"zone": "west"}})
	for i, imported := range []*weft.Import{table, share(t, f.Node(3), f.Node(1), "weights", "rw:label.zone=east"), share(t, f.Node(2), f.Node(3), "frames", "rw:node=n3", "read:*")} {
		go churn(t.Context(), imported, float64(i))
	}
	greedy := wefttest.Attach(t, f.Node(1))
	for i := range 5 {
		_, _ = greedy.Export(ctx, "shard-"+strconv.Itoa(i), 64<<20, "read:*") // The last two meet the quota.
	}
	f.Between(f.Node(1), f.Node(3), fabrictest.Refuse)

	p := b.signIn(t, f, pki.RoleAdmin)
	p.visit("#/matrix")
	p.await(cell("n1", "n3"), "Relayed")
	must(f.Admin.Sweep(ctx))(t)
	p.shootAll(views...)

	p.allowFailedRequests()
	f.Node(3).Kill()
	p.shootAll(view{"node-down", "#/nodes/n3", ".notice.bad"}, view{"topology-down", "#/topology", disc("n3") + ".down"}, view{"matrix-down", "#/matrix", ".matrix th .down"})
	f.Controller.Kill()
	p.await("#stale", "")
	p.shoot("disconnected")
}

// churn writes to a segment at a rate that swells and ebbs.
func churn(ctx context.Context, imported *weft.Import, phase float64) {
	data := make([]byte, segmentBytes)
	for began := time.Now(); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		share := 0.55 + 0.4*math.Sin(2*phase+time.Since(began).Seconds()/(2+phase))
		_ = imported.Put(ctx, data[:int(share*segmentBytes)], 0) // A failure shows in the plots.
	}
}

const (
	fleet    = 1000
	zoneSize = 200
	rackSize = 25
)

// seat returns a node's place in the fleet, from 0.
func seat(name string) int {
	number, _ := strconv.Atoi(name[1:]) // All are named by dev.NodeName.
	return number - 1
}

// cut picks the pairs that have no direct path: n310 with the rest of its rack, and two more.
func cut(a, b int) bool {
	a, b = min(a, b), max(a, b)
	return (a == 309 || b == 309) && a/rackSize == b/rackSize || a == 40 && b == 240 || a == 701 && b == 702
}

// fleetNetwork is slower between racks and between zones, and has RDMA in the first zone.
func fleetNetwork() *simulated.Network {
	return &simulated.Network{
		Path: func(from, to string) (time.Duration, bool) {
			a, b := seat(from), seat(to)
			base := 60 * time.Microsecond
			if a/zoneSize != b/zoneSize {
				base = time.Duration(1+a/zoneSize+b/zoneSize) * 400 * time.Microsecond
			} else if a/rackSize != b/rackSize {
				base = 180 * time.Microsecond
			}
			return base + base*time.Duration(crc32.ChecksumIEEE([]byte(from+to))%50)/100, !cut(a, b)
		},
		Route: func(from, to string) *weftv1.Route {
			if a, b := seat(from), seat(to); cut(a, b) && a/zoneSize != b/zoneSize {
				return &weftv1.Route{Kind: weftv1.RouteKind_ROUTE_KIND_RELAY, Via: "n2"}
			} else if max(a, b) < zoneSize {
				return &weftv1.Route{Kind: weftv1.RouteKind_ROUTE_KIND_RDMA, Address: "fe80::1"}
			}
			return nil
		},
	}
}

// simulate runs agents from n2 up to a number of nodes. It returns them by seat, and a
// function that makes one fall silent.
func simulate(t *testing.T, f *fabrictest.Fabric, network *simulated.Network, nodes int) (agents []*simulated.Agent, silence func(seat int)) {
	t.Helper()
	authority := must(pki.OpenAuthority(filepath.Join(string(f.Dir), "ca"), "dev"))(t)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	agents, stops := make([]*simulated.Agent, nodes), make([]context.CancelFunc, nodes)
	for i := 1; i < nodes; i++ {
		name := dev.NodeName(i + 1)
		credentials := filepath.Join(string(f.Dir), "simulated", name)
		if err := authority.Issue(credentials, pki.RoleNode, name); err != nil {
			t.Fatal(err)
		}
		agents[i] = must(network.NewAgent(must(pki.Load(credentials))(t), f.Controller.Address()))(t)
		ctx, stop := context.WithCancel(t.Context())
		stops[i] = stop
		running.Go(func() { agents[i].Run(ctx) })
	}
	return agents, func(seat int) {
		network.Silence(agents[seat].Name())
		stops[seat]()
	}
}

func shootSimulated(t *testing.T, b browser) {
	// All the agents share this process, and fall silent together when it stalls.
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1, Dashboard: true, ControllerFlags: []string{"--down-after=15s"}})
	members := make([]*weftv1.Member, fleet)
	for i := range members {
		zone := string(rune('a' + i/zoneSize))
		labels := map[string]string{"kind": "simulated", "zone": "eu-" + zone, "rack": zone + strconv.Itoa(1+i%zoneSize/rackSize)}
		members[i] = &weftv1.Member{Name: dev.NodeName(i + 1), Labels: labels, Relay: i == 1, Disabled: i == 0}
	}
	apply(fabrictest.Context(t), t, f, members...)
	// Simulated agents have no address that a real one could probe.
	f.Node(1).Kill()
	agents, silence := simulate(t, f, fleetNetwork(), fleet)
	enabled := func(i int) bool { return !members[i].GetDisabled() }
	fabrictest.Eventually(t, "the agents to join", func() bool {
		return !slices.ContainsFunc(agents[1:], func(a *simulated.Agent) bool { return a.Revision() == 0 })
	})
	for i, agent := range agents {
		// Each has a peer in its rack, some one in the next rack, and a few one in the next zone.
		peers := []int{i/rackSize*rackSize + (i+7)%rackSize}
		if i%4 == 0 {
			peers = append(peers, i/zoneSize*zoneSize+(i+rackSize)%zoneSize)
		}
		if i%20 == 0 {
			peers = append(peers, (i+zoneSize)%fleet)
		}
		for _, peer := range peers {
			if enabled(i) && enabled(peer) {
				agent.Connect(agents[peer].Name())
			}
		}
		if enabled(i) {
			agent.Publish("shard-" + strconv.Itoa(i))
		}
	}
	silenced := []int{77, 530, 531, 532, 533, 912}
	for _, i := range silenced {
		silence(i)
	}
	fabrictest.Eventually(t, "the silent nodes to be down", func() bool {
		time.Sleep(time.Second) // Each look reads the whole fleet.
		nodes := must(f.Admin.Nodes(t.Context()))(t)
		return len(slices.DeleteFunc(nodes, func(n *weftv1.Node) bool { return n.GetState() != weftv1.NodeState_NODE_STATE_DOWN })) == len(silenced)
	})
	must(f.Admin.Sweep(fabrictest.Context(t)))(t)
	p := b.signIn(t, f, pki.RoleAdmin)
	p.allowFailedRequests()

	all := slices.Clone(views)
	all[3].loaded, all[4].hash = "table[aria-label=Nodes]", "#/nodes/n310"
	const zone, rack = `[["zone","eu-b"]]`, `[["zone","eu-b"],["rack","b5"]]`
	p.shootAll(append(all,
		view{"topology-zone", "#/topology?in=" + zone, disc("b5")},
		view{"topology-rack", "#/topology?in=" + rack, disc("n310")},
		view{"topology-racks", "#/topology?by=rack", ".picture .disc"},
		view{"topology-trouble", "#/topology?show=trouble", ".picture .disc"},
		view{"topology-search", "#/topology?q=n310", disc("n310")},
		view{"matrix-racks", "#/matrix?by=rack", ".matrix"},
		view{"matrix-trouble", "#/matrix?show=trouble&q=zone=eu-c", ".matrix"},
		view{"matrix-zone", "#/matrix?from=" + zone + "&to=" + zone, cell("b5", "b5")},
		view{"matrix-rack", "#/matrix?from=" + rack + "&to=" + rack, cell("n310", "n311")},
	)...)
	p.hover(cell("n310", "n311"))
	p.shoot("matrix-cell")
}
