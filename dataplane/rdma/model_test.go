package rdma

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"sync"

	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

// model is hardware with one port, which does each request as soon as it can.
// It enforces keys, rights, the sizes of queues and the largest message.
type model struct {
	mu       sync.Mutex
	absent   bool
	serial   uint32
	adapters map[*modelAdapter]bool
	pairs    map[uint32]*modelPair
	keys     map[uint32]*modelKey
}

const modelMessageBytes = ringBytes

func newModel() *model {
	return &model{serial: 1, adapters: map[*modelAdapter]bool{}, pairs: map[uint32]*modelPair{}, keys: map[uint32]*modelKey{}}
}

func (m *model) locked(do func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	do()
}

func (m *model) devices() (devices []device.Device, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.absent {
		return nil, nil
	}
	return []device.Device{{
		Name: "model0",
		Limits: device.Limits{
			Atomics: device.DeviceAtomics, QueueDepth: sendSlots, SharedQueueDepth: receiveSlots, CompletionDepth: completionSlots,
			InitiatorDepth: 16, ResponderResources: 16,
		},
		Ports: []device.Port{{
			Number: 1, Active: true, Ethernet: true, MTU: 1024, MessageBytes: modelMessageBytes, PKeys: []device.PKey{0xffff},
			GIDs: []device.GID{{Type: device.RoCEv2, Value: netip.MustParseAddr("192.0.2.1").As16()}},
		}},
	}}, nil
}

func (m *model) raise(e verbs.Event) {
	for a := range m.adapters {
		a.events <- e
	}
}

type modelAdapter struct {
	*model
	events   chan verbs.Event
	receives int
	armed    bool
}

var errModelClosed = errors.New("closed")

func (m *model) open(string) (adapter, error) {
	a := &modelAdapter{model: m, events: make(chan verbs.Event, 64), receives: receiveSlots, armed: true}
	m.locked(func() { m.adapters[a] = true })
	return a, nil
}

func (a *modelAdapter) nextEvent() (verbs.Event, error) {
	if e, ok := <-a.events; ok {
		return e, nil
	}
	return verbs.Event{}, errModelClosed
}

func (a *modelAdapter) armLowWater() error {
	a.locked(func() { a.armed = true })
	return nil
}

func (a *modelAdapter) close() error {
	a.locked(func() { delete(a.adapters, a) })
	close(a.events)
	return nil
}

type modelPair struct {
	*model
	adapter        *modelAdapter
	qpn, remote    uint32
	halted, armed  bool
	waiting        []verbs.SendRequest
	quiet, inQueue int // requests since the last completion; those whose slots are taken
	completions    []verbs.Completion
	notices, gone  chan struct{}
}

func (a *modelAdapter) newEndpoint() (endpoint, error) {
	p := &modelPair{model: a.model, adapter: a, notices: make(chan struct{}, 1), gone: make(chan struct{})}
	a.locked(func() {
		a.serial++
		p.qpn, a.pairs[a.serial] = a.serial, p
	})
	return p, nil
}

func (p *modelPair) number() uint32   { return p.qpn }
func (p *modelPair) inlineBytes() int { return 64 }
func (p *modelPair) interrupt()       { close(p.gone) }
func (p *modelPair) halt()            { p.locked(func() { p.halted = true; p.run() }) }

func (p *modelPair) arm() error {
	p.locked(func() { p.armed = true })
	return nil
}

func (p *modelPair) start(v qp.Values) (err error) {
	for from, move := range qp.Startup(qp.RC, v) {
		err = errors.Join(err, move.Check(qp.RC, qp.State(from)))
	}
	p.locked(func() { p.remote = v.RemoteQPN })
	return err
}

func (p *modelPair) wait() error {
	select {
	case <-p.notices:
		return nil
	case <-p.gone:
		return errModelClosed
	}
}

func (p *modelPair) close() error {
	p.locked(func() { delete(p.pairs, p.qpn) })
	return nil
}

func (p *modelPair) post(requests []verbs.SendRequest) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inQueue += len(requests); p.inQueue > sendSlots {
		return errors.New("the send queue overflowed")
	}
	p.waiting = append(p.waiting, requests...)
	p.run()
	return nil
}

