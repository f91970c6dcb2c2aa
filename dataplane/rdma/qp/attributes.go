package qp

import (
	"fmt"
	"strings"
	"time"
)

// Attribute is a set of attributes. The bits are those of ibv_qp_attr_mask.
type Attribute uint32

// The attributes. Each has the field of the same name in Values.
const (
	// CurrentState tells the driver the state that the move starts from, and has no field.
	CurrentState Attribute = 1 << 1
	// NotifyDrained asks for an event once the send queue has drained, and has no field.
	NotifyDrained      Attribute = 1 << 2
	AccessRights       Attribute = 1 << 3
	PKeyIndex          Attribute = 1 << 4
	Port               Attribute = 1 << 5
	QKey               Attribute = 1 << 6
	Path               Attribute = 1 << 7
	PathMTU            Attribute = 1 << 8
	AckTimeout         Attribute = 1 << 9
	RetryCount         Attribute = 1 << 10
	RNRRetryCount      Attribute = 1 << 11
	ReceivePSN         Attribute = 1 << 12
	InitiatorDepth     Attribute = 1 << 13
	RNRTimer           Attribute = 1 << 15
	SendPSN            Attribute = 1 << 16
	ResponderResources Attribute = 1 << 17
	RemoteQPN          Attribute = 1 << 20
)

var attributeNames = map[Attribute]string{
	CurrentState: "current state", NotifyDrained: "drain notice", AccessRights: "access rights", PKeyIndex: "P_Key index",
	Port: "port", QKey: "Q_Key", Path: "address", PathMTU: "MTU", AckTimeout: "ACK time-out", RetryCount: "retry count",
	RNRRetryCount: "RNR retry count", ReceivePSN: "receive PSN", InitiatorDepth: "initiator depth", RNRTimer: "RNR timer",
	SendPSN: "send PSN", ResponderResources: "responder resources", RemoteQPN: "remote QPN",
}

func (a Attribute) String() string {
	var names []string
	for ; a != 0; a &= a - 1 {
		name, ok := attributeNames[a&-a]
		if !ok {
			name = fmt.Sprintf("attribute %#x", uint32(a&-a))
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

// Access is a set of rights to memory. The bits are those of ibv_access_flags.
type Access uint32

// The rights. Memory that a peer may change needs LocalWrite too.
const (
	LocalWrite Access = 1 << iota
	RemoteWrite
	RemoteRead
	RemoteAtomic
)

// MTU is the payload of one packet in bytes.
type MTU uint16

// Valid reports whether m is 256, 512, 1024, 2048 or 4096.
func (m MTU) Valid() bool { return m >= 256 && m <= 4096 && m&(m-1) == 0 }

// Timeout is n in an ACK time-out of 4.096 µs × 2ⁿ. Zero means never.
type Timeout uint8

// Duration returns the time-out, or 0 for never.
func (t Timeout) Duration() time.Duration {
	if t == 0 {
		return 0
	}
	return 4096 * time.Nanosecond << t
}

const (
	// MaxNumber is the largest packet sequence number and queue-pair number.
	MaxNumber = 1<<24 - 1
	// RetryForever is the RNR retry count that never gives up. Soft-RoCE reads
	// a retry count so too.
	RetryForever = 7
	// maxTimer is the largest code of an ACK time-out and of an RNR timer.
	maxTimer = 31
)

// Address is the way from a local port to a remote one.
type Address struct {
	// Port and GIDIndex are local.
	Port, GIDIndex uint8
	// GID is remote. Packets have a routing header unless it is zero.
	GID [16]byte
	// LID is remote, and only InfiniBand has one.
	LID                                  uint16
	ServiceLevel, TrafficClass, HopLimit uint8
}

// Values holds a value for each attribute.
type Values struct {
	AccessRights Access
	PKeyIndex    uint16
	Port         uint8
	QKey         uint32
	Path         Address
	PathMTU      MTU
	RemoteQPN    uint32

	SendPSN, ReceivePSN       uint32
	AckTimeout                Timeout
	RetryCount, RNRRetryCount uint8
	// RNRTimer is InfiniBand's code: 1 is 0.01 ms, 12 is 0.64 ms, 31 is 492 ms and 0 is 655 ms.
	RNRTimer uint8
	// InitiatorDepth and ResponderResources bound the reads and atomics in
	// flight, outwards and inwards.
	InitiatorDepth, ResponderResources uint8
}

// outOfRange returns the attributes whose values no device takes.
func (v Values) outOfRange() (bad Attribute) {
	for attribute, ok := range map[Attribute]bool{
		AccessRights:  v.AccessRights < RemoteAtomic<<1,
		Port:          v.Port != 0,
		Path:          v.Path.Port != 0 && v.Path.ServiceLevel < 16 && (v.Path.LID != 0 || v.Path.GID != [16]byte{}),
		PathMTU:       v.PathMTU.Valid(),
		RemoteQPN:     v.RemoteQPN <= MaxNumber,
		SendPSN:       v.SendPSN <= MaxNumber,
		ReceivePSN:    v.ReceivePSN <= MaxNumber,
		AckTimeout:    v.AckTimeout <= maxTimer,
		RNRTimer:      v.RNRTimer <= maxTimer,
		RetryCount:    v.RetryCount <= RetryForever,
		RNRRetryCount: v.RNRRetryCount <= RetryForever,
	} {
		if !ok {
			bad |= attribute
		}
	}
	return bad
}
