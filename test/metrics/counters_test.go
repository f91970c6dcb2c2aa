package metrics_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const localBytes = "weft_agent_local_bytes_total"

var plenty = math.Inf(1)

// pass sends messages with bodies of a size, and receives each.
func pass(t *testing.T, from *weft.Channel, to *weft.Endpoint, count, size int) {
	ctx := fabrictest.Context(t)
	for range count {
		must.OK(t, from.Send(ctx, &weft.Message{Body: make([]byte, size)}))
		must.Get(to.Recv(ctx, weft.Match{})).Release()
	}
}

func TestTrafficWithinAHost(t *testing.T) {
	t.Parallel()
	ctx, n1 := fabrictest.Context(t), start(t, fabrictest.Options{}).Node(1)
	sender, receiver := wefttest.Attach(t, n1), wefttest.Attach(t, n1)
	endpoint := must.Get(receiver.Listen(ctx, "sink", nil))
	channel := must.Get(sender.Dial(ctx, "n1/sink", nil))

	pass(t, channel, endpoint, 5000, 8)
	cells := 5000.0 + 1 // and the endpoint's allowance
	await(t, n1.Daemon, map[string]float64{localBytes: cells * 64, "weft_agent_link_sent_bytes_total": 0, "weft_agent_sessions": 0})
	if maps := must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/maps", n1.Pid()))); strings.Contains(string(maps), "memfd:") {
		t.Errorf("the agent maps shared memory:\n%s", maps)
	}

	pass(t, channel, endpoint, 3, 1000)
	cells += 3 * 16
	must.OK(t, channel.Close())
	await(t, n1.Daemon, map[string]float64{localBytes: cells * 64})

	// A circuit counts both ways, and clients that go at once have still counted.
	listener := must.Get(receiver.ListenCircuit(ctx, "echo", nil))
	for _, end := range []net.Conn{must.Get(sender.DialCircuit(ctx, "n1/echo", nil)), must.Get(listener.Accept())} {
		must.Get(end.Write(make([]byte, 100*64-16)))
	}
	must.OK(t, errors.Join(sender.Close(), receiver.Close()))
	cells += 2 * 100
	awaitWithin(t, n1.Daemon, localBytes, cells*64, (cells+2)*64) // Each end may write that it closes.
}

func TestAWildCountDoesNoHarm(t *testing.T) {
	t.Parallel()
	n1 := start(t, fabrictest.Options{Nodes: 1}).Node(1)
	began := time.Now()
	conn := must.Get(net.DialUnix("unix", nil, &net.UnixAddr{Name: n1.Socket, Net: "unix"}))
	defer conn.Close()
	must.Get(io.WriteString(conn, local.Preface))
	ask := func(request local.Request) {
		must.OK(t, local.Write(conn, &request))
		if reply, _, err := local.Read[local.Reply](conn); err != nil || reply.Error != nil {
			t.Fatal(reply, err)
		}
	}
	ask(local.Request{ID: 1, Op: local.OpHello, Hello: &local.Hello{Version: local.Version, Secret: "s"}})
	var before float64
	for _, bytes := range []uint64{64, math.MaxUint64, 1 << 63, 1 << 63, 0} {
		ask(local.Request{ID: 2, Op: local.OpCount, Bytes: bytes})
		now := value(t, n1.Daemon, localBytes)
		if now < before || now > 256e9*time.Since(began).Seconds() {
			t.Errorf("a count of %d took the total from %v to %v", bytes, before, now)
		}
		before = now
	}
}

func TestSessions(t *testing.T) {
	t.Parallel()
	ctx, f := fabrictest.Context(t), start(t, fabrictest.Options{Proxied: true})
	n1, n2 := f.Node(1), f.Node(2)
	sender, endpoint := wefttest.Attach(t, n1), must.Get(wefttest.Attach(t, n2).Listen(ctx, "sink", nil))
	channel := must.Get(sender.Dial(ctx, "n2/sink", nil))
	const count, size = 500, 8 << 10
	pass(t, channel, endpoint, count, size)
	awaitWithin(t, n1.Daemon, "weft_agent_link_sent_bytes_total", count*size, 1.1*count*size)
	awaitWithin(t, n2.Daemon, "weft_agent_link_received_bytes_total", count*size, 1.1*count*size)
	awaitWithin(t, n1.Daemon, "weft_agent_link_received_bytes_total", 1, 0.1*count*size)
	await(t, n1.Daemon, map[string]float64{`weft_agent_sessions{route="tcp",node="n1"}`: 1, "weft_agent_sessions": 1, "weft_agent_streams": 1})
	await(t, f.Controller, map[string]float64{`weft_controller_sessions{route="tcp"}`: 1, "weft_controller_endpoints": 1})

	const delay = 30 * time.Millisecond
	resumes := value(t, n1.Daemon, "weft_agent_session_resumes_total")
	for _, n := range f.Nodes {
		n.Proxy.Delay(delay)
		n.Proxy.Reset()
	}
	awaitWithin(t, n1.Daemon, "weft_agent_session_resumes_total", resumes+1, plenty)
	awaitWithin(t, n1.Daemon, `weft_agent_round_trip_max_seconds{route="tcp"}`, delay.Seconds(), 3)

	must.Get(f.Admin.EndSession(ctx, "n1", "n2"))
	for _, n := range f.Nodes {
		// Each hears from the controller or from the other, whichever is first.
		await(t, n.Daemon, map[string]float64{`weft_agent_session_ends_total{cause=~"controller|peer_left"}`: 1, "weft_agent_session_ends_total": 1, "weft_agent_sessions": 0, localBytes: 0})
	}
	const byController = `weft_agent_session_ends_total{cause="controller"}`
	if value(t, n1.Daemon, byController)+value(t, n2.Daemon, byController) == 0 {
		t.Error("neither agent blames the controller")
	}
	if sent := value(t, n1.Daemon, "weft_agent_link_sent_bytes_total"); sent < count*size {
		t.Errorf("the bytes sent fell to %v with the session's end", sent)
	}
}

