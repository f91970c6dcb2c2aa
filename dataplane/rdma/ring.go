package rdma

import "github.com/weftfabric/weft/dataplane/fault"

// Each end of a link has one registered area that the peer can reach, and one
// that it cannot:
//
//	shared:  | inbound ring, ringBytes | the word that probes read |
//	private: | outbound ring, ringBytes | a word for each of opSlots |
//
// A writer copies bytes into its outbound ring, and an RDMA write takes them to
// the same offset of the peer's inbound ring. The rings hold nothing but the
// stream. All else travels in the write's immediate word, a notice:
//
//	| kind, 2 bits | position in the stream modulo 2³⁰, 30 bits |
//
// So nothing that steers this end lies in memory that the peer can change.
const (
	ringBytes    = 512 << 10
	wordBytes    = 8
	sharedBytes  = ringBytes + 4096 // a whole page, which keeps the other ring aligned
	privateBytes = ringBytes + opSlots*wordBytes

	// creditBytes is how much a reader frees before it says so.
	creditBytes = ringBytes / 4

	positionMask = 1<<30 - 1
)

// A notice is the immediate word of a write.
type notice uint32

const (
	noticeData   notice = 1 << 30 // the stream has been written up to the position
	noticeCredit notice = 2 << 30 // the stream has been read up to the position
	noticeEnd    notice = 3 << 30 // the stream ends at the position
)

func (n notice) kind() notice { return n &^ positionMask }

func (n notice) at(position uint64) notice { return n | notice(position&positionMask) }

// since is how far n's position is ahead of an earlier one.
func (n notice) since(position uint64) uint64 { return (uint64(n) - position) & positionMask }

// rings is the two directions of a stream. Positions count bytes from its start.
type rings struct {
	in, out []byte

	// credited <= read <= arrived <= credited + ringBytes
	credited, read, arrived uint64
	// freed <= written <= freed + ringBytes
	freed, written uint64
	// ended is set once the peer has closed.
	ended bool
}

// hear takes a notice from the peer. Each must make progress, which bounds how
// many a peer can send while this end does nothing.
func (r *rings) hear(n notice) error {
	if r.ended {
		return corrupt("it wrote after the end of its stream")
	}
	switch n.kind() {
	case noticeData:
		more := n.since(r.arrived)
		if room := r.credited + ringBytes - r.arrived; more == 0 || more > room {
			return corrupt("it announced %d bytes where it had room for %d", more, room)
		}
		r.arrived += more
	case noticeCredit:
		more := n.since(r.freed)
		if owed := r.written - r.freed; more == 0 || more > owed {
			return corrupt("it gave credit for %d bytes where it owed %d", more, owed)
		}
		r.freed += more
	case noticeEnd:
		if n.since(r.arrived) != 0 {
			return corrupt("it ended its stream at the wrong place")
		}
		r.ended = true
	default:
		return corrupt("it sent the unknown notice %#x", uint32(n))
	}
	return nil
}

func corrupt(format string, args ...any) error {
	return fault.New(fault.Corrupt, "the peer broke the protocol of the RDMA link: "+format, args...)
}

func (r *rings) unread() uint64 { return r.arrived - r.read }

// take copies bytes that have arrived into bufs.
func (r *rings) take(bufs [][]byte) int {
	start := r.read
	for _, buf := range bufs {
		for len(buf) > 0 && r.read < r.arrived {
			offset := r.read % ringBytes
			n := copy(buf, r.in[offset:min(ringBytes, offset+r.arrived-r.read)])
			buf = buf[n:]
			r.read += uint64(n)
		}
	}
	return int(r.read - start)
}

// credit returns the notice to send, if enough has been read for one.
func (r *rings) credit() (notice, bool) {
	if r.read-r.credited < creditBytes {
		return 0, false
	}
	r.credited = r.read
	return noticeCredit.at(r.read), true
}

func (r *rings) room() uint64 { return r.freed + ringBytes - r.written }

// put copies into the outbound ring as much of bufs as the peer has room for.
func (r *rings) put(bufs [][]byte) int {
	start := r.written
	for _, buf := range bufs {
		for len(buf) > 0 && r.room() > 0 {
			offset := r.written % ringBytes
			n := copy(r.out[offset:min(ringBytes, offset+r.room())], buf)
			buf = buf[n:]
			r.written += uint64(n)
		}
	}
	return int(r.written - start)
}
