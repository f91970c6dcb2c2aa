//go:build rdma

package rdma

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

// A port's memory is udReceives slots for receives, and then one for the send.
const (
	udReceives = 30
	// udSlotBytes holds a packet of any MTU, since one that overflows fails the queue pair.
	udSlotBytes = verbs.RoutingHeaderBytes + 4096
	// udQKey keeps other programs' packets out. It is no secret.
	udQKey = 0x57454654
	// udSendTimeout is how long a device may keep a packet before it counts as failed.
	udSendTimeout = 5 * time.Second
)

var errUDClosed = fault.New(fault.Unreachable, "the RDMA port has failed or changed: try again")

type udPort struct {
	choice  device.Choice
	address datagramAddress
	// changed closes when choice may be out of date.
	changed <-chan struct{}

	context        *verbs.Context
	pd             *verbs.PD
	memory         *verbs.MR
	sent, received udCompletions
	queues         *verbs.QP
	// undo frees what was made, if run backwards.
	undo []func() error

	// group is nil without multicast, and groupErr is set if joining it failed.
	group    *udPeer
	groupErr error

	// dialling keeps the protection domain open through a slow dial, while sends go on.
	dialling sync.RWMutex
	freed    bool

	// mu is held through each send, so that no address handle closes under one.
	mu    sync.Mutex
	peers map[*udPeer]struct{} // nil once freed
	// broken is set once a send has failed, and may still be in the queue.
	broken bool
}

type udCompletions struct {
	channel *verbs.Channel
	queue   *verbs.CQ
}

// await returns at least one completion.
func (c udCompletions) await(into []verbs.Completion) (n int, err error) {
	for n == 0 && err == nil {
		if err = c.queue.Arm(); err == nil {
			n, err = c.queue.Poll(into)
		}
		if n == 0 && err == nil {
			err = c.channel.Wait()
		}
	}
	return n, err
}

func openUD(choice device.Choice, changed <-chan struct{}) (DatagramPort, error) {
	p := &udPort{choice: choice, changed: changed, peers: map[*udPeer]struct{}{}}
	if err := p.build(); err != nil {
		p.free()
		return nil, err
	}
	return p, nil
}

// owns reports whether an object was made, and if so has the port free it.
func (p *udPort) owns(object io.Closer, err error) bool {
	if err == nil {
		p.undo = append(p.undo, object.Close)
	}
	return err == nil
}

func (p *udPort) build() (err error) {
	c := p.choice
	area, err := unix.Mmap(-1, 0, (udReceives+1)*udSlotBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		return fault.New(fault.NoMemory, "cannot map memory for RDMA datagrams: %v", err)
	}
	p.undo = append(p.undo, func() error { return unix.Munmap(area) })
	if p.context, err = verbs.Open(c.Device); !p.owns(p.context, err) {
		return err
	}
	if p.pd, err = p.context.NewPD(); !p.owns(p.pd, err) {
		return err
	}
	p.undo = append(p.undo, p.closeHandles)
	if p.memory, err = p.pd.Register(area, qp.LocalWrite); !p.owns(p.memory, err) {
		return err
	}
	for _, side := range []*udCompletions{&p.sent, &p.received} {
		if side.channel, err = p.context.NewChannel(); !p.owns(side.channel, err) {
			return err
		}
		if side.queue, err = p.context.NewCQ(udReceives, side.channel); !p.owns(side.queue, err) {
			return err
		}
	}
	config := verbs.QPConfig{Type: qp.UD, SendCQ: p.sent.queue, ReceiveCQ: p.received.queue, SendDepth: 2, ReceiveDepth: udReceives}
	if p.queues, err = p.pd.NewQP(config); !p.owns(p.queues, err) {
		return err
	}
	p.address = datagramAddress{GID: c.GID.Value, QPN: p.queues.Number(), LID: c.LID, MTU: c.MTU, PKey: c.PKey, Type: c.GID.Type}
	if err := p.queues.Start(qp.Values{Port: c.Port, PKeyIndex: c.PKeyIndex, QKey: udQKey}); err != nil {
		return err
	}
	for slot := range udReceives {
		if err := p.offerSlot(slot); err != nil {
			return err
		}
	}
	p.groupErr = p.join()
	return nil
}

func (p *udPort) offerSlot(slot int) error {
	_, err := p.queues.PostReceive([]verbs.ReceiveRequest{{ID: uint64(slot), Local: p.memory.Span(slot*udSlotBytes, udSlotBytes)}})
	return err
}

