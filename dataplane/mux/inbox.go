package mux

import (
	"fmt"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
)

// stagingBytes holds the longest frame that is parsed whole, and more.
const stagingBytes = 2 * maxPayloadBytes

// An inbox is the state of the incoming byte stream. It knows nothing of links,
// so it carries over from one to the next.
type inbox struct {
	received     uint64 // bytes of the stream so far
	acknowledged uint64 // the last count queued for the peer

	staged []byte // the start of a frame that is not yet whole
	// readAhead limits a read into staged. It is short while bulk data comes,
	// which is then read into its place instead, and grows when it is reached.
	readAhead int

	// The data frame that is part way through, if dataLeft is above 0. Then
	// nothing is staged.
	dataLeft   int
	dataStream streamID
}

func newInbox() inbox { return inbox{staged: make([]byte, 0, stagingBytes), readAhead: smallBytes} }

// readFrames reads l once, and acts on all that came.
func (m *Mux) readFrames(l link.Link) (int, error) {
	in := &m.in
	sink, place := m.dataPlace(in.dataLeft)
	ahead := in.staged[len(in.staged):min(len(in.staged)+in.readAhead, cap(in.staged))]
	n, err := l.Read(append(m.vectors[:0], place, ahead))
	m.vectors[0] = nil
	if n == 0 {
		return 0, err
	}
	in.received += uint64(n)
	placed := min(n, len(place))
	if placed > 0 {
		in.dataLeft -= placed
		sink.filled(placed)
	}
	if n-placed == len(ahead) {
		in.readAhead = min(4*in.readAhead, stagingBytes)
	}
	in.staged = in.staged[:len(in.staged)+n-placed]
	if used := m.parse(in.staged); used > 0 {
		in.staged = in.staged[:copy(in.staged, in.staged[used:])]
	}
	return n, err
}

// dataPlace returns who takes the next n bytes of the present data frame, and
// where. It asks anew each time, since the memory can move or the stream end in
// mid-frame. Without a place the bytes are dropped.
func (m *Mux) dataPlace(n int) (dataSink, []byte) {
	if n > 0 {
		if sink, ok := m.streams[m.in.dataStream].(dataSink); ok {
			return sink, sink.place(n)
		}
	}
	return nil, nil
}

// parse acts on the frames in b, and returns how many bytes it is done with.
func (m *Mux) parse(b []byte) (used int) {
	in := &m.in
	for m.err == nil && used < len(b) {
		rest := b[used:]
		if in.dataLeft > 0 {
			n := min(in.dataLeft, len(rest))
			if sink, place := m.dataPlace(n); sink != nil {
				copy(place, rest)
				sink.filled(n)
			}
			in.dataLeft -= n
			used += n
			continue
		}
		if len(rest) < headerBytes {
			break
		}
		h, ok := parseHeader(rest)
		bulk := h.kind == frameData && h.length > smallBytes
		if ok && !bulk && len(rest) < headerBytes+h.length {
			break
		}
		used += headerBytes
		m.stats.FramesReceived++
		if ok && h.kind == frameData {
			ok = m.beginData(h)
		} else if ok {
			ok = m.dispatch(h, b[used:used+h.length])
			used += h.length
		}
		if !ok {
			m.corrupt(fmt.Sprintf("a frame of kind %d and %d bytes is malformed, out of turn or beyond its credit", h.kind, h.length))
		}
	}
	return used
}

func (m *Mux) beginData(h header) bool {
	m.in.dataLeft, m.in.dataStream = h.length, h.stream
	if h.length > smallBytes {
		m.in.readAhead = smallBytes
	}
	s := m.streams[h.stream]
	if s == nil {
		return m.existed(h.stream)
	}
	sink, ok := s.(dataSink)
	return ok && h.length <= sink.expected()
}

// dispatch acts on a whole frame, and reports false if it breaks the protocol.
func (m *Mux) dispatch(h header, payload []byte) bool {
	switch h.kind {
	case frameAck:
		received, ok := parseWord(payload)
		if !ok || received > m.out.sent {
			return false
		}
		m.out.release(received)
		return true
	case framePing, framePong:
		return m.takeEcho(h.kind, payload)
	case frameGoodbye:
		m.err = m.parseFault(payload)
		m.detach()
		return true
	case frameOpenChannel, frameOpenImport:
		return m.takeOpen(h, payload)
	case frameReturned:
		m.keyReturned(h.stream)
		return len(payload) == 0 && !h.stream.openedHere() && m.existed(h.stream)
	default:
		s := m.streams[h.stream]
		if s == nil {
			if h.kind == frameWithdrawn {
				m.emitBytes(frameReturned, h.stream, nil)
			}
			return m.existed(h.stream) // the frame crossed this end's close
		}
		if h.kind == frameClose {
			s.peerClosed(m.parseFault(payload))
			return true
		}
		return s.handle(h, payload)
	}
}

func (m *Mux) existed(id streamID) bool {
	if id.openedHere() {
		return id > 1 && id <= m.lastOpened
	}
	return id > 0 && id <= m.lastTaken
}

func (m *Mux) parseFault(payload []byte) *fault.Error { return fault.Parse(payload).At(m.config.Peer) }
