package management

import (
	"encoding/binary"
	"fmt"
	"sync"
)

// A datagram is a header and a body. Numbers are little-endian. The transport
// keeps its length and names its source.
//
//	0  u8   format
//	1  u8   kind
//	2  u8   class
//	3  u8   version of the class
//	4  u64  transaction
//	12      body
const (
	format      = 1
	headerBytes = 12

	// maxDatagramBytes is the most that a Transport must carry.
	maxDatagramBytes = 4096
	// maxBodyBytes bounds a request and an answer.
	maxBodyBytes = maxDatagramBytes - headerBytes
)

type kind uint8

const (
	kindRequest kind = iota + 1
	kindAnswer
	// kindUnbound says that nothing is bound to the request's class and version.
	kindUnbound
	// kindRefused has the responder's reason as its body.
	kindRefused
)

// Class names what a request asks, and the version of its bodies.
type Class struct{ ID, Version uint8 }

func (c Class) String() string {
	return fmt.Sprintf("management class %d, version %d", c.ID, c.Version)
}

type datagram struct {
	kind        kind
	class       Class
	transaction uint64
	body        []byte
}

func (d datagram) appendTo(b []byte) []byte {
	b = append(b, format, byte(d.kind), d.class.ID, d.class.Version)
	return append(binary.LittleEndian.AppendUint64(b, d.transaction), d.body...)
}

// parse returns a datagram whose body is part of b.
func parse(b []byte) (d datagram, ok bool) {
	if len(b) < headerBytes || len(b) > maxDatagramBytes || b[0] != format || kind(b[1]) < kindRequest || kind(b[1]) > kindRefused {
		return d, false
	}
	return datagram{kind(b[1]), Class{b[2], b[3]}, binary.LittleEndian.Uint64(b[4:]), b[headerBytes:]}, true
}

// A buffer holds any datagram, with its length if it travels on a stream.
type buffer [lengthBytes + maxDatagramBytes]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func takeBuffer() *buffer { return buffers.Get().(*buffer) }

func (b *buffer) release() { buffers.Put(b) }