func (p *udPort) free() {
	p.dialling.Lock()
	defer p.dialling.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	defer func() { p.peers, p.freed = nil, true }()
	for _, undo := range slices.Backward(p.undo) {
		_ = undo() // closing the device frees whatever is left
	}
}

func (p *udPort) closeHandles() (err error) {
	for peer := range p.peers {
		err = errors.Join(err, peer.handle.Close())
	}
	return err
}

func (p *udPort) Address() []byte { return p.address.encode() }

func (p *udPort) Serve(ctx context.Context, take func([]byte)) error {
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer p.free()
	ctx, end := context.WithCancelCause(ctx)
	watchers.Go(func() { end(p.awaitFailure()) })
	watchers.Go(func() {
		select {
		case <-ctx.Done():
		case <-p.changed:
			end(errUDClosed)
		}
		p.received.channel.Interrupt()
		p.sent.channel.Interrupt()
	})
	end(p.receive(ctx, take))
	return context.Cause(ctx)
}

// awaitFailure returns at the latest when the device is closed.
func (p *udPort) awaitFailure() error {
	for {
		event, err := p.context.NextEvent()
		if err != nil {
			return err
		}
		if event.Type == verbs.EventDeviceFatal || event.Type == verbs.EventQPFatal || event.Type == verbs.EventCQError {
			return fault.New(fault.Unreachable, "%s: %v", p.choice.Name(), event.Type)
		}
	}
}

func (p *udPort) receive(ctx context.Context, take func([]byte)) error {
	var batch [udReceives]verbs.Completion
	for ctx.Err() == nil {
		n, err := p.received.await(batch[:])
		if err != nil {
			return err
		}
		for _, c := range batch[:n] {
			if c.Status != verbs.Success {
				return fault.New(fault.Unreachable, "%s cannot receive datagrams: %v", p.choice.Name(), c.Status)
			}
			if c.Bytes >= verbs.RoutingHeaderBytes {
				take(p.memory.Bytes()[c.ID*udSlotBytes:][verbs.RoutingHeaderBytes:c.Bytes])
			}
			if err := p.offerSlot(int(c.ID)); err != nil {
				return err
			}
		}
	}
	return nil
}

type udPeer struct {
	port   *udPort
	handle *verbs.AH
	to     datagramAddress
}

func (p *udPort) Dial(address []byte) (DatagramPeer, error) {
	to, err := p.address.peer(address)
	if err != nil {
		return nil, err
	}
	peer, err := p.dial(to)
	if err != nil {
		return nil, err
	}
	return peer, nil
}

func (p *udPort) dial(to datagramAddress) (*udPeer, error) {
	p.dialling.RLock()
	defer p.dialling.RUnlock()
	if p.freed {
		return nil, errUDClosed
	}
	handle, err := p.pd.NewAH(p.choice.PathTo(to.GID, to.LID))
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	peer := &udPeer{p, handle, to}
	p.peers[peer] = struct{}{}
	return peer, nil
}

func (r *udPeer) PacketBytes() int { return int(min(r.to.MTU, r.port.address.MTU)) }

func (r *udPeer) Send(packet []byte) error {
	if len(packet) > r.PacketBytes() {
		return fault.New(fault.TooLarge, "a packet of %d bytes is over the path's MTU of %d", len(packet), r.PacketBytes())
	}
	p := r.port
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, open := p.peers[r]; !open || p.broken {
		return errUDClosed
	}
	err := r.send(packet)
	if p.broken = err != nil; p.broken {
		p.received.channel.Interrupt() // ends Serve
	}
	return err
}

func (r *udPeer) send(packet []byte) error {
	const offset = udReceives * udSlotBytes
	p := r.port
	copy(p.memory.Bytes()[offset:], packet)
	if _, err := p.queues.PostSend([]verbs.SendRequest{{
		Op: verbs.OpSend, Flags: verbs.Signaled, Local: p.memory.Span(offset, len(packet)),
		To: r.handle.Destination(), RemoteQPN: r.to.QPN, QKey: udQKey,
	}}); err != nil {
		return err
	}
	var done [1]verbs.Completion
	p.sent.channel.SetDeadline(time.Now().Add(udSendTimeout))
	_, err := p.sent.await(done[:])
	if err == nil && done[0].Status != verbs.Success {
		err = errors.New(done[0].Status.String())
	}
	if err != nil {
		return fault.New(fault.Unreachable, "%s cannot send datagrams: %v", p.choice.Name(), err)
	}
	return nil
}

func (r *udPeer) Close() {
	p := r.port
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, open := p.peers[r]; open && !p.broken {
		delete(p.peers, r)
		_ = r.handle.Close() // closing the device frees whatever is left
	}
}
