// Package fault is the error that crosses process and host boundaries with its
// cause intact. It is not API: applications see it as weft.Error.
package fault

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// Code is the cause of a failure. The numbers are part of the wire formats.
type Code uint8

// The causes. Package weft documents each beside its exported twin.
const (
	Internal Code = iota + 1
	NoAgent
	UnknownNode
	Unreachable
	NotFound
	NameTaken
	OutOfRange
	Permission
	Revoked
	Stale
	Corrupt
	Closed
	SessionEnded
	PeerGone
	Invalid
	NoMemory
	Limit
	Version
	WouldBlock
	TooLarge
	ShortBuffer
	MailboxFull
	NoHandler
	Refused
	NotMappable
	Misuse
	Mismatch
)

// MaxMessageBytes bounds the text of an encoded Error.
const MaxMessageBytes = 1024

// Error is a failure with a cause that a program can act on.
type Error struct {
	Code Code `json:"code"`
	// Node is the node that failed or refused, if one did.
	Node string `json:"node,omitempty"`
	// Message states the cause and, where there is one, the remedy.
	Message string `json:"message"`
	// Uncertain is true when the operation may have happened all the same.
	Uncertain bool `json:"uncertain,omitempty"`
}

// New returns an Error with a formatted message.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// From returns the Error in err's chain, or wraps err's text as Internal.
// From(nil) is nil.
func From(err error) *Error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return &Error{Code: Internal, Message: err.Error()}
}

// Has reports whether err's chain holds an Error with the code.
func Has(err error, code Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}

// At returns a copy of e that names node, unless e names one already.
func (e *Error) At(node string) *Error {
	c := *e
	if c.Node == "" {
		c.Node = node
	}
	return &c
}

// Maybe returns a copy of e that says the operation may have happened.
func (e *Error) Maybe() *Error {
	c := *e
	c.Uncertain = true
	return &c
}

func (e *Error) Error() string {
	text := e.Message
	if e.Node != "" {
		text = "node " + e.Node + ": " + text
	}
	if e.Uncertain {
		text += " (the operation may have happened)"
	}
	return text
}

// Append encodes e after b: code, flags, the node's length, the node, the
// message. Long text is cut.
func (e *Error) Append(b []byte) []byte {
	var flags byte
	if e.Uncertain {
		flags = 1
	}
	node := e.Node[:min(len(e.Node), 255)]
	b = append(b, byte(e.Code), flags, byte(len(node)))
	b = append(b, node...)
	return append(b, e.Message[:min(len(e.Message), MaxMessageBytes)]...)
}

// Parse decodes what Append wrote. Bytes that are no Error decode as Corrupt.
// A peer chose the text, so control characters are dropped from it.
func Parse(b []byte) *Error {
	if len(b) < 3 {
		return New(Corrupt, "the peer sent a malformed error")
	}
	code, flags, nodeLen, rest := Code(b[0]), b[1], int(b[2]), b[3:]
	if code == 0 || nodeLen > len(rest) || len(rest)-nodeLen > MaxMessageBytes {
		return New(Corrupt, "the peer sent a malformed error")
	}
	return &Error{Code: code, Uncertain: flags&1 != 0, Node: printable(rest[:nodeLen]), Message: printable(rest[nodeLen:])}
}

func printable(b []byte) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return -1
		}
		return r
	}, strings.ToValidUTF8(string(b), ""))
}
