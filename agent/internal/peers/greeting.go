package peers

import (
	"fmt"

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
	session.OutOfStep:        weftv1.LinkRefusal_LINK_REFUSAL_CONFIGURATION,
	session.Unusable:         weftv1.LinkRefusal_LINK_REFUSAL_KIND,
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

// explain says why a hello was refused.
func explain(hello, answer *weftv1.LinkHello) string {
	switch answer.GetRefusal() {
	case weftv1.LinkRefusal_LINK_REFUSAL_NOT_ADMITTED:
		return "its configuration has one of the nodes as removed or disabled"
	case weftv1.LinkRefusal_LINK_REFUSAL_CONFIGURATION:
		return fmt.Sprintf("its configuration (revision %d) differs from this node's (revision %d), and no controller has settled that", answer.GetRevision(), hello.GetRevision())
	case weftv1.LinkRefusal_LINK_REFUSAL_NOT_A_RELAY:
		return "its configuration does not let it forward"
	case weftv1.LinkRefusal_LINK_REFUSAL_UNREACHED:
		return "it does not reach the node"
	case weftv1.LinkRefusal_LINK_REFUSAL_KIND:
		if len(answer.GetDetail()) == 0 {
			return "links.rdma in its configuration forbids that kind of link"
		}
		return fault.Parse(answer.GetDetail()).Message
	default:
		return fmt.Sprintf("its agent answered %v", answer.GetRefusal())
	}
}

func (m *Manager) hello(purpose weftv1.LinkPurpose) *weftv1.LinkHello {
	hello := &weftv1.LinkHello{MinVersion: minVersion, MaxVersion: maxVersion, Purpose: purpose, SourceIncarnation: m.cfg.State.Incarnation()}
	hello.Revision, hello.Cookie = m.cfg.Membership.Stamp()
	return hello
}

func (m *Manager) sessionHello(h session.Hello, via string) *weftv1.LinkHello {
	hello := m.hello(weftv1.LinkPurpose_LINK_PURPOSE_SESSION)
	hello.TargetIncarnation, hello.Epoch, hello.LostLink, hello.Established = h.Target, h.Epoch, h.Lost, h.Established
	hello.Plaintext = m.offersPlaintext(via)
	return hello
}

// offersPlaintext is never true through a relay, which could then read.
func (m *Manager) offersPlaintext(via string) bool { return m.cfg.Plaintext && via == "" }

func (c *conn) path() session.Path {
	switch {
	case c.rdma != nil:
		return session.Path{Kind: session.RDMA}
	case c.via == "":
		return session.Path{Kind: session.TCP}
	}
	return session.Path{Kind: session.Relayed, Via: c.via}
}

// refuse answers a hello. The connection is closed next, so errors do not matter.
func (m *Manager) refuse(c *conn, why weftv1.LinkRefusal) {
	answer := m.hello(weftv1.LinkPurpose_LINK_PURPOSE_UNSPECIFIED)
	answer.Refusal = why
	_ = c.send(answer)
}

// refuseKind is refuse for a link that this node cannot make.
func (m *Manager) refuseKind(c *conn, why error) {
	answer := m.hello(weftv1.LinkPurpose_LINK_PURPOSE_UNSPECIFIED)
	answer.Refusal, answer.Detail = weftv1.LinkRefusal_LINK_REFUSAL_KIND, fault.From(why).Append(nil)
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
// wants it. attempt is 0 unless this agent dialled, and that hello is the answer.
func (m *Manager) negotiate(c *conn, theirs *weftv1.LinkHello, attempt uint64) {
	dialled := attempt != 0
	hello := session.Hello{Epoch: theirs.GetEpoch(), Source: theirs.GetSourceIncarnation(), Target: theirs.GetTargetIncarnation(), Lost: theirs.GetLostLink(), Established: theirs.GetEstablished()}
	answer := func(mine session.Hello) error {
		if dialled {
			return nil
		}
		return c.send(m.sessionHello(mine, c.via))
	}
	offer := func(id session.ConnID) session.Event {
		return session.Offered{Conn: id, Hello: hello, Path: c.path(), Attempt: attempt}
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
			return session.Chosen{Conn: id, Epoch: hello.Epoch, Number: choice.GetNumber(), Path: c.path()}
		}
		if adopted, ok := m.submit(c.peer, chosen).(session.Adopt); ok {
			m.adopt(c, theirs, adopted, nil)
		}
	}
}

// adopt makes a link of c, or reports that link down if c has failed with err.
func (m *Manager) adopt(c *conn, theirs *weftv1.LinkHello, adopted session.Adopt, err error) {
	secure := c.secure
	if m.offersPlaintext(c.via) && theirs.GetPlaintext() {
		secure = nil
	}
	var l link.Link
	switch {
	case err != nil:
	case c.rdma != nil:
		l, c.rdma = c.rdma, nil
	default:
		l, err = tcp.NewLink(c.raw, secure)
	}
	if err != nil {
		m.deliver(c.peer, session.LinkDown{Epoch: adopted.Hello.Epoch, Number: adopted.Number, Cause: err.Error()})
		return
	}
	m.attach(c.peer, c.via, adopted, l)
}
