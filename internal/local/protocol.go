// Package local is the exchange between a client and its host's agent, which
// sets things up and passes descriptors. No data travels over it.
// docs/local-protocol.md describes it for clients in other languages.
package local

import (
	"encoding/json"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/access"
)

// Preface is what a client sends first. It tells this exchange from gRPC.
const Preface = "WEFT"

// Version changes only when old and new can no longer talk. Unknown fields are
// ignored, so additions need no new one.
const Version = 1

// Kind is what a name stands for. Each kind has names of its own.
type Kind string

// The kinds.
const (
	KindSegment  Kind = "segment"
	KindEndpoint Kind = "endpoint"
)

// Op is what a Request asks for.
type Op string

// The operations, with the descriptors that they take and return.
const (
	// OpHello comes first. It returns the lock that keeps the client's names.
	OpHello Op = "hello"
	// OpPublish makes or updates a name, and ends a freeze. A segment's takes
	// the memory, the status page and, optionally, a read-only descriptor of the
	// memory; the first returns the agent's tether.
	OpPublish Op = "publish"
	// OpFreeze holds back a segment's new imports and the agent's own access to
	// it. The reply follows the notice of every earlier import.
	OpFreeze    Op = "freeze"
	OpUnpublish Op = "unpublish"
	// OpRestored frees the names that were kept over a restart and have not been
	// published again.
	OpRestored Op = "restored"
	// OpImport returns the memory and the status page if the reply says Mapped,
	// and otherwise a port's socket and memory. A tether to the exporter follows
	// if it is on this host and the request does not say Follow.
	OpImport Op = "import"
	// OpRelease says that an import on this host has ended. It only feeds the
	// events and the count of importers.
	OpRelease Op = "release"
	// OpDial takes a port's memory and returns its socket.
	OpDial Op = "dial"
	OpPing Op = "ping"
	// OpTrace asks how Node is reached. Its reply is opaque to this package.
	OpTrace Op = "trace"
	// OpJoin waits until the group Name is full. Its reply to an OpCancel comes
	// once the place is free again.
	OpJoin Op = "join"
	// OpSelect lists the nodes that a Selector picks.
	OpSelect Op = "select"
	// OpQuotas lists the quotas of the client's identity, and their use.
	OpQuotas Op = "quotas"
	// OpCount adds Bytes to the agent's count of traffic within its host.
	OpCount Op = "count"
	// OpCancel abandons the request with the same ID, and has no reply.
	OpCancel Op = "cancel"
)

// CountInterval is the time between a client's counts while it has any to send.
const CountInterval = time.Second

// Request is a frame from a client.
type Request struct {
	ID uint64 `json:"id"`
	Op Op     `json:"op"`
	Target
	Hello       *Hello       `json:"hello,omitempty"`
	Publication *Publication `json:"publication,omitempty"`
	Join        *Join        `json:"join,omitempty"`
	Selector    *Selector    `json:"selector,omitempty"`
	Bytes       uint64       `json:"bytes,omitempty"`
}

// Target is the name that a request is about.
type Target struct {
	Kind Kind `json:"kind,omitempty"`
	// Node is empty to look the name up.
	Node string `json:"node,omitempty"`
	// Namespace is empty for the client's own.
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Wait waits for the name to be published.
	Wait bool `json:"wait,omitempty"`
	// Follow is the publication whose moved memory an importer wants.
	Follow uint64 `json:"follow,omitempty"`
	// Circuit asks for an endpoint that takes byte streams, not messages.
	Circuit bool `json:"circuit,omitempty"`
	// NoRelay forbids carrying the channel or import through a relay.
	NoRelay bool `json:"no_relay,omitempty"`
}

// Hello is a client's greeting, and the agent's answer.
type Hello struct {
	Version int `json:"version"`
	// Secret is chosen by the client. Shown again after the agent has restarted,
	// it gives the client its names back.
	Secret   string          `json:"secret,omitempty"`
	Identity access.Identity `json:"identity,omitzero"`
}

// Publication is one publishing of a name.
type Publication struct {
	// ID is random, and tells it from others of the same name.
	ID    uint64   `json:"id"`
	Allow []string `json:"allow,omitempty"`
	// Generation is what the status page shows while this memory is current.
	Generation uint64 `json:"generation,omitempty"`
	// Exposed says that importers may have this memory from an earlier connection.
	Exposed bool `json:"exposed,omitempty"`
}

// RevokedByAdmin is what the importers of a segment are told.
func RevokedByAdmin(name string) *fault.Error {
	return fault.New(fault.Revoked, "an admin has revoked segment %q: weft events shows who; import it again if its owner publishes it anew", name)
}

// A segment's status page is written by its exporter alone:
//
//	0  u64  the generation of the current memory, from 1; or StatusRevoked
//	8  u64  how many signals the exporter has sent
const (
	StatusBytes            = 4096
	StatusGenerationOffset = 0
	StatusSignalsOffset    = 8
	StatusRevoked          = 1<<64 - 1
)

// Reply is a frame from the agent: the answer to a request, or with ID zero a
// Notice.
type Reply struct {
	ID        uint64          `json:"id"`
	Error     *fault.Error    `json:"error,omitempty"`
	Hello     *Hello          `json:"hello,omitempty"`
	Grant     *Grant          `json:"grant,omitempty"`
	Notice    *Notice         `json:"notice,omitempty"`
	RoundTrip time.Duration   `json:"round_trip_ns,omitempty"`
	Roster    *Roster         `json:"roster,omitempty"`
	Nodes     []string        `json:"nodes,omitempty"`
	Quotas    []Quota         `json:"quotas,omitempty"`
	Trace     json.RawMessage `json:"trace,omitempty"`
}

// Quota is how much of something an identity may have, and has.
type Quota struct {
	Name string `json:"name"`
	// Flag is the option of weft agent that sets Limit.
	Flag  string `json:"flag"`
	Limit int64  `json:"limit"`
	Used  int64  `json:"used"`
}

// Grant is the answer to an import or a dial.
type Grant struct {
	Node string `json:"node"`
	// Epoch is the session's, or zero on one host.
	Epoch       uint64 `json:"epoch,omitempty"`
	Publication uint64 `json:"publication"`
	Size        int64  `json:"size,omitempty"`
	Writable    bool   `json:"writable,omitempty"`
	Mapped      bool   `json:"mapped,omitempty"`
	Generation  uint64 `json:"generation,omitempty"`
}

// Notice tells an owner of a connect. An endpoint's comes with a port's socket
// and memory; a segment's with a tether, unless the importer follows a move.
type Notice struct {
	Publication uint64          `json:"publication"`
	Peer        access.Identity `json:"peer"`
	Epoch       uint64          `json:"epoch,omitempty"`
	// Holds is what the importer can do with the descriptor that it was given.
	Holds access.Right `json:"holds,omitempty"`
	// Signals is the status page's count at the time of the import.
	Signals uint64 `json:"signals,omitempty"`
	// Revoked says that this is no connect: an admin has revoked the segment.
	Revoked bool `json:"revoked,omitempty"`
}
