package device

import (
	"net/netip"

	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

// Device is what an adapter says of itself.
type Device struct {
	Name string
	// Err says why the device could not be read, if so.
	Err    error
	Limits Limits
	Ports  []Port
}

// Limits are a device's capacities.
type Limits struct {
	Atomics Atomics
	// RegionBytes bounds one registration.
	RegionBytes uint64
	// QueueDepth, SharedQueueDepth and CompletionDepth bound the entries of one
	// queue. SharedQueueDepth is 0 without shared receive queues.
	QueueDepth, SharedQueueDepth, CompletionDepth int
	// InitiatorDepth and ResponderResources bound the qp.Values of those names.
	InitiatorDepth, ResponderResources uint8
	// MulticastGroups is 0 without multicast.
	MulticastGroups int
}

// Atomics says among whom a device's atomic operations are atomic. The numbers
// are those of ibv_atomic_cap.
type Atomics uint8

// The scopes.
const (
	NoAtomics     Atomics = iota
	DeviceAtomics         // among this device's operations only
	GlobalAtomics         // with the CPU too
)

// Port is one port of a device, with its tables.
type Port struct {
	// Number starts at 1.
	Number uint8
	Active bool
	// Ethernet is false for InfiniBand.
	Ethernet bool
	LID      uint16
	// MTU is the active one.
	MTU qp.MTU
	// MessageBytes bounds one work request.
	MessageBytes uint32
	// GIDs has the entries in use, by rising index.
	GIDs []GID
	// PKeys is the whole table.
	PKeys []PKey
}

// GID is an entry of a port's address table.
type GID struct {
	Index uint8
	Value [16]byte
	Type  GIDType
	// Interface is the network interface of a RoCE entry.
	Interface string
}

// Addr returns the entry as an IP address, which for RoCE v2 it is.
func (g GID) Addr() netip.Addr { return netip.AddrFrom16(g.Value).Unmap() }

// GIDType is the protocol of a GID. The numbers are those of ibv_gid_type.
type GIDType uint8

// The protocols.
const (
	InfiniBand GIDType = iota
	RoCEv1
	RoCEv2
)

func (t GIDType) String() string {
	switch t {
	case InfiniBand:
		return "InfiniBand"
	case RoCEv1:
		return "RoCE v1"
	case RoCEv2:
		return "RoCE v2"
	}
	return "unknown protocol"
}

// PKey is a partition's number in 15 bits, under a bit for full membership.
type PKey uint16

const (
	fullMember       PKey = 0x8000
	defaultPartition PKey = 0x7fff
)

func (k PKey) partition() PKey { return k &^ fullMember }

// Admits reports whether ports with the two keys can talk: they share a
// partition, and at least one is a full member.
func (k PKey) Admits(other PKey) bool {
	return k.partition() != 0 && k.partition() == other.partition() && (k|other)&fullMember != 0
}
