// Package verbs is a thin layer over libibverbs. All but the types of work
// requests, completions and events needs the build tag rdma, and cgo.
//
// Objects close in the reverse order of their making, and Close must not run
// beside another call on the same object, except to interrupt a Wait or a
// NextEvent. All else is safe for concurrent use. Posting and polling take one
// cgo call a batch and allocate nothing. Errors are *fault.Errors.
//
// It is not API.
package verbs

import (
	"fmt"
	"structs"
	"unsafe"
)

// RoutingHeaderBytes precede the payload of each UD receive, and count in its length.
const RoutingHeaderBytes = 40

// MulticastQPN is the remote queue pair of a send to a multicast group.
const MulticastQPN = 0xffffff

// Span is a range of local registered memory.
type Span struct {
	_           structs.HostLayout
	Address     uint64
	Length, Key uint32
}

// AddressOf returns the address of b, which must not be on a goroutine's stack.
// Mapped and registered memory never is.
func AddressOf(b []byte) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(b)))) }

// Op is what a send request does. The numbers are those of ibv_wr_opcode.
type Op uint32

// The operations. UD has only the sends.
const (
	OpWrite Op = iota
	OpWriteImmediate
	OpSend
	OpSendImmediate
	OpRead
	OpCompareSwap
	OpFetchAdd
)

// Flags modify a send request. The bits are those of ibv_send_flags.
type Flags uint32

// The flags.
const (
	// Fence waits for earlier reads and atomics.
	Fence Flags = 1 << iota
	// Signaled asks for a completion on success too. Only a completion frees the
	// queue's entries up to its own.
	Signaled
	Solicited
	// Inline copies the bytes during the post, and ignores the span's key.
	Inline
)

// Destination names an address handle in a SendRequest.
type Destination uint64

// SendRequest is one entry for a send queue.
type SendRequest struct {
	_  structs.HostLayout
	ID uint64
	// Local is the source, or takes what a read or an atomic returns. It may be empty.
	Local Span
	Op    Op
	Flags Flags
	// RemoteAddress and RemoteKey are for writes, reads and atomics.
	RemoteAddress uint64
	RemoteKey     uint32
	Immediate     uint32
	// CompareOrAdd and Swap are for atomics.
	CompareOrAdd, Swap uint64
	// To, RemoteQPN and QKey are for UD.
	To              Destination
	RemoteQPN, QKey uint32
}

// ReceiveRequest is one entry for a receive queue. Local may be empty.
type ReceiveRequest struct {
	_     structs.HostLayout
	ID    uint64
	Local Span
}

// Completion ends a request. Unless Status is Success, only ID, Status,
// VendorError and QPN count.
type Completion struct {
	_                   structs.HostLayout
	ID                  uint64
	Status              Status
	VendorError         uint32
	Kind                Kind
	Bytes               uint32
	Immediate           uint32
	QPN                 uint32
	SourceQPN           uint32 // UD only
	SourceLID           uint16 // UD only
	HasImmediate, Route bool   // Route: a UD receive's routing header is valid
}

// Kind is what completed. The numbers are those of ibv_wc_opcode.
type Kind uint32

// The kinds.
const (
	Sent Kind = iota
	Written
	Read
	Swapped
	Added
	Received Kind = 128
	// ReceivedWrite is a peer's OpWriteImmediate, which takes a receive request.
	ReceivedWrite Kind = 129
)

// Status is how a request ended. The numbers are those of ibv_wc_status.
type Status uint32

// The statuses that RC and UD give.
const (
	Success              Status = 0
	LocalLengthError     Status = 1
	LocalOperationError  Status = 2
	LocalProtectionError Status = 4
	Flushed              Status = 5
	BadResponse          Status = 7
	LocalAccessError     Status = 8
	RemoteInvalidRequest Status = 9
	RemoteAccessError    Status = 10
	RemoteOperationError Status = 11
	RetriesExceeded      Status = 12
	RNRRetriesExceeded   Status = 13
)

var statusNames = map[Status]string{
	Success: "success", LocalLengthError: "local length error", LocalOperationError: "local operation error",
	LocalProtectionError: "local protection error", Flushed: "flushed", BadResponse: "bad response",
	LocalAccessError: "local access error", RemoteInvalidRequest: "the peer found the request invalid",
	RemoteAccessError: "remote access error", RemoteOperationError: "remote operation error",
	RetriesExceeded: "the peer acknowledged none of the retries", RNRRetriesExceeded: "the peer had no receive posted",
}

func (s Status) String() string { return nameOr(statusNames[s], "completion status", uint32(s)) }

// Event is an asynchronous event of a device.
type Event struct {
	Type EventType
	// Port is 0 unless the event is a port's, and QPN unless it is a queue pair's.
	Port uint8
	QPN  uint32
}

// EventType says what happened. The numbers are those of ibv_event_type.
type EventType uint32

// The events.
const (
	EventCQError EventType = iota
	EventQPFatal
	EventQPRequestError
	EventQPAccessError
	EventEstablished
	EventSendQueueDrained
	EventPathMigrated
	EventPathMigrationError
	EventDeviceFatal
	EventPortActive
	EventPortError
	EventLIDChange
	EventPKeyChange
	EventSubnetManagerChange
	EventSRQError
	EventSRQLimit
	EventLastReceive
	EventReregister
	EventGIDChange
)

var eventNames = map[EventType]string{
	EventCQError: "completion queue error", EventQPFatal: "fatal queue-pair error", EventQPRequestError: "invalid request from the peer",
	EventQPAccessError: "access violation by the peer", EventEstablished: "communication established",
	EventSendQueueDrained: "send queue drained", EventPathMigrated: "path migrated", EventPathMigrationError: "path migration failed",
	EventDeviceFatal: "device failed or removed", EventPortActive: "port up", EventPortError: "port down", EventLIDChange: "LID changed",
	EventPKeyChange: "P_Key table changed", EventSubnetManagerChange: "subnet manager changed", EventSRQError: "shared receive queue error",
	EventSRQLimit: "shared receive queue low", EventLastReceive: "last receive taken", EventReregister: "subnet manager asks to register again",
	EventGIDChange: "GID table changed",
}

func (t EventType) String() string { return nameOr(eventNames[t], "event", uint32(t)) }

func nameOr(name, noun string, number uint32) string {
	if name == "" {
		return fmt.Sprintf("%s %d", noun, number)
	}
	return name
}
