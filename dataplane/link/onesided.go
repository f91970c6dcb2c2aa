package link

import "errors"

// ErrRevoked is in the chain of the error, at both ends, of a link that was
// reset because an operation used a dead key, or went beyond a live key's rights
// or bounds. The path itself is sound, and a new link over it will work.
var ErrRevoked = errors.New("a remote key was refused, which resets the link")

// MaxOpBytes bounds the length of an Op.
const MaxOpBytes = 1 << 30

// Access is a set of rights to a Region. Any Region can be the source of a write.
type Access uint8

// The rights. All but RemoteRead need memory that this process can write.
const (
	// LocalWrite lets the Region be the destination of this end's reads.
	LocalWrite Access = 1 << iota
	RemoteRead
	RemoteWrite
	RemoteAtomic
)

// Remote is a place in the peer's memory, with the key that opens it. Add to
// Addr to move within a Region.
type Remote struct {
	Addr uint64
	Key  uint32
}

// A Region is memory that is registered with one link.
type Region interface {
	// Remote is what the peer needs to reach the first byte. The key is good on
	// this link only.
	Remote() Remote

	// Close kills the key: once it returns nil, the device no longer touches the
	// memory, and an operation that still uses it resets the link. It may be
	// slow. Any goroutine may call it, again, and after the link's Close.
	Close() error
}

// Verb says what an Op does.
type Verb uint8

// The verbs.
const (
	Read Verb = iota + 1
	Write
	FetchAdd
	CompareSwap
)

// An Op is one operation on the peer's memory.
type Op struct {
	// ID comes back in the Completion.
	ID     uint64
	Verb   Verb
	Remote Remote

	// A read or a write moves Length bytes, at Offset in Local.
	Local          Region
	Offset, Length int

	// An atomic acts on an aligned 64-bit word. Operand is what it adds, or
	// what it stores if the word equals Compare.
	Operand, Compare uint64
}

// A Completion is the outcome of an Op.
type Completion struct {
	ID uint64
	// Old is the word as an atomic found it.
	Old uint64
	// Err is nil if the operation is done: a write is then visible to the peer's
	// CPU. Otherwise the link has failed, and the operation may have happened
	// in whole or in part. The one whose key was refused has a fault.Revoked;
	// the rest have the link's error.
	Err error
}

// OneSided is a Link whose device reads and writes the peer's memory.
//
// Post and Poll belong to the goroutine that calls Read and Write. They neither
// block nor allocate. Notify counts a waiting Completion as Readable. Close
// closes every Region, and when it returns no operation is in progress.
type OneSided interface {
	Link

	// Register pins memory, which must lie outside Go's heap and stay mapped
	// until the Region or the link is closed. It may be slow: any goroutine may
	// call it, and it does not hold up the rest. Its failure leaves the link sound.
	Register(memory []byte, access Access) (Region, error)

	// Post starts as many of ops as it has room for, and returns how many. There
	// is always room for one when every Completion has been polled. They take
	// effect in order. An error is about ops[n], which was not started: either
	// it is malformed (fault.Invalid), or the link has failed.
	Post(ops []Op) (n int, err error)

	// Poll fills done with the outcomes of operations, in the order of posting.
	// Each has exactly one, even if the link fails or is closed. The link's
	// error is returned only after all of them, with n = 0.
	Poll(done []Completion) (n int, err error)

	// CoherentAtomics reports whether the devices at both ends do atomics that
	// are atomic with respect to the CPU's too. If not, Post refuses atomics and
	// Register refuses RemoteAtomic.
	CoherentAtomics() bool
}