func (p *modelPair) poll(into []verbs.Completion) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.completions) > completionSlots {
		return 0, errors.New("the completion queue overflowed")
	}
	n := copy(into, p.completions)
	p.completions = append(p.completions[:0], p.completions[n:]...)
	for _, c := range into[:n] {
		if c.ID == idReceive {
			p.adapter.receives++
		}
		p.inQueue -= int(c.Bytes)
	}
	for _, other := range p.pairs {
		other.run()
	}
	return n, nil
}

func (p *modelPair) complete(c verbs.Completion) {
	p.completions = append(p.completions, c)
	if p.armed {
		p.armed = false
		select {
		case p.notices <- struct{}{}:
		default:
		}
	}
}

// run does the waiting requests, up to one that finds no receive.
func (p *modelPair) run() {
	n := 0
	for ; n < len(p.waiting); n++ {
		r, peer := p.waiting[n], p.pairs[p.remote]
		if !p.halted && peer != nil && r.Op == verbs.OpWriteImmediate && peer.adapter.receives == 0 {
			break
		}
		status := p.execute(r, peer)
		p.halted = status != verbs.Success
		if p.quiet++; p.halted || r.Flags&verbs.Signaled != 0 {
			p.complete(verbs.Completion{ID: r.ID, Status: status, Bytes: uint32(p.quiet)}) // Bytes: the slots that it frees
			p.quiet = 0
		}
	}
	p.waiting = append(p.waiting[:0], p.waiting[n:]...)
}

func (p *modelPair) execute(r verbs.SendRequest, peer *modelPair) verbs.Status {
	here, there := qp.LocalWrite, qp.RemoteAtomic
	switch r.Op {
	case verbs.OpWrite, verbs.OpWriteImmediate:
		here, there = 0, qp.RemoteWrite
	case verbs.OpRead:
		there = qp.RemoteRead
	default:
	}
	near, ok := p.resolve(r.Local.Key, r.Local.Address, r.Local.Length, here)
	switch {
	case p.halted:
		return verbs.Flushed
	case r.Local.Length > modelMessageBytes || r.Flags&verbs.Inline != 0 && int(r.Local.Length) > p.inlineBytes():
		return verbs.LocalLengthError
	case !ok:
		return verbs.LocalProtectionError
	case peer == nil || peer.halted || peer.remote != p.qpn:
		return verbs.RetriesExceeded
	}
	far, ok := peer.resolve(r.RemoteKey, r.RemoteAddress, r.Local.Length, there)
	if !ok {
		peer.halted = true
		return verbs.RemoteAccessError
	}
	if there == qp.RemoteWrite {
		copy(far, near)
	} else {
		copy(near, far)
	}
	switch order := binary.NativeEndian; {
	case r.Op == verbs.OpFetchAdd:
		order.PutUint64(far, order.Uint64(far)+r.CompareOrAdd)
	case r.Op == verbs.OpCompareSwap && order.Uint64(far) == r.CompareOrAdd:
		order.PutUint64(far, r.Swap)
	case r.Op == verbs.OpWriteImmediate:
		peer.complete(verbs.Completion{ID: idReceive, Kind: verbs.ReceivedWrite, Immediate: r.Immediate})
		a := peer.adapter
		if a.receives--; a.armed && a.receives < receiveLowWater {
			a.armed = false
			a.events <- verbs.Event{Type: verbs.EventSRQLimit}
		}
	}
	return verbs.Success
}

type modelKey struct {
	pair   *modelPair
	key    uint32
	memory []byte
	rights qp.Access
}

func (p *modelPair) register(memory []byte, rights qp.Access) (registration, error) {
	k := &modelKey{pair: p, memory: memory, rights: rights}
	p.locked(func() {
		p.serial++
		k.key, p.keys[p.serial] = p.serial, k
	})
	return k, nil
}

func (p *modelPair) resolve(key uint32, address uint64, length uint32, rights qp.Access) ([]byte, bool) {
	k := p.keys[key]
	if k == nil || k.pair != p || k.rights&rights != rights {
		return nil, false
	}
	offset, size := address-verbs.AddressOf(k.memory), uint64(len(k.memory))
	if offset > size || uint64(length) > size-offset {
		return nil, false
	}
	return k.memory[offset:][:length], true
}

func (k *modelKey) LocalKey() uint32  { return k.key }
func (k *modelKey) RemoteKey() uint32 { return k.key }

func (k *modelKey) Close() error {
	k.pair.locked(func() { delete(k.pair.keys, k.key) })
	return nil
}
