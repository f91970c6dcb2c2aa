package wire

import (
	"encoding/binary"

	"github.com/weftfabric/weft/dataplane/ring"
)

// The records of a channel. Agents carry them unread, so this protocol is
// between the two applications' libraries.
//
//	Requests lane
//	  Datagram  tag: event and type; body: the message's body
//	  Message   tag: event and type; body: an envelope, then any inline body
//	  Resize    tag: an id; body: u32 depth. Answered by an Outcome
//	  Part      tag: offset and whole length; body: bytes of the next Parted message's body
//	Control lane
//	  Piece     tag: the transfer; body: the next bytes of a pulled body
//	  Abort     tag: the transfer, whose sender has given up
//	Replies lane
//	  Reply     as Message, with the id of the request
//	  Piece     the next bytes of the last Reply, if that is Streamed
//	  Outcome   tag: an id; body: nothing for success, or an encoded fault.Error
//	  Pull      tag: the id of a Streamed message; body: u64 transfer
//	  Return    tag: the region of a Lent message, whose tally awaited its return
//	  Allowance tag: the longest body that may be Parted. First in the lane, and again to lower it
const (
	Datagram ring.Kind = iota + 1
	Message
	Resize
	Piece
	Abort
	Reply
	Outcome
	Pull
	Return
	Part
	Allowance
)

// Tag packs a message's event and type.
func Tag(event, typ uint32) uint64 { return uint64(event) | uint64(typ)<<32 }

// Untag is the inverse of Tag.
func Untag(tag uint64) (event, typ uint32) { return uint32(tag), uint32(tag >> 32) }

// MaxPartedBytes is the most that an endpoint allows a Parted body, which bounds what a
// channel can make it hold outside the mailbox.
const MaxPartedBytes = 128 << 10

// PartTag packs where a part begins in its body, and the length of all of that.
func PartTag(offset, length uint32) uint64 { return Tag(offset, length) }

// UntagPart is the inverse of PartTag.
func UntagPart(tag uint64) (offset, length uint64) {
	low, high := Untag(tag)
	return uint64(low), uint64(high)
}

// Flags say how a message travels and what its sender expects.
type Flags uint8

const (
	// Answer asks for a handler, and for its Reply or else an Outcome.
	Answer Flags = 1 << iota
	// Sync asks for an Outcome once a receiver has taken the message.
	Sync
	// Streamed leaves the body out. A request's waits to be pulled, and is
	// acknowledged as if Sync.
	Streamed
	// Lent puts the body at Offset in the shared Region.
	Lent
	// Placed has the body written at Offset in the receiver's segment.
	Placed
	// Parted leaves out the start of the body, which Part records have brought.
	Parted

	allFlags = Parted<<1 - 1
)

// MaxWords is the most words in a message.
const MaxWords = 16

// The layout of an envelope. Numbers are little-endian.
//
//	 0  flags          u8
//	 1  words          u8   how many follow
//	 2  elements       u8   of the body in the low four bits, of the words above
//	 3  origin length  u8
//	 4  region         u32
//	 8  id             u64
//	16  length         u64  of the body
//	24  offset         u64
//	32  the words, then the origin
const envelopeBytes = 32

// Envelope is all of a message but its event, type and body.
type Envelope struct {
	Flags                    Flags
	BodyElement, WordElement uint8
	Region                   uint32
	ID, Length, Offset       uint64
	Words                    []uint32
	// Origin is the node that a forwarded message first came from.
	Origin string
}

// Bytes returns the envelope's encoded length.
func (e *Envelope) Bytes() int { return envelopeBytes + 4*len(e.Words) + len(e.Origin) }

// Append encodes the envelope after b. It must have at most MaxWords words, and
// an origin of at most 255 bytes.
func (e *Envelope) Append(b []byte) []byte {
	b = append(b, byte(e.Flags), byte(len(e.Words)), e.BodyElement&15|e.WordElement<<4, byte(len(e.Origin)))
	b = binary.LittleEndian.AppendUint32(b, e.Region)
	b = binary.LittleEndian.AppendUint64(b, e.ID)
	b = binary.LittleEndian.AppendUint64(b, e.Length)
	b = binary.LittleEndian.AppendUint64(b, e.Offset)
	for _, word := range e.Words {
		b = binary.LittleEndian.AppendUint32(b, word)
	}
	return append(b, e.Origin...)
}

// Parse decodes the body of a Datagram, Message or Reply record, reusing the
// memory of e.Words. It returns the inline body, which still lies in record,
// and false if the record is malformed.
func (e *Envelope) Parse(kind ring.Kind, record []byte) (inline []byte, ok bool) {
	if kind == Datagram {
		*e = Envelope{Length: uint64(len(record)), Words: e.Words[:0]}
		return record, true
	}
	if len(record) < envelopeBytes {
		return nil, false
	}
	head := [envelopeBytes]byte(record)
	words, originEnd := int(head[1]), envelopeBytes+4*int(head[1])+int(head[3])
	*e = Envelope{
		Flags: Flags(head[0]), BodyElement: head[2] & 15, WordElement: head[2] >> 4,
		Region: binary.LittleEndian.Uint32(head[4:]), ID: binary.LittleEndian.Uint64(head[8:]),
		Length: binary.LittleEndian.Uint64(head[16:]), Offset: binary.LittleEndian.Uint64(head[24:]),
		Words: e.Words[:0],
	}
	if words > MaxWords || originEnd > len(record) || e.Flags&^allFlags != 0 || int64(e.Length) < 0 {
		return nil, false
	}
	for i := range words {
		e.Words = append(e.Words, binary.LittleEndian.Uint32(record[envelopeBytes+4*i:]))
	}
	e.Origin = string(record[envelopeBytes+4*words : originEnd])
	inline = record[originEnd:]
	switch {
	case e.Flags&Lent != 0:
		return nil, e.Flags == Lent && len(inline) == 0
	case e.Flags&Streamed != 0:
		return nil, len(inline) == 0 && e.Flags&Parted == 0
	case e.Flags&Parted != 0:
		return inline, uint64(len(inline)) < e.Length
	default:
		return inline, uint64(len(inline)) == e.Length
	}
}

// Loan is the envelope of a Lent message that has no words, elements or origin.
type Loan struct {
	Region         uint32
	Offset, Length uint64
}

// LoanBytes is the length of a Loan's record.
const LoanBytes = envelopeBytes

// Put encodes the loan as Envelope.Append would.
func (l Loan) Put(record *[LoanBytes]byte) {
	binary.LittleEndian.PutUint64(record[:], uint64(Lent)|uint64(l.Region)<<32)
	binary.LittleEndian.PutUint64(record[8:], 0)
	binary.LittleEndian.PutUint64(record[16:], l.Length)
	binary.LittleEndian.PutUint64(record[24:], l.Offset)
}

// ParseLoan decodes the body of a Message record, if it is a Loan.
func ParseLoan(record []byte) (Loan, bool) {
	if len(record) != LoanBytes {
		return Loan{}, false
	}
	le := binary.LittleEndian
	head := le.Uint64(record)
	return Loan{Region: uint32(head >> 32), Length: le.Uint64(record[16:]), Offset: le.Uint64(record[24:])}, uint32(head) == uint32(Lent)
}
