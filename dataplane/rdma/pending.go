package rdma

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

const (
	// A link gives up on a silent peer after 7 tries of 268 ms. With a retry
	// count of 7, Soft-RoCE would never give up.
	ackTimeout = 16
	retryCount = 6
	// A peer that has no receive posted is tried every 0.64 ms for ever, as a
	// full socket would be waited for: it is the session that times a peer out.
	rnrTimer = 12
)

// Pending is one end of a link that is not connected yet.
type Pending struct {
	conn   *conn
	choice device.Choice
	spent  atomic.Bool
}

// Offer makes one end of a link. It may be slow.
func (f *Fabric) Offer(port Port) (*Pending, error) {
	f.offering.RLock()
	defer f.offering.RUnlock()
	if f.closed {
		return nil, errFabricClosed
	}
	usable, err := f.Choices()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(usable, func(c device.Choice) bool { return portOf(c) == port })
	if i < 0 {
		return nil, fault.New(fault.NotFound, "the RDMA port %v is not usable now", port)
	}
	if err := suits(usable[i]); err != nil {
		return nil, err
	}
	h, err := f.join(port.Device)
	if err != nil {
		return nil, err
	}
	c, err := newConn(h, usable[i])
	if err != nil {
		return nil, err
	}
	h.add(c)
	return &Pending{conn: c, choice: usable[i]}, nil
}

func suits(c device.Choice) error {
	if l := c.Limits; l.QueueDepth < sendSlots || l.SharedQueueDepth < receiveSlots || l.CompletionDepth < completionSlots ||
		l.InitiatorDepth == 0 || l.ResponderResources == 0 || c.MessageBytes < ringBytes {
		return fault.New(fault.Refused, "%s is too small for a link, which needs RDMA reads, messages of %d bytes, and send, "+
			"shared receive and completion queues of %d, %d and %d entries: use another device",
			c.Name(), ringBytes, sendSlots, receiveSlots, completionSlots)
	}
	return nil
}

// newConn takes over the caller's use of h, even if it fails.
func newConn(h *hub, choice device.Choice) (*conn, error) {
	memory, err := unix.Mmap(-1, 0, sharedBytes+privateBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, errors.Join(fault.New(fault.NoMemory, "cannot map the rings of an RDMA link: %v", err), h.leave(nil))
	}
	c := &conn{port: portOf(choice), batch: make([]verbs.SendRequest, 0, opSlots)}
	c.release = func() error { return errors.Join(unix.Munmap(memory), h.leave(c)) }
	if c.queues, err = h.adapter.newEndpoint(); err != nil {
		return nil, errors.Join(err, c.release())
	}
	shared, err := c.regions.add(c.queues, memory[:sharedBytes], link.RemoteRead|link.RemoteWrite)
	if err == nil {
		c.private, err = c.regions.add(c.queues, memory[sharedBytes:], link.LocalWrite)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	c.number, c.inlineBytes = c.queues.number(), c.queues.inlineBytes()
	c.rings = rings{in: shared.memory[:ringBytes], out: c.private.memory[:ringBytes]}
	c.own = params{
		GID: choice.GID.Value, LID: choice.LID, GIDType: choice.GID.Type, PKey: choice.PKey, MTU: choice.MTU,
		QPN:   c.number,
		PSN:   rand.Uint32N(qp.MaxNumber + 1), //nolint:gosec // only tells this link's packets from those of an earlier one
		Reads: choice.Limits.ResponderResources, MaxMessageBytes: choice.MessageBytes,
		CoherentAtomics: choice.Limits.Atomics == device.GlobalAtomics,
		Addr:            shared.remote.Addr, Key: shared.remote.Key,
	}
	c.watcher.Go(c.watch)
	return c, nil
}

// Params is what the other end passes to Connect. It holds a key, so it must
// travel over an authenticated and encrypted connection.
func (p *Pending) Params() []byte { return p.conn.own.encode() }

// Connect returns the link, or closes p. It may be slow. What this end writes
// before the other has connected arrives only when it is retried, 268 ms later.
func (p *Pending) Connect(theirs []byte) (link.OneSided, error) {
	if p.spent.Swap(true) {
		return nil, fault.New(fault.Misuse, "this end of an RDMA link was connected or closed already: offer another")
	}
	if err := p.connect(theirs); err != nil {
		return nil, errors.Join(err, p.conn.Close())
	}
	return p.conn, nil
}

func (p *Pending) connect(theirs []byte) error {
	c := p.conn
	peer, err := parseParams(theirs)
	if err != nil {
		return err
	}
	if err := c.own.reaches(peer); err != nil {
		return err
	}
	atomics := c.own.CoherentAtomics && peer.CoherentAtomics
	values := qp.Values{
		AccessRights: qp.RemoteRead | qp.RemoteWrite, PKeyIndex: p.choice.PKeyIndex, Port: p.choice.Port,
		Path: p.choice.PathTo(peer.GID, peer.LID), PathMTU: min(c.own.MTU, peer.MTU),
		RemoteQPN: peer.QPN, SendPSN: c.own.PSN, ReceivePSN: peer.PSN,
		AckTimeout: ackTimeout, RetryCount: retryCount, RNRRetryCount: qp.RetryForever, RNRTimer: rnrTimer,
		InitiatorDepth: min(p.choice.Limits.InitiatorDepth, peer.Reads), ResponderResources: c.own.Reads,
	}
	if atomics {
		values.AccessRights |= qp.RemoteAtomic
	}
	// Starting can wait for address resolution, so it must not hold mu.
	c.regions.domain.RLock()
	if !c.regions.closed {
		err = c.queues.start(values)
	}
	c.regions.domain.RUnlock()

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.halted {
		return c.err
	}
	c.peer, c.atomics, c.connected = peer, atomics, err == nil
	c.pieceBytes = int(min(c.own.MaxMessageBytes, peer.MaxMessageBytes, link.MaxOpBytes))
	return err
}

// Close gives p up. It does nothing after Connect.
func (p *Pending) Close() error {
	if p.spent.Swap(true) {
		return nil
	}
	return p.conn.Close()
}
