package mux

import (
	"encoding/binary"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
)

// The format of a session. Numbers are little-endian.
//
// Each way, a link starts with a greeting. Once an end has read the other's, it
// goes on with the session's byte stream from the offset that it read there.
//
//	0  magic     "WMUX"
//	4  version   u32
//	8  received  u64  bytes of the other end's stream that this end has
//
// The byte stream is a run of frames, and a link may end anywhere in one.
//
//	 0  kind    u8
//	 1  lane    u8   of records, resize and credit
//	 2  zero    u16
//	 4  length  u32  of the payload
//	 8  stream  u64  the sender's id for it; odd if the sender opened it
//	16  payload
//
// The payloads:
//
//	ack          u64 received; also the heartbeat
//	goodbye      a fault.Error; ends the session
//	openChannel  u32 depth of each lane, then the request
//	openImport   the request
//	accept       the reply
//	close        a fault.Error; refuses, abandons or ends the stream
//
//	records      one or more of: u24 length, u8 kind, u64 tag, body
//	resize       u32 depth; takes a cell of the old ring, and starts a generation
//	credit       u32 cells, u32 generation of the ring that they are cells of
//
//	op           u8 kind, u8 atomic operation, u8 width, u8 zero, u32 length,
//	             u64 offset, u64 operand, u64 expected
//	data         a piece of the last put, or of the oldest unanswered get
//	done         u64 an atomic's result; answers the oldest operation
//	failed       a fault.Error; the same
//	signalled    u64 number of the exporter's signals
//
//	key          u64 received, as in the sender's greeting on the link that the
//	             key is for, u64 address, u64 size, u32 key, u32 link.Access
//	withdrawn    nothing; the importer must stop using the key
//	returned     nothing; answers withdrawn, even if the stream has ended
//
//	ping         u64 any number; asks for a pong
//	pong         u64 the ping's number
const (
	magic   = "WMUX"
	version = 1

	greetingBytes     = 16
	headerBytes       = 16
	geometryBytes     = 4 * int(port.Lanes)
	recordHeaderBytes = 12
	opBytes           = 32
	keyBytes          = 32

	// maxPayloadBytes bounds every frame but data. It fits a ring's longest record.
	maxPayloadBytes = 128 << 10
	// pieceBytes bounds a data frame.
	pieceBytes = 256 << 10

	// maxRequestBytes bounds the request and the reply of an open.
	maxRequestBytes = 64 << 10
)

type frameKind uint8

const (
	frameAck frameKind = iota + 1
	frameGoodbye
	frameOpenChannel
	frameOpenImport
	frameAccept
	frameClose
	frameRecords
	frameResize
	frameCredit
	frameOp
	frameData
	frameDone
	frameFailed
	frameSignalled
	frameKey
	frameWithdrawn
	frameReturned
	framePing
	framePong
	frameKinds
)

var le = binary.LittleEndian

// A streamID is odd at the end that opened the stream, and one less at the
// other. It is never used twice. 0 and 1 are no stream.
type streamID uint64

func (id streamID) openedHere() bool { return id&1 != 0 }

func putGreeting(b []byte, received uint64) {
	copy(b, magic)
	le.PutUint32(b[4:], version)
	le.PutUint64(b[8:], received)
}

func parseGreeting(b []byte) (theirVersion uint32, received uint64, ok bool) {
	return le.Uint32(b[4:]), greetedCount(b), string(b[:len(magic)]) == magic
}

func greetedCount(greeting []byte) uint64 { return le.Uint64(greeting[8:]) }

type header struct {
	kind   frameKind
	lane   port.Lane
	length int
	stream streamID // this end's id
}

func (h header) put(b []byte) {
	le.PutUint32(b, uint32(h.kind)|uint32(h.lane)<<8)
	le.PutUint32(b[4:], uint32(h.length))
	le.PutUint64(b[8:], uint64(h.stream))
}

func parseHeader(b []byte) (header, bool) {
	length := le.Uint32(b[4:])
	h := header{kind: frameKind(b[0]), lane: port.Lane(b[1]), length: int(length), stream: streamID(le.Uint64(b[8:]) ^ 1)}
	fits := length <= maxPayloadBytes
	if h.kind == frameData {
		fits = length > 0 && length <= pieceBytes
	}
	return h, fits && h.kind > 0 && h.kind < frameKinds && h.lane < port.Lanes && le.Uint16(b[2:]) == 0
}

// parseWord decodes the payload of ack, done, signalled, ping and pong.
func parseWord(b []byte) (uint64, bool) {
	if len(b) != 8 {
		return 0, false
	}
	return le.Uint64(b), true
}

