package weft

import (
	"errors"

	"github.com/weftfabric/weft/dataplane/fault"
)

// The causes of an [Error], for use with [errors.Is].
var (
	// ErrNoAgent means that no agent answers on the socket.
	ErrNoAgent = errors.New("no agent")
	// ErrUnknownNode means that the fabric has no node of that name.
	ErrUnknownNode = errors.New("unknown node")
	// ErrUnreachable means that a node, or the controller, cannot be reached now.
	ErrUnreachable = errors.New("unreachable")
	// ErrNotFound means that nothing is published under the name.
	ErrNotFound = errors.New("not found")
	// ErrNameTaken means that the name, a handler's type or a rank is in use.
	ErrNameTaken = errors.New("name taken")
	// ErrOutOfRange means that bytes lie outside the segment.
	ErrOutOfRange = errors.New("out of range")
	// ErrPermission means that the access list does not grant what is needed.
	ErrPermission = errors.New("permission denied")
	// ErrRevoked means that the exporter has taken the segment, or the right, away.
	ErrRevoked = errors.New("revoked")
	// ErrStale means that the segment's exporter has exited, or that it moved the
	// segment during an atomic.
	ErrStale = errors.New("stale")
	// ErrCorrupt means that the peer broke the protocol, and the handle is closed.
	ErrCorrupt = errors.New("corrupt")
	// ErrClosed means that this program has closed the handle.
	ErrClosed = errors.New("closed")
	// ErrSessionEnded means that the handle's session between two nodes is over.
	ErrSessionEnded = errors.New("session ended")
	// ErrPeerGone means that the other process has closed its end or exited.
	ErrPeerGone = errors.New("peer gone")
	// ErrInvalid means that an argument is malformed.
	ErrInvalid = errors.New("invalid argument")
	// ErrNoMemory means that there is no room for the shared memory.
	ErrNoMemory = errors.New("out of memory")
	// ErrLimit means that a limit on how many there may be, or a [Quota], is reached.
	ErrLimit = errors.New("limit reached")
	// ErrVersion means that the peer's version cannot talk to this one.
	ErrVersion = errors.New("incompatible version")
	// ErrWouldBlock means that a try would have had to wait.
	ErrWouldBlock = errors.New("would block")
	// ErrTooLarge means that a message is over a limit on its size.
	ErrTooLarge = errors.New("too large")
	// ErrShortBuffer means that a body does not fit; the message is still there.
	ErrShortBuffer = errors.New("short buffer")
	// ErrMailboxFull means that unmatched messages may be holding a match back.
	ErrMailboxFull = errors.New("mailbox full")
	// ErrNoHandler means that nothing handles the request's type.
	ErrNoHandler = errors.New("no handler")
	// ErrRefused means that a hook vetoed it or a handler failed it.
	ErrRefused = errors.New("refused")
	// ErrNotMappable means that the import has no memory that this process may map.
	ErrNotMappable = errors.New("not mappable")
	// ErrMisuse means that the call is not allowed in this state.
	ErrMisuse = errors.New("misuse")
	// ErrMismatch means that members disagree on a group's size or a barrier's name.
	ErrMismatch = errors.New("mismatch")
)

var causes = map[fault.Code]error{
	fault.NoAgent: ErrNoAgent, fault.UnknownNode: ErrUnknownNode, fault.Unreachable: ErrUnreachable,
	fault.NotFound: ErrNotFound, fault.NameTaken: ErrNameTaken, fault.OutOfRange: ErrOutOfRange,
	fault.Permission: ErrPermission, fault.Revoked: ErrRevoked, fault.Stale: ErrStale, fault.Corrupt: ErrCorrupt,
	fault.Closed: ErrClosed, fault.SessionEnded: ErrSessionEnded, fault.PeerGone: ErrPeerGone, fault.Invalid: ErrInvalid,
	fault.NoMemory: ErrNoMemory, fault.Limit: ErrLimit, fault.Version: ErrVersion, fault.WouldBlock: ErrWouldBlock,
	fault.TooLarge: ErrTooLarge, fault.ShortBuffer: ErrShortBuffer, fault.MailboxFull: ErrMailboxFull,
	fault.NoHandler: ErrNoHandler, fault.Refused: ErrRefused, fault.NotMappable: ErrNotMappable, fault.Misuse: ErrMisuse,
	fault.Mismatch: ErrMismatch,
}

// Error is how a call fails. It wraps one of the Err values of this package, or
// the error of a context that ended after the operation was under way. A context
// that ends before then gives its bare error. A failure of the system that has no
// value here wraps nothing, and later releases may add values.
type Error struct {
	_ extensible

	// Node is the node that failed or refused, if one did.
	Node string
	// Uncertain is true if the operation may have happened, in whole or in part.
	// Otherwise it is known not to have.
	Uncertain bool

	text  string
	cause error
}

// Error states the cause and, where there is one, the remedy.
func (e *Error) Error() string {
	return (&fault.Error{Node: e.Node, Message: e.text, Uncertain: e.Uncertain}).Error()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.cause }

// failure returns an Error that names no node.
func failure(code fault.Code, format string, args ...any) error {
	return wrap(fault.New(code, format, args...), "")
}

// wrap turns a fault into an Error, which names node unless the fault names
// another. It leaves other errors as they are.
func wrap(err error, node string) error {
	if err == nil {
		return nil
	}
	f, ok := errors.AsType[*fault.Error](err)
	if !ok {
		return err
	}
	return &Error{Node: f.At(node).Node, Uncertain: f.Uncertain, text: f.Message, cause: causes[f.Code]}
}

// uncertain is wrap for an operation that may have happened.
func uncertain(err error, node string) error {
	e := Error{Node: node, text: err.Error(), cause: err}
	if known, ok := errors.AsType[*Error](wrap(err, node)); ok {
		e = *known
	}
	e.Uncertain = true
	return &e
}
