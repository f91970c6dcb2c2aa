package agent

import (
	"context"
	"encoding/json"
	"net"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weftfabric/weft/agent/internal/management"
	"github.com/weftfabric/weft/agent/internal/peers"
	"github.com/weftfabric/weft/dataplane/rdma"
	"github.com/weftfabric/weft/internal/fabricconfig"
	"github.com/weftfabric/weft/internal/version"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const forManagement = weftv1.LinkPurpose_LINK_PURPOSE_MANAGEMENT

func startManagement(_ Config, f *fabric) (run func(context.Context) error, err error) {
	agent := managed{fabric: f, started: time.Now()}
	if f.management, err = management.New(agent); err != nil {
		return nil, err
	}
	f.Handle(forManagement, func(c *peers.Conn) { f.management.Serve(c.Peer(), c.Stream()) })
	f.OnRoute(func(node string, route peers.Route, cause string) {
		if route == (peers.Route{}) {
			f.management.LinkLost(node, cause)
		}
	})
	return func(ctx context.Context) error {
		f.management.Run(ctx, f.uplink.Probes())
		return nil
	}, nil
}

func (f *fabric) Ping(ctx context.Context, node string) (time.Duration, error) {
	return f.management.Ping(ctx, node)
}

func (f *fabric) Trace(ctx context.Context, node string) (json.RawMessage, error) {
	trace, err := f.management.Trace(ctx, node)
	if err != nil {
		return nil, err
	}
	trace.Notes = append(trace.Notes, f.PathNotes(node)...)
	return json.Marshal(trace)
}

// managed is the management.Agent.
type managed struct {
	*fabric
	started time.Time
}

func (m managed) Dial(ctx context.Context, to management.Path) (_ net.Conn, err error) {
	var c *peers.Conn
	if to.Via != "" {
		c, err = m.Connect(ctx, to.Node, to.Via, forManagement)
	} else {
		c, err = m.ConnectAt(ctx, to.Node, to.Address, forManagement)
	}
	if err != nil {
		return nil, err
	}
	return c.Stream(), nil
}

func (m managed) Lookup(ctx context.Context, node string) ([]string, error) {
	member, err := m.uplink.LookupNode(ctx, node)
	return member.GetAddresses(), err
}

func (m managed) Addresses(node string) []string {
	for _, relay := range m.members.Relays() {
		if relay.Name == node {
			return relay.Addresses
		}
	}
	return m.fabric.Addresses(node)
}

func (m managed) Relays() (names []string) {
	for _, relay := range m.members.Relays() {
		names = append(names, relay.Name)
	}
	return names
}

func (m managed) Information() *weftv1.NodeInformation {
	revision, _ := m.members.Stamp()
	return &weftv1.NodeInformation{
		Node: m.Name(), Incarnation: m.state.Incarnation(), Uptime: durationpb.New(time.Since(m.started)), Version: version.String(),
		ConfigRevision: revision, Relay: m.members.IsRelay(), Attached: m.uplink.Attached(),
	}
}

func (m managed) Linked(node string) bool {
	_, linked := m.Route(node)
	return linked
}

func (m managed) RDMAEnabled() bool { return m.members.RDMA() != fabricconfig.RDMAOff }

func (m managed) OpenDatagrams() (rdma.DatagramPort, error) {
	devices, err := m.rdma.open()
	if err != nil {
		return nil, err
	}
	return devices.OpenDatagrams()
}

func (m managed) Admit(node string) error { return m.members.Admit(node) }

func (m managed) Clients() int { return m.host.Clients() }

func (m managed) Drops() map[string]uint64 {
	drops := m.fabric.Drops()
	return map[string]uint64{"wrong_version": drops.WrongVersion, "wrong_source": drops.WrongSource, "wrong_epoch": drops.WrongEpoch}
}

func (m managed) Report(event *weftv1.Event) { m.uplink.Report(event) }
