package management

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/rdma"
)

const (
	// rdmaAddress is the Address of the Path over RDMA, and the kind of an RDMA link.
	rdmaAddress = string(link.RDMA)
	// maxPairings bounds the pairings, asked for and granted together.
	maxPairings = 2048
	// A secret is good for pairingLife, and the asker replaces it after half of that.
	pairingLife = time.Minute
)

func rdmaPath(node string) Path { return Path{Node: node, Address: rdmaAddress} }

// RDMA is the agent's RDMA devices, and its leave to use them.
type RDMA interface {
	// RDMAEnabled reports whether the configuration turns RDMA on. It is quick.
	RDMAEnabled() bool
	// OpenDatagrams is called only while it does.
	OpenDatagrams() (rdma.DatagramPort, error)
	// Admit returns an error if the node is shut out. It is quick.
	Admit(node string) error
}

// pairings is the Transport over a UD queue pair. Anyone can send to one, so an
// asker first pairs with a node: over TLS it gives a secret and its address, and
// gets the node's. As on lines, each direction of asking has a pairing of its own.
type pairings struct {
	devices RDMA
	// introduce sends a request of classPairing over TLS.
	introduce func(ctx context.Context, node string, request []byte) ([]byte, error)
	receive   Receiver
	announced func(packet []byte)

	ctx     context.Context // ends on close
	cancel  context.CancelFunc
	running sync.WaitGroup
	asking  singleflight.Group
	// rejected counts packets that no pairing vouches for.
	rejected atomic.Uint64

	opening sync.Mutex // before mu

	mu       sync.Mutex
	port     rdma.DatagramPort // nil unless it is being served
	stopPort context.CancelFunc
	byID     map[pairingID]*pairing
	byEnd    map[end]*pairing
}

// An end is a node, and the kind of packet that comes from it.
type end struct {
	node  string
	takes packetKind
}

type pairing struct {
	*seal
	node string
	peer rdma.DatagramPeer
	made time.Time
}

var errRDMAOff = fault.New(fault.Refused, "the configuration has RDMA off")

// currentPort opens the port if RDMA is on, and closes it if not. Its errors are
// fault.Refused, which says nothing against a path.
func (ps *pairings) currentPort() (rdma.DatagramPort, error) {
	ps.opening.Lock()
	defer ps.opening.Unlock()
	ps.mu.Lock()
	port, stop := ps.port, ps.stopPort
	ps.mu.Unlock()
	if ps.ctx.Err() != nil || !ps.devices.RDMAEnabled() {
		if port != nil {
			stop()
		}
		return nil, errRDMAOff
	}
	if port != nil {
		return port, nil
	}
	port, err := ps.devices.OpenDatagrams()
	if err != nil {
		return nil, fault.New(fault.Refused, "%v", err)
	}
	ctx, stop := context.WithCancel(ps.ctx)
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.port, ps.stopPort, ps.byID, ps.byEnd = port, stop, map[pairingID]*pairing{}, map[end]*pairing{}
	ps.running.Go(func() {
		defer stop()
		_ = port.Serve(ctx, ps.take) // the next probe opens another, or says why it cannot
		ps.mu.Lock()
		defer ps.mu.Unlock()
		ps.port, ps.byID, ps.byEnd = nil, nil, nil
	})
	return port, nil
}

func (ps *pairings) close() {
	ps.opening.Lock()
	ps.cancel()
	ps.opening.Unlock()
	ps.running.Wait()
}

func (ps *pairings) find(e end) *pairing {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.byEnd[e]
}

func (ps *pairings) valid(p *pairing) bool {
	return p != nil && time.Since(p.made) < pairingLife && ps.devices.RDMAEnabled() && ps.devices.Admit(p.node) == nil
}

// Open outlives ctx, since other queries may be waiting for the same pairing.
func (ps *pairings) Open(ctx context.Context, to Path) error {
	port, err := ps.currentPort()
	if err != nil {
		return err
	}
	if p := ps.find(end{to.Node, packetToAsker}); ps.valid(p) && time.Since(p.made) < pairingLife/2 {
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case result := <-ps.asking.DoChan(to.Node, func() (any, error) { return nil, ps.ask(port, to.Node) }):
		return result.Err
	}
}

