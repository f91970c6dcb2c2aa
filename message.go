package weft

import (
	"fmt"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/wire"
	"github.com/weftfabric/weft/internal/access"
)

// Message is what channels carry. All its parts are optional.
type Message struct {
	// Event and Type are what a [Match] selects by. A Type below 256 also selects
	// the receiver's [Handler], if it has one.
	Event, Type uint32
	// Words are up to 16 arguments.
	Words []uint32
	// Body may have any length.
	Body []byte
	// WordElement and BodyElement say what the words and the body hold. See
	// [PutWords] and [PutBody].
	WordElement, BodyElement Element

	// From is who sent a received message, as the agents vouch. Do not change it.
	// For a reply, only its Node and Epoch are set.
	From *Peer
	// Origin is the node that a forwarded message first came from, as its
	// forwarder says, and otherwise empty.
	Origin string

	loan loan
}

// Peer is the process at the other end of a channel.
type Peer struct {
	_ keyed

	Node string
	// Epoch is that of the session that carries the channel, or zero on one host.
	Epoch     uint64
	UID, GID  uint32
	Namespace string
	// ServiceAccount is empty outside Kubernetes.
	ServiceAccount string
}

func peerOf(id access.Identity, epoch uint64) Peer {
	return Peer{Node: id.Node, Epoch: epoch, UID: id.UID, GID: id.GID, Namespace: id.Namespace, ServiceAccount: id.ServiceAccount}
}

// Match selects messages in a mailbox. A message matches if the events are
// equal, and either type is zero or the two types share a bit.
type Match struct{ Event, Type uint32 }

func (m Match) accepts(event, typ uint32) bool {
	return event == m.Event && (m.Type == 0 || typ == 0 || m.Type&typ != 0)
}

// String describes the message for debugging, with the start of its body.
func (m *Message) String() string {
	const shownBytes = 32
	text := fmt.Sprintf("event=%d type=%#x words=%v body[%d]=%.*q", m.Event, m.Type, m.Words, len(m.Body), shownBytes, m.Body)
	if m.WordElement != ElementRaw || m.BodyElement != ElementRaw {
		text += fmt.Sprintf(" elements=%v,%v", m.WordElement, m.BodyElement)
	}
	if m.From != nil {
		text += fmt.Sprintf(" from=%s epoch=%d", m.From.Node, m.From.Epoch)
	}
	if m.Origin != "" {
		text += fmt.Sprintf(" origin=%q", m.Origin)
	}
	return text
}

// Release gives a body that came by [Channel.Lend] back to its sender; it must
// not be touched afterwards. For any other message it does nothing, so a
// receiver that takes loans calls it on all.
func (m *Message) Release() {
	if l := m.loan; l.region != nil {
		m.Body, m.loan = l.own, loan{}
		l.end()
	}
}

// envelope returns the envelope of a message to be sent.
func (m *Message) envelope() (wire.Envelope, error) {
	if len(m.Words) > wire.MaxWords {
		return wire.Envelope{}, failure(fault.TooLarge, "the message has %d words: put all but %d in its body", len(m.Words), wire.MaxWords)
	}
	if m.WordElement != ElementRaw || m.BodyElement != ElementRaw {
		if err := m.checkElements(); err != nil {
			return wire.Envelope{}, err
		}
	}
	return wire.Envelope{Words: m.Words, WordElement: uint8(m.WordElement), BodyElement: uint8(m.BodyElement), Length: uint64(len(m.Body))}, nil
}

// fill sets all but the body of a received message, reusing its words' memory.
func (m *Message) fill(tag uint64, e *wire.Envelope, from *Peer) {
	m.Event, m.Type = wire.Untag(tag)
	m.Words = append(m.Words[:0], e.Words...)
	m.WordElement, m.BodyElement = Element(e.WordElement), Element(e.BodyElement)
	m.From, m.Origin = from, e.Origin
}

// appendPiece adds a piece to a body that its sender says will reach length. The
// memory grows with what has come, so a mere claim costs no more than trustedBytes.
func appendPiece(body, piece []byte, length uint64) []byte {
	const trustedBytes, growth = 1 << 20, 16
	if need := uint64(len(body) + len(piece)); need > uint64(cap(body)) {
		for length > trustedBytes && length/growth >= need {
			length /= growth
		}
		body = append(make([]byte, 0, length), body...)
	}
	return append(body, piece...)
}

// defaultMaxBody is the default limit on a body that the library allocates for.
const defaultMaxBody = 1 << 30

func bodyTooLarge(length uint64, limit int64) *fault.Error {
	return fault.New(fault.TooLarge, "a body of %d bytes is over its receiver's limit of %d: raise the receiver's MaxBody", length, limit)
}
