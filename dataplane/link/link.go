// Package link defines the transport that carries a session between two
// agents. It is not API.
package link

// Kind names a transport, as operators see it.
type Kind string

// The transports.
const (
	TCP  Kind = "tcp"
	TLS  Kind = "tls"
	Unix Kind = "unix"
	RDMA Kind = "rdma"
)

// Interest is a set of conditions to wait for.
type Interest uint32

// The conditions. A link that has failed meets both.
const (
	Readable Interest = 1 << iota
	Writable
)

// A Link is an ordered stream of bytes each way. No method blocks, and none
// keeps the caller's buffers. After an error the link is of no further use, and
// any of the bytes that it had taken may have been lost.
//
// One goroutine at a time may call Read, Write, Flush and Notify. Any goroutine
// may call the rest.
//
// A transport that can do more, such as one-sided operations in hardware, offers
// that as a further interface, which its user finds by type assertion.
type Link interface {
	// Read fills bufs in order with bytes that have arrived. It returns 0 and
	// no error when there are none, and io.EOF once the peer has closed.
	Read(bufs [][]byte) (int, error)

	// Write takes as many bytes of bufs, in order, as it has room for. It may
	// hold some of them back for Flush.
	Write(bufs [][]byte) (int, error)

	// Flush sends bytes that Write held back, and reports whether none remain.
	// It costs nothing when there were none.
	Flush() (done bool, err error)

	// Notify has wake called once, from any goroutine, when one of the
	// conditions holds. It replaces an earlier request. Calls may be spurious,
	// and wake must not block.
	Notify(when Interest, wake func()) error

	// Close drops the link, without waiting for the peer to read. Further calls
	// do nothing.
	Close() error

	// Kind names the transport.
	Kind() Kind

	// Addr is the address of the far end.
	Addr() string
}
