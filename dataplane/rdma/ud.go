package rdma

import (
	"context"
	"encoding/binary"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

// A DatagramPort is a UD queue pair. Its packets may be lost, and anyone on the
// network can read or forge them. Any goroutine may call its methods.
type DatagramPort interface {
	// Address is what another port passes to Dial.
	Address() []byte
	// Dial sends nothing, but may take a second to find the neighbour.
	Dial(address []byte) (DatagramPeer, error)
	// Announce sends a packet to every DatagramPort that multicast reaches. It
	// does nothing where there is no multicast.
	Announce(packet []byte) error
	// Serve passes on packets, which take must not keep, until ctx ends, the port
	// fails or the host's ports change. Then it frees the port and its peers, and
	// returns why. It must be called once.
	Serve(ctx context.Context, take func(packet []byte)) error
}

// OpenDatagrams makes a DatagramPort on the best port. The caller must Serve it.
func (f *Fabric) OpenDatagrams() (DatagramPort, error) {
	changed := f.Changed()
	usable, err := f.Choices()
	if err != nil {
		return nil, err
	}
	return openUD(usable[0], changed)
}

// A DatagramPeer is the way to another DatagramPort.
type DatagramPeer interface {
	// PacketBytes is the most that Send takes: the lower MTU, so at least 256.
	PacketBytes() int
	// Send returns once the device has sent the packet.
	Send(packet []byte) error
	Close()
}

// A datagramAddress is these fields in order, little-endian.
type datagramAddress struct {
	GID  [16]byte
	QPN  uint32
	LID  uint16
	MTU  qp.MTU
	PKey device.PKey
	Type device.GIDType
}

func (a datagramAddress) encode() []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, a) // fails only for a type of no fixed size
	return b
}

// peer decodes the address of a port that a can reach.
func (a datagramAddress) peer(b []byte) (to datagramAddress, err error) {
	n, err := binary.Decode(b, binary.LittleEndian, &to)
	here, there := device.GID{Value: a.GID}.Addr(), device.GID{Value: to.GID}.Addr()
	switch {
	case err != nil || n != len(b) || !to.MTU.Valid() || to.QPN < 2 || to.QPN >= qp.MaxNumber || there.IsMulticast() || there.IsUnspecified():
		return to, fault.New(fault.Corrupt, "the peer's RDMA datagram address is malformed")
	case a.Type != to.Type || here.Is4() != there.Is4():
		return to, fault.New(fault.Unreachable, "%v at %v cannot reach %v at %v: choose ports and GIDs of one kind", a.Type, here, to.Type, there)
	case !a.PKey.Admits(to.PKey):
		return to, fault.New(fault.Unreachable, "the P_Keys %#04x and %#04x cannot talk: use one partition, with a full member", uint16(a.PKey), uint16(to.PKey))
	}
	return to, nil
}
