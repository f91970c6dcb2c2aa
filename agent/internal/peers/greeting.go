package peers

import (
	"github.com/weftfabric/weft/agent/internal/session"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/tcp"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// The versions of link.proto, and of the session format that follows it, that
// this agent speaks.
const (
	minVersion = 1
	maxVersion = 1
)

var refusalOf = map[session.Verdict]weftv1.LinkRefusal{
	session.WrongIncarnation: weftv1.LinkRefusal_LINK_REFUSAL_INCARNATION,
	session.LeftEpoch:        weftv1.LinkRefusal_LINK_REFUSAL_LEFT_EPOCH,
	session.NoGrant:          weftv1.LinkRefusal_LINK_REFUSAL_NO_GRANT,
	session.Redundant:        weftv1.LinkRefusal_LINK_REFUSAL_REDUNDANT,
}

// verdictOf returns 0 for a refusal that is not about the session.
func verdictOf(refusal weftv1.LinkRefusal) session.Verdict {
	for verdict, r := range refusalOf {
		if r == refusal {
			return verdict
		}
	}
	return 0
}

func (m *Manager) hello(purpose weftv1.LinkPurpose) *weftv1.LinkHello {
	return &weftv1.LinkHello{MinVersion: minVersion, MaxVersion: maxVersion, Purpose: purpose, SourceIncarnation: m.cfg.State.Incarnation()}
}

func (m *Manager) sessionHello(h session.Hello) *weftv1.LinkHello {
	hello := m.hello(weftv1.LinkPurpose_LINK_PURPOSE_SESSION)
	hello.TargetIncarnation, hello.Epoch, hello.LostLink, hello.Plaintext = h.Target, h.Epoch, h.Lost, m.cfg.Plaintext
	return hello
}

// refuse answers a hello. The connection is closed next, so errors do not matter.
func (m *Manager) refuse(c *conn, why weftv1.LinkRefusal) {
	answer := m.hello(weftv1.LinkPurpose_LINK_PURPOSE_UNSPECIFIED)
	answer.Refusal = why
	_ = c.send(answer)
}

func (m *Manager) checkVersion(theirs *weftv1.LinkHello) error {
	if theirs.GetMinVersion() <= maxVersion && theirs.GetMaxVersion() >= minVersion {
		return nil
	}
	m.drops.version.Add(1)
	return fault.New(fault.Version, "its agent speaks link versions %d to %d, and that of %s speaks %d to %d: upgrade the older one",
		theirs.GetMinVersion(), theirs.GetMaxVersion(), m.node, minVersion, maxVersion)
}

// negotiate takes a connection from the peer's hello to a link, if the machine
// wants it. On a dialled connection that hello was the answer to this agent's.
func (m *Manager) negotiate(c *conn, theirs *weftv1.LinkHello, dialled bool) {
	hello := session.Hello{Epoch: theirs.GetEpoch(), Source: theirs.GetSourceIncarnation(), Target: theirs.GetTargetIncarnation(), Lost: theirs.GetLostLink()}
	answer := func(mine session.Hello) error {
		if dialled {
			return nil
		}
		return c.send(m.sessionHello(mine))
	}
	offer := func(id session.ConnID) session.Event {
		return session.Offered{Conn: id, Hello: hello, Dialled: dialled}
	}
	switch verdict := m.submit(c.peer, offer).(type) {
	case session.Reject:
		if !dialled {
			m.refuse(c, refusalOf[verdict.Verdict])
		}
	case session.Adopt: // This node leads.
		err := answer(verdict.Hello)
		if err == nil {
			err = c.send(&weftv1.LinkChoice{Number: verdict.Number})
		}
		m.adopt(c, theirs, verdict, err)
	case session.Await: // The peer leads.
		var choice weftv1.LinkChoice
		if answer(verdict.Hello) != nil || c.receive(&choice) != nil {
			return
		}
		chosen := func(id session.ConnID) session.Event {
			return session.Chosen{Conn: id, Epoch: hello.Epoch, Number: choice.GetNumber()}
		}
		if adopted, ok := m.submit(c.peer, chosen).(session.Adopt); ok {
			m.adopt(c, theirs, adopted, nil)
		}
	}
}

// adopt makes a link of c, or reports that link down if c has failed with err.
func (m *Manager) adopt(c *conn, theirs *weftv1.LinkHello, adopted session.Adopt, err error) {
	secure := c.secure
	if m.cfg.Plaintext && theirs.GetPlaintext() {
		secure = nil
	}
	var l link.Link
	if err == nil {
		l, err = tcp.NewLink(c.raw, secure)
	}
	if err != nil {
		m.deliver(c.peer, session.LinkDown{Epoch: adopted.Hello.Epoch, Number: adopted.Number, Cause: err.Error()})
		return
	}
	m.attach(c.peer, adopted, l)
}
