package peers

import (
	"context"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/mux"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// ConnectAt is a direct Connect that tries only one address.
func (m *Manager) ConnectAt(ctx context.Context, node, address string, purpose weftv1.LinkPurpose) (*Conn, error) {
	c, _, err := m.greet(ctx, node, []string{address}, m.hello(purpose))
	if err != nil {
		return nil, fault.From(err).At(node)
	}
	_ = c.raw.SetDeadline(time.Time{}) // fails only if c is closed, as its next use will
	return &Conn{c}, nil
}

// Stream returns the connection as bytes, for use in place of Send and Receive.
func (c *Conn) Stream() net.Conn { return stream{c.c.secure, c.c} }

type stream struct {
	net.Conn
	c *conn
}

func (s stream) Read(b []byte) (int, error) { return s.c.reader.Read(b) }

// Close skips the farewell of TLS, which can block.
func (s stream) Close() error {
	s.c.close()
	return nil
}

// Addresses returns those of this node or of one that it has a session with.
func (m *Manager) Addresses(node string) []string { return m.addressesOf(node) }

// Peers returns the nodes that have a session with this one, in order.
func (m *Manager) Peers() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.peers)), func(name string) bool { return m.peers[name].current == nil })
}

// Links returns the route and the counts of each session, in order of peer.
func (m *Manager) Links() (links []*weftv1.LinkCounters) {
	var muxes []*mux.Mux
	m.mu.Lock()
	for _, p := range m.peers {
		if s := p.current; s != nil {
			muxes = append(muxes, s.mux)
			links = append(links, &weftv1.LinkCounters{
				Peer: p.name, Epoch: s.grant.Epoch, Up: s.route != Route{}, Kind: string(s.route.Kind), Address: s.route.Address, Via: s.route.Via,
			})
		}
	}
	m.mu.Unlock()
	for i, l := range links {
		stats := muxes[i].Stats()
		l.BytesSent, l.BytesReceived, l.Resumes = stats.BytesSent, stats.BytesReceived, stats.Resumes
		l.HardwareOps, l.HardwareBytes = stats.HardwareOps, stats.HardwareBytes
		l.FramesSent, l.FramesReceived = stats.FramesSent, stats.FramesReceived
	}
	slices.SortFunc(links, func(a, b *weftv1.LinkCounters) int { return strings.Compare(a.GetPeer(), b.GetPeer()) })
	return links
}

// Name returns this node's.
func (m *Manager) Name() string { return m.node }