func TestControlPlane(t *testing.T) {
	t.Parallel()
	ctx, f := fabrictest.Context(t), start(t, fabrictest.Options{Proxied: true})
	n1 := f.Node(1)
	await(t, f.Controller, map[string]float64{
		`weft_controller_nodes{state="up"}`: 2, `weft_controller_paths{state="down"}`: 0, "weft_controller_replicas": 1, "weft_controller_etcd_connected": 1,
	})
	await(t, n1.Daemon, map[string]float64{
		"weft_agent_controller_connected": 1, `weft_build_info{role="node"}`: 1,
		`weft_certificate_expiry_timestamp_seconds{certificate="own"}`: float64(must.Get(pki.Load(n1.Credentials())).Certificate().NotAfter.Unix()),
	})
	awaitWithin(t, f.Controller, `weft_controller_paths{state="up"}`, 1, plenty)

	f.Between(n1, f.Node(2), fabrictest.Refuse)
	must.Get(f.Admin.Sweep(ctx))
	awaitWithin(t, f.Controller, `weft_controller_paths{state="down"}`, 1, 2)

	f.Node(2).Kill()
	await(t, f.Controller, map[string]float64{`weft_controller_nodes{state="down"}`: 1, `weft_controller_nodes{state="up"}`: 1})
	awaitWithin(t, f.Controller, "weft_controller_problems", 1, plenty)

	const commits = "weft_controller_etcd_commit_duration_seconds_count"
	before, revision := value(t, f.Controller, commits), value(t, f.Controller, "weft_controller_config_revision")
	must.Get(f.Admin.ChangeConfig(ctx, &weftv1.ChangeConfigRequest{Change: &weftv1.ChangeConfigRequest_DisableNode{DisableNode: "n2"}}))
	await(t, f.Controller, map[string]float64{`weft_controller_nodes{state="disabled"}`: 1, "weft_controller_config_revision": revision + 1})
	await(t, n1.Daemon, map[string]float64{"weft_agent_config_revision": revision + 1, "weft_agent_event_backlog": 0})
	awaitWithin(t, f.Controller, commits, before+1, plenty)

	f.Controller.Kill()
	await(t, n1.Daemon, map[string]float64{"weft_agent_controller_connected": 0})
	client, backlog := wefttest.Attach(t, n1), value(t, n1.Daemon, "weft_agent_event_backlog")
	for i := range 50 {
		must.Get(client.Export(ctx, fmt.Sprint("s", i), 1))
	}
	awaitWithin(t, n1.Daemon, "weft_agent_event_backlog", backlog+50, backlog+55) // Traps about n2 may join them.
	connections := value(t, n1.Daemon, "weft_agent_controller_connections_total")
	f.Controller.Restart(t)
	await(t, n1.Daemon, map[string]float64{"weft_agent_controller_connected": 1, "weft_agent_event_backlog": 0, "weft_agent_events_dropped_total": 0})
	awaitWithin(t, n1.Daemon, "weft_agent_controller_connections_total", connections+1, plenty)
}

func TestClientsCannotMultiplySeries(t *testing.T) {
	t.Parallel()
	const clients, size = 40, 4096
	ctx, f := fabrictest.Context(t), start(t, fabrictest.Options{AgentFlags: map[string][]string{"n1": {fmt.Sprint("--quota-names=", 2*clients)}}})
	n1, far := f.Node(1), wefttest.Attach(t, f.Node(2))
	grow := func(i int) *weft.Client {
		client, name := wefttest.Attach(t, n1), fmt.Sprint("name", i)
		must.Get(client.Export(ctx, name, size))
		must.Get(client.Listen(ctx, name, nil))
		must.Get(client.Dial(ctx, "n1/"+name, nil))
		must.Get(far.Dial(ctx, "n1/"+name, nil))
		must.Get(far.Import(ctx, "n1/"+name, nil))
		return client
	}
	series := func() (all []string) {
		awaitWithin(t, n1.Daemon, "weft_agent_round_trip_max_seconds", 0, plenty)
		for _, sample := range append(scrape(t, n1.Daemon).samples, scrape(t, f.Controller).samples...) {
			all = append(all, sample.Metric.String())
		}
		slices.Sort(all)
		return all
	}
	first := grow(0)
	before := series()
	for i := 1; i < clients; i++ {
		grow(i)
	}
	for range 3 {
		if _, err := first.Export(ctx, "one-too-many", size); !errors.Is(err, weft.ErrLimit) {
			t.Fatal("want a refusal, got", err)
		}
	}
	await(t, n1.Daemon, map[string]float64{
		"weft_agent_clients": clients, "weft_agent_endpoints": clients, "weft_agent_segments": clients, "weft_agent_segment_bytes": clients * size,
		"weft_agent_segment_imports": clients, "weft_agent_streams": 2 * clients, "weft_agent_quota_refusals_total": 3,
		`weft_agent_quota_refusals_total{quota="names"}`: 3, `weft_agent_quota_usage_ratio{quota="names"}`: 1,
	})
	await(t, f.Controller, map[string]float64{"weft_controller_segments": clients, "weft_controller_segment_bytes": clients * size})
	if after := series(); !slices.Equal(before, after) {
		t.Errorf("%d series became %d", len(before), len(after))
	}
}
