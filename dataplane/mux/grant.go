package mux

import (
	"time"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/wire"
)

// returnTime is how long an importer has to finish with a key that is withdrawn.
// Then the key dies all the same, and any further use of it resets the link.
const returnTime = 250 * time.Millisecond

// A grant is a served import's key. It has at most one that is alive.
type grant struct {
	*pin
	device          *device
	access          link.Access
	sent, withdrawn bool
}

// offerKey starts to register the memory if hardware could have done op. So an
// import pins nothing until it has a use for it.
func (s *Served) offerKey(op *operation) {
	d := s.m.device
	if d == nil || s.mem == nil {
		return
	}
	if g := s.grant; g != nil && g.device == d && (!g.withdrawn || !g.isGone()) {
		return
	}
	access := link.RemoteRead
	if s.writable {
		access |= link.RemoteWrite
		if d.link.CoherentAtomics() {
			access |= link.RemoteAtomic
		}
	}
	if op.length > wire.MaxInlineBytes || op.kind == opAtomic && access&link.RemoteAtomic != 0 && atomicVerb(op.atomic) != 0 {
		s.grant = &grant{pin: d.pin(s.mem, access, s.bell), device: d, access: access}
	}
}

// sendKey sends the key once it is ready.
//
// A frame can outlive its link, so the key names the count with which this end
// greeted. No later link has the same: the op that led to the key came on this one.
func (s *Served) sendKey() bool {
	g := s.grant
	if g == nil || g.sent || g.withdrawn || g.device != s.m.device || !g.ready.Load() {
		return false
	}
	g.sent = true
	k := key{greeted: s.m.attached.myCount(), remote: g.region.Remote(), size: uint64(s.mem.Size()), access: g.access}
	k.put(s.m.emit(header{kind: frameKey, stream: s.id, length: keyBytes}))
	return true
}

// withdrawKey has the key die: at once if the importer cannot be using it, and
// otherwise when it says that it has stopped, or after returnTime.
func (s *Served) withdrawKey() {
	g, m := s.grant, s.m
	if g == nil || g.withdrawn {
		return
	}
	g.withdrawn = true
	if !g.sent || g.device != m.device {
		g.drop()
		return
	}
	m.emitBytes(frameWithdrawn, s.id, nil)
	// Time runs from the oldest withdrawal that the peer has left unanswered, so
	// that a stopped peer costs its exporters returnTime once, not for each import.
	if g.device.unreturned == 0 {
		g.device.returnBy = time.Now().Add(m.returnTime)
	}
	g.device.unreturned++
	g.device.withdrawn[s.id] = g.pin
	time.AfterFunc(time.Until(g.device.returnBy), g.drop)
}

// keyReturned kills the key that was withdrawn from a stream, which may have ended.
func (m *Mux) keyReturned(id streamID) {
	d := m.device
	if d == nil {
		return
	}
	d.unreturned, d.returnBy = max(d.unreturned-1, 0), time.Now().Add(m.returnTime)
	if p := d.withdrawn[id]; p != nil {
		p.drop()
		delete(d.withdrawn, id)
	}
}

// dyingKey returns a channel that is closed once a withdrawn key is dead, or nil
// if there is none.
func (s *Served) dyingKey() <-chan struct{} {
	if g := s.grant; g != nil && g.withdrawn && g.device == s.m.device {
		return g.gone
	}
	return nil
}

// change runs f on the pump, and waits out the key that is withdrawn by then.
func (s *Served) change(f func()) {
	var dying <-chan struct{}
	s.m.call(func() {
		f()
		dying = s.dyingKey()
	})
	if dying != nil {
		<-dying
	}
}