func appendGeometry(b []byte, g port.Geometry) []byte {
	for _, cells := range g {
		b = le.AppendUint32(b, uint32(cells))
	}
	return b
}

func parseGeometry(b []byte) (g port.Geometry, rest []byte, ok bool) {
	if len(b) < geometryBytes {
		return g, nil, false
	}
	for lane := range g {
		g[lane] = int(le.Uint32(b[4*lane:]))
	}
	return g, b[geometryBytes:], g.Check() == nil
}

func putRecord(b []byte, kind ring.Kind, tag uint64, body []byte) {
	le.PutUint32(b, uint32(len(body))|uint32(kind)<<24)
	le.PutUint64(b[4:], tag)
	copy(b[recordHeaderBytes:], body)
}

// parseRecord decodes the record at the start of b. Its kind is ring.None if it
// is malformed.
func parseRecord(b []byte) (kind ring.Kind, tag uint64, body []byte) {
	if len(b) < recordHeaderBytes {
		return ring.None, 0, nil
	}
	word := le.Uint32(b)
	kind, end := ring.Kind(word>>24), recordHeaderBytes+int(word&(1<<24-1))
	if kind >= port.Resized || end > len(b) {
		return ring.None, 0, nil
	}
	return kind, le.Uint64(b[4:]), b[recordHeaderBytes:end]
}

const resizeBytes = 4

func putResize(b []byte, depth int) { le.PutUint32(b, uint32(depth)) }

func parseResize(b []byte) (depth int, ok bool) {
	if len(b) != resizeBytes {
		return 0, false
	}
	depth = int(le.Uint32(b))
	return depth, ring.CheckDepth(depth) == nil
}

const creditBytes = 8

func putCredit(b []byte, cells int, generation uint32) {
	le.PutUint32(b, uint32(cells))
	le.PutUint32(b[4:], generation)
}

func parseCredit(b []byte) (cells int, generation uint32, ok bool) {
	if len(b) != creditBytes || le.Uint32(b) > ring.MaxCells {
		return 0, 0, false
	}
	return int(le.Uint32(b)), le.Uint32(b[4:]), true
}

// A key opens a whole segment to the importer's device, on one link.
type key struct {
	greeted uint64
	remote  link.Remote
	size    uint64
	access  link.Access
}

func (k *key) put(b []byte) {
	le.PutUint64(b, k.greeted)
	le.PutUint64(b[8:], k.remote.Addr)
	le.PutUint64(b[16:], k.size)
	le.PutUint32(b[24:], k.remote.Key)
	le.PutUint32(b[28:], uint32(k.access))
}

func parseKey(b []byte) (key, bool) {
	const rights = link.RemoteRead | link.RemoteWrite | link.RemoteAtomic
	if len(b) != keyBytes || le.Uint32(b[28:])&^uint32(rights) != 0 {
		return key{}, false
	}
	k := key{
		greeted: le.Uint64(b), remote: link.Remote{Addr: le.Uint64(b[8:]), Key: le.Uint32(b[24:])},
		size: le.Uint64(b[16:]), access: link.Access(b[28]),
	}
	return k, k.access&link.RemoteRead != 0 && k.size <= uint64(shm.MaxBytes) && k.remote.Addr+k.size >= k.size
}

type opKind uint8

const (
	opPut opKind = iota + 1
	opGet
	opAtomic
	opSignal
)

// An operation is a wire.Op as its target sees it.
type operation struct {
	kind   opKind
	length int    // of a put or get; otherwise 0
	offset uint64 // or the number of signals
	atomic shm.Atomic
}

func (o *operation) put(b []byte) {
	b[0], b[1], b[2], b[3] = byte(o.kind), byte(o.atomic.Op), o.atomic.Width, 0
	le.PutUint32(b[4:], uint32(o.length))
	le.PutUint64(b[8:], o.offset)
	le.PutUint64(b[16:], o.atomic.Operand)
	le.PutUint64(b[24:], o.atomic.Expected)
}

func parseOperation(b []byte) (operation, bool) {
	if len(b) != opBytes || b[3] != 0 || le.Uint32(b[4:]) > wire.MaxSharedBytes {
		return operation{}, false
	}
	o := operation{
		kind: opKind(b[0]), length: int(le.Uint32(b[4:])), offset: le.Uint64(b[8:]),
		atomic: shm.Atomic{Op: shm.AtomicOp(b[1]), Width: b[2], Operand: le.Uint64(b[16:]), Expected: le.Uint64(b[24:])},
	}
	return o, o.kind == opPut || o.kind == opGet || (o.kind == opAtomic || o.kind == opSignal) && o.length == 0
}