func (ps *pairings) ask(port rdma.DatagramPort, node string) error {
	secret := make([]byte, secretBytes)
	_, _ = rand.Read(secret) // it never fails
	address, err := ps.introduce(ps.ctx, node, append(secret, port.Address()...))
	if err != nil {
		return err
	}
	return ps.add(port, node, newSeal(secret, packetToAsker), address)
}

// grant is the Responder of classPairing.
func (ps *pairings) grant(_ context.Context, from string, request []byte) ([]byte, error) {
	port, err := ps.currentPort()
	if err != nil {
		return nil, err
	}
	if len(request) < secretBytes {
		return nil, fault.New(fault.Corrupt, "the request has no secret")
	}
	// A port that this one cannot reach hears the address all the same, so that
	// the asker finds the path down, and can say why.
	if err := ps.add(port, from, newSeal(request[:secretBytes], packetToAnswerer), request[secretBytes:]); err != nil && !fault.Has(err, fault.Unreachable) {
		return nil, err
	}
	return port.Address(), nil
}

// add replaces the node's earlier pairing in that direction.
func (ps *pairings) add(port rdma.DatagramPort, node string, s *seal, address []byte) error {
	unused, err := port.Dial(address)
	if err != nil {
		return err
	}
	defer func() {
		if unused != nil {
			unused.Close()
		}
	}()
	ps.mu.Lock()
	defer ps.mu.Unlock()
	e := end{node, s.id.kind}
	old := ps.byEnd[e]
	switch {
	case ps.port != port:
		return fault.New(fault.Unreachable, "the RDMA port has failed or changed: try again")
	case ps.byID[s.id] != nil:
		return nil // The request came twice. Starting afresh would let packets be replayed.
	case old == nil && len(ps.byID) >= maxPairings:
		return fault.New(fault.Limit, "the agent has %d RDMA pairings: try again in %v", maxPairings, pairingLife)
	}
	p := &pairing{s, node, unused, time.Now()}
	ps.byID[s.id], ps.byEnd[e], unused = p, p, nil
	if old != nil {
		delete(ps.byID, old.id)
		unused = old.peer
	}
	return nil
}

// forget ends the pairings that match.
func (ps *pairings) forget(matches func(*pairing) bool) {
	var ended []*pairing
	ps.mu.Lock()
	for e, p := range ps.byEnd {
		if matches(p) {
			ended = append(ended, p)
			delete(ps.byEnd, e)
			delete(ps.byID, p.id)
		}
	}
	ps.mu.Unlock()
	for _, p := range ended {
		p.peer.Close()
	}
}

func (ps *pairings) Drop(to Path) {
	ps.forget(func(p *pairing) bool { return p.node == to.Node && p.id.kind == packetToAsker })
}

func (ps *pairings) Send(to Path, datagram []byte) {
	ps.sendOn(ps.find(end{to.Node, packetToAsker}), datagram)
}

func (ps *pairings) sendOn(p *pairing, datagram []byte) {
	if ps.valid(p) {
		p.send(datagram, p.peer)
	}
}

func (ps *pairings) take(packet []byte) {
	if len(packet) > 0 && packetKind(packet[0]) == packetAnnouncement {
		ps.announced(packet)
		return
	}
	id, _ := pairingOf(packet)
	ps.mu.Lock()
	p := ps.byID[id]
	ps.mu.Unlock()
	if !ps.valid(p) {
		ps.rejected.Add(1)
		return
	}
	b, genuine := p.open(packet)
	// Only TLS may carry a secret, or else one pairing could beget the next for ever.
	if d, _ := parse(b); !genuine || d.class == classPairing {
		ps.rejected.Add(1)
	} else if b != nil {
		ps.receive(p.node, b, func(answer []byte) { ps.sendOn(p, answer) })
	}
}
