package rdma

import (
	"encoding/binary"
	"math"
	"net/netip"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

// paramsVersion changes with the layout of params, of the rings or of a notice.
const paramsVersion = 1

// params is what one end of a link tells the other. It is encoded as the
// version's byte and then these fields, big-endian.
type params struct {
	GID      [16]byte
	LID      uint16
	GIDType  device.GIDType
	PKey     device.PKey
	MTU      qp.MTU
	QPN, PSN uint32
	// Reads is how many reads and atomics this end can serve at once.
	Reads           uint8
	MaxMessageBytes uint32
	CoherentAtomics bool
	// The shared area.
	Addr uint64
	Key  uint32
}

func (p params) encode() []byte {
	b, _ := binary.Append([]byte{paramsVersion}, binary.BigEndian, p) // fails only for a type of no fixed size
	return b
}

func parseParams(b []byte) (params, error) {
	var p params
	if len(b) > 0 && b[0] != paramsVersion {
		return p, fault.New(fault.Version, "the peer's RDMA link has version %d and ours has %d; run the same release on both nodes", b[0], paramsVersion)
	}
	if want := 1 + binary.Size(p); len(b) != want {
		return p, corrupt("its parameters take %d bytes, not %d", len(b), want)
	}
	if _, err := binary.Decode(b[1:], binary.BigEndian, &p); err != nil {
		return p, corrupt("%v", err)
	}
	return p, p.check()
}

func (p params) check() error {
	switch {
	case !p.MTU.Valid():
		return corrupt("its MTU is %d", p.MTU)
	case p.QPN < 2 || p.QPN >= qp.MaxNumber: // 0 and 1 are the kernel's, and the last means multicast
		return corrupt("its queue pair number is %d", p.QPN)
	case p.PSN > qp.MaxNumber:
		return corrupt("its sequence number is %d", p.PSN)
	case p.Reads == 0:
		return corrupt("it serves no reads")
	case p.MaxMessageBytes < ringBytes:
		return corrupt("its largest message has %d bytes, and a link needs %d", p.MaxMessageBytes, ringBytes)
	case p.Addr > math.MaxUint64-sharedBytes:
		return corrupt("its ring is at %#x", p.Addr)
	}
	return nil
}

func (p params) addr() netip.Addr { return netip.AddrFrom16(p.GID).Unmap() }

// reaches says why the two ports cannot talk, if their parameters show it.
func (p params) reaches(peer params) error {
	switch {
	case p.GIDType != peer.GIDType:
		return fault.New(fault.Unreachable, "this RDMA port speaks %v and the peer's %v: choose ports and GIDs of one kind", p.GIDType, peer.GIDType)
	case p.GIDType == device.RoCEv2 && p.addr().Is4() != peer.addr().Is4():
		return fault.New(fault.Unreachable, "the GID %v cannot reach the peer's %v: choose GIDs of one IP version", p.addr(), peer.addr())
	case !p.PKey.Admits(peer.PKey):
		return fault.New(fault.Permission, "the P_Key %#04x cannot talk to the peer's %#04x: put both ports in one partition, at least one as a full member",
			uint16(p.PKey), uint16(peer.PKey))
	}
	return nil
}
