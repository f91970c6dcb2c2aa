package management

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"sync"

	"github.com/weftfabric/weft/dataplane/rdma"
)

// Over RDMA, a datagram is cut into packets of the path's MTU. Numbers are
// little-endian.
//
//	0   u8   packetToAnswerer or packetToAsker
//	1   u8   flags: the datagram's first packet, its last
//	2   u64  pairing: the start of the secret's SHA-256
//	10  u64  sequence number, from 1 in each direction
//	18       part of the datagram
//	-16      HMAC-SHA-256 of all before it, cut short
const (
	packetHeaderBytes = 18
	macBytes          = 16
	secretBytes       = 32

	flagFirst, flagLast = 1, 2
)

type packetKind uint8

const (
	packetToAnswerer packetKind = iota + 1
	packetToAsker
	// packetAnnouncement has another layout: see neighbours.go.
	packetAnnouncement
)

// A pairingID names one end of a pairing, by the packets that it takes.
type pairingID struct {
	kind   packetKind
	number uint64
}

func pairingOf(packet []byte) (id pairingID, ok bool) {
	if len(packet) < packetHeaderBytes+macBytes {
		return id, false
	}
	return pairingID{packetKind(packet[0]), binary.LittleEndian.Uint64(packet[2:])}, true
}

// A seal is one end of a pairing: it signs what goes out, and verifies what comes in.
type seal struct {
	id pairingID

	sending sync.Mutex
	signer  hash.Hash
	sent    uint64

	// Only the port's goroutine uses the rest.
	verifier hash.Hash
	received uint64
	partial  []byte // nil unless a datagram has begun, and lost no packet
}

func newSeal(secret []byte, takes packetKind) *seal {
	digest := sha256.Sum256(secret)
	return &seal{
		id:     pairingID{takes, binary.LittleEndian.Uint64(digest[:])},
		signer: hmac.New(sha256.New, secret), verifier: hmac.New(sha256.New, secret),
	}
}

func mac(h hash.Hash, b []byte) []byte {
	h.Reset()
	h.Write(b)
	return h.Sum(nil)[:macBytes]
}

func (s *seal) send(datagram []byte, to rdma.DatagramPeer) {
	s.sending.Lock()
	defer s.sending.Unlock()
	b := takeBuffer()
	defer b.release()
	for flags := byte(flagFirst); len(datagram) > 0; flags = 0 {
		n := min(len(datagram), to.PacketBytes()-packetHeaderBytes-macBytes)
		if n == len(datagram) {
			flags |= flagLast
		}
		s.sent++
		packet := append(b[:0], byte(packetToAnswerer+packetToAsker-s.id.kind), flags)
		packet = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(packet, s.id.number), s.sent)
		packet, datagram = append(packet, datagram[:n]...), datagram[n:]
		if to.Send(append(packet, mac(s.signer, packet)...)) != nil {
			return // as if the network had lost it
		}
	}
}

// open returns the datagram that a packet completes, if any. A packet is genuine
// if the other end signed it, after every packet taken so far.
func (s *seal) open(packet []byte) (datagram []byte, genuine bool) {
	if id, ok := pairingOf(packet); !ok || id != s.id {
		return nil, false
	}
	signed, sequence := packet[:len(packet)-macBytes], binary.LittleEndian.Uint64(packet[10:])
	if !hmac.Equal(mac(s.verifier, signed), packet[len(signed):]) || sequence <= s.received {
		return nil, false
	}
	flags, part := packet[1], signed[packetHeaderBytes:]
	switch {
	case flags&flagFirst != 0:
		s.partial = append([]byte{}, part...)
	case s.partial != nil && sequence == s.received+1 && len(s.partial)+len(part) <= maxDatagramBytes:
		s.partial = append(s.partial, part...)
	default:
		s.partial = nil
	}
	if s.received = sequence; flags&flagLast != 0 {
		datagram, s.partial = s.partial, nil
	}
	return datagram, true
}
