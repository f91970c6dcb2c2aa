// Package wire gives meaning to the records in a port's rings: one-sided
// operations in this file, messages in message.go. Its decoders read each
// field once, since a peer can change a record while it is read. It is not API.
package wire

import (
	"encoding/binary"

	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
)

// On an import's port, the importer writes operations to the Requests lane. The
// tag is the offset in the segment, and the bodies are, in little-endian:
//
//	Put        the data
//	Get        u64 length
//	PutShared  u64 length, u64 offset in the region, u32 region
//	GetShared  the same
//	Atomic     u64 operand, u64 expected, u8 operation, u8 width
//	Signal     nothing; the tag is the number of signals
//
// The agent answers each, in order, on the Replies lane, and may put Signalled
// between the answers:
//
//	Done       tag: an atomic's result; body: a Get's data
//	Failed     body: an encoded fault.Error
//	Signalled  tag: the number of the exporter's signals
const (
	Put ring.Kind = iota + 64
	Get
	PutShared
	GetShared
	Atomic
	Signal
	Done
	Failed
	Signalled
)

const (
	// MaxInlineBytes is the most data in a Put or a Get.
	MaxInlineBytes = 2048
	// MaxSharedBytes is the most data in a PutShared or a GetShared.
	MaxSharedBytes = 1 << 20

	getBytes    = 8
	sharedBytes = 20
	atomicBytes = 18
)

// ImportGeometry is the shape of an import's port. Its Control lane is unused.
var ImportGeometry = port.Geometry{512, ring.MinCells, 512}

// Op is a one-sided operation.
type Op struct {
	Kind ring.Kind
	// Offset is where in the segment; for Signal, the number of signals.
	Offset uint64
	// Length is how many bytes a put or get moves.
	Length uint64
	// Data is a Put's data. After ParseOp it lies in the ring.
	Data []byte
	// Region and RegionOffset say where a shared operation's data lies, in
	// memory that the importer shared over the port.
	Region       uint32
	RegionOffset uint64
	Atomic       shm.Atomic
}

// BodyBytes returns the length of the operation's record body.
func (o *Op) BodyBytes() int {
	switch o.Kind {
	case Put:
		return len(o.Data)
	case Get:
		return getBytes
	case PutShared, GetShared:
		return sharedBytes
	case Atomic:
		return atomicBytes
	default:
		return 0
	}
}

// TryWrite publishes the operation, if there is room.
func (o *Op) TryWrite(tx *port.Tx) bool {
	body := tx.Reserve(o.BodyBytes())
	if body == nil {
		return false
	}
	switch o.Kind {
	case Put:
		copy(body, o.Data)
	case Get:
		binary.LittleEndian.PutUint64(body, o.Length)
	case PutShared, GetShared:
		binary.LittleEndian.PutUint64(body, o.Length)
		binary.LittleEndian.PutUint64(body[8:], o.RegionOffset)
		binary.LittleEndian.PutUint32(body[16:], o.Region)
	case Atomic:
		binary.LittleEndian.PutUint64(body, o.Atomic.Operand)
		binary.LittleEndian.PutUint64(body[8:], o.Atomic.Expected)
		body[16], body[17] = byte(o.Atomic.Op), o.Atomic.Width
	}
	tx.Commit(o.Kind, o.Offset, len(body))
	return true
}

// ParseOp decodes a record, and reports false if it is no operation or moves
// more than its kind may. Ranges, rights and alignment are the caller's to check.
func ParseOp(kind ring.Kind, tag uint64, body []byte) (Op, bool) {
	o := Op{Kind: kind, Offset: tag}
	switch {
	case kind == Put:
		o.Data, o.Length = body, uint64(len(body))
		return o, o.Length <= MaxInlineBytes
	case kind == Get && len(body) == getBytes:
		o.Length = binary.LittleEndian.Uint64(body)
		return o, o.Length <= MaxInlineBytes
	case (kind == PutShared || kind == GetShared) && len(body) == sharedBytes:
		o.Length = binary.LittleEndian.Uint64(body)
		o.RegionOffset = binary.LittleEndian.Uint64(body[8:])
		o.Region = binary.LittleEndian.Uint32(body[16:])
		return o, o.Length <= MaxSharedBytes
	case kind == Atomic && len(body) == atomicBytes:
		o.Atomic = shm.Atomic{
			Operand: binary.LittleEndian.Uint64(body), Expected: binary.LittleEndian.Uint64(body[8:]),
			Op: shm.AtomicOp(body[16]), Width: body[17],
		}
		return o, true
	default:
		return o, kind == Signal && len(body) == 0
	}
}
