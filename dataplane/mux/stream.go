package mux

import (
	"github.com/weftfabric/weft/dataplane/doorbell"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/shm"
)

// Streams queue only while the outbox is short. Bulk stops sooner (throttle.go), so
// that small frames always find room. Its limits count only up to the end of the
// last turn, so a flood of small frames cannot starve it.
const (
	// smallBytes is the most that is not bulk.
	smallBytes = 4 << 10

	smallUnsentBytes = 2 << 20
	smallWindowBytes = 16 << 20
	// maxQueuedBytes ends a session. Only frames that cannot wait, such as opens
	// and closes, take the outbox past its windows.
	maxQueuedBytes = 64 << 20
)

// A stream is one end of a channel or an import, or an open in progress.
type stream interface {
	doorbell.Source
	base() *strand
	// handle acts on a frame, and reports false if it breaks the protocol.
	handle(h header, payload []byte) bool
	// peerClosed acts on the last frame that the peer sends for the stream.
	peerClosed(reason *fault.Error)
	// release lets go of all that the stream holds. Only strand.end calls it.
	release(reason *fault.Error)
}

// A dataSink is a stream that takes data frames.
type dataSink interface {
	// expected returns how many bytes of data may come now.
	expected() int
	// place returns where the next n bytes go, or nil to drop them. It is good
	// until the pump does anything else.
	place(n int) []byte
	// filled reports that n bytes were placed or dropped.
	filled(n int)
}

// A strand is what all streams have in common, and their default behaviour.
type strand struct {
	m      *Mux
	id     streamID
	self   stream
	bell   *doorbell.Bell
	ended  bool
	queued bool // in Mux.queue
	// lentUntil is where the last span that the stream lent ends.
	lentUntil uint64
}

// add makes s the stream with that id, in place of any other.
func (m *Mux) add(id streamID, s stream) {
	*s.base() = strand{m: m, id: id, self: s, bell: m.set.Add(s)}
	m.streams[id] = s
}

func (s *strand) base() *strand                  { return s }
func (s *strand) Poll() bool                     { return false }
func (s *strand) Arm()                           {}
func (s *strand) handle(header, []byte) bool     { return false }
func (s *strand) peerClosed(reason *fault.Error) { s.end(reason) }

// close ends the stream at both ends.
func (s *strand) close(reason *fault.Error) {
	if !s.ended {
		s.m.emitFault(frameClose, s.id, reason)
		s.end(reason)
	}
}

// end ends the stream at this end.
func (s *strand) end(reason *fault.Error) {
	s.ended = true
	delete(s.m.streams, s.id)
	s.reclaim()
	s.self.release(reason)
}

// admit reports whether the stream may queue a frame of about that size now. If
// not, it is polled when its turn comes.
func (s *strand) admit(bytes int) bool {
	m := s.m
	if bytes <= smallBytes && m.out.unsent() < smallUnsentBytes && m.out.unacked() < smallWindowBytes {
		return true
	}
	if m.roomForBulk() && (m.queue.len() == 0 || m.turn == s) {
		m.turnEnd, m.lastTurn = m.out.end+uint64(bytes), s.id
		return true
	}
	if !s.queued {
		s.queued = true
		m.queue.push(s)
	}
	return false
}

func (m *Mux) roomForBulk() bool {
	unsent, window := m.throttle.limits()
	return m.turnEnd < m.out.sent+unsent && m.turnEnd < m.out.acked+window
}

// giveTurns polls the streams that wait for room, oldest first, while there is some.
func (m *Mux) giveTurns() (worked bool) {
	for n := m.queue.len(); n > 0 && m.roomForBulk(); n-- {
		m.turn = *m.queue.at(0)
		m.queue.pop()
		m.turn.queued = false
		m.turn.bell.Heat()
		m.turn.self.Poll()
		m.turn, worked = nil, true
	}
	return worked
}

// sendPiece queues the start of data, which lies in region, if there is room. It
// returns how many bytes it queued.
func (s *strand) sendPiece(region *shm.Region, data []byte) int {
	m := s.m
	data = data[:min(len(data), m.throttle.pieceBytes())]
	switch {
	case !s.admit(len(data)):
		return 0
	case len(data) <= smallBytes:
		m.emitBytes(frameData, s.id, data)
	default:
		m.putHeader(m.out.reserve(headerBytes), header{kind: frameData, stream: s.id, length: len(data)})
		m.out.lend(s.id, region, data)
		s.lentUntil = m.out.end
	}
	return len(data)
}

// lending reports whether the outbox may yet read the stream's memory.
func (s *strand) lending() bool { return s.lentUntil > s.m.out.acked }

// reclaim makes sure that the outbox will not read the stream's memory.
func (s *strand) reclaim() {
	if s.lending() {
		s.m.out.reclaim(s.id)
		s.lentUntil = 0
	}
}

func (m *Mux) putHeader(b []byte, h header) {
	h.put(b)
	m.stats.FramesSent++
}

// emit queues a frame and returns its payload, which the caller fills at once.
func (m *Mux) emit(h header) []byte {
	b := m.out.reserve(headerBytes + h.length)
	m.putHeader(b, h)
	return b[headerBytes:]
}

func (m *Mux) emitBytes(kind frameKind, id streamID, payload []byte) {
	copy(m.emit(header{kind: kind, stream: id, length: len(payload)}), payload)
}

func (m *Mux) emitWord(kind frameKind, id streamID, word uint64) {
	le.PutUint64(m.emit(header{kind: kind, stream: id, length: 8}), word)
}

func (m *Mux) emitFault(kind frameKind, id streamID, reason *fault.Error) {
	m.emitBytes(kind, id, reason.Append(nil))
}
