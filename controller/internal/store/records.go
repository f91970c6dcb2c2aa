package store

import (
	"strconv"
	"time"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// Keys lie under /weft/FABRIC/v1/. No name holds a slash.
const (
	formatVersion = "v1"

	nodesTable     = "nodes"     // nodes/NODE: Node
	ackedTable     = "acked"     // acked/NODE: a number
	sessionsTable  = "sessions"  // sessions/NODE/NODE: Session
	directoryTable = "directory" // directory/NODE/NAMESPACE/NAME/KIND: weftv1.Entry
	eventsTable    = "events"    // events/RANDOM/INDEX: weftv1.EventBatch
	replicasTable  = "replicas"  // replicas/LEASE: empty, held by that lease
	groupsTable    = "groups"    // groups/NAMESPACE/NAME: Group
	formedTable    = "formed"    // formed/ID: weftv1.JoinGroupResponse, held by a replica's lease
	electionTable  = "election"  // election/LEASE: empty, held by that lease; the oldest is elected
	lastNodeIDKey  = "last-node-id"
	trimmedKey     = "trimmed" // the cursor of the newest event no longer kept
)

// Node is a member. Its maps and slices are never changed in place.
type Node struct {
	ID          uint32            `json:"id"`
	Name        string            `json:"name"`
	Labels      map[string]string `json:"labels,omitempty"`
	Addresses   []string          `json:"addresses,omitempty"`
	Incarnation uint64            `json:"incarnation"`
	// Replaced is the incarnation before this one.
	Replaced uint64 `json:"replaced,omitempty"`
	// Floor is the highest epoch the agent had seen when it last attached.
	Floor uint64    `json:"floor,omitempty"`
	Down  bool      `json:"down,omitempty"`
	Since time.Time `json:"since"`
	// Reason is why it is down, or else how its last stream ended.
	Reason string `json:"reason,omitempty"`
	// Stream is the random id of the agent's latest stream, the only one that may
	// write for the node.
	Stream uint64 `json:"stream"`
	// Replica serves that stream. It is zero once the replica has seen it end.
	Replica int64 `json:"replica,omitempty"`
}

// Session is the latest session of a pair of nodes.
type Session struct {
	// Sides are in order of node name.
	Sides [2]Side `json:"sides"`
	// Epoch is zero if the pair has had no session.
	Epoch uint64 `json:"epoch"`
	// Floor is the highest epoch either agent had seen when it left the session.
	Floor  uint64    `json:"floor,omitempty"`
	Ended  bool      `json:"ended,omitempty"`
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since"`
	// Route is as either agent last reported it.
	Route Route `json:"route,omitzero"`
}

// Route is the path that carries a session.
type Route struct {
	Kind    weftv1.RouteKind `json:"kind"`
	Via     string           `json:"via,omitempty"`
	Address string           `json:"address,omitempty"`
	Reason  string           `json:"reason,omitempty"`
}

// Side is one node's part in a session.
type Side struct {
	Node        string `json:"node"`
	Incarnation uint64 `json:"incarnation"`
	// Up is whether its agent has reported a link.
	Up bool `json:"up,omitempty"`
}

// Live reports whether the session was granted and has not ended.
func (s *Session) Live() bool { return s.Epoch != 0 && !s.Ended }

// From returns the side of one of the session's nodes, and the other side.
func (s *Session) From(node string) (own, peer *Side) {
	if s.Sides[0].Node == node {
		return &s.Sides[0], &s.Sides[1]
	}
	return &s.Sides[1], &s.Sides[0]
}

// Name identifies a directory entry on its node, and sorts a node's entries.
func Name(kind weftv1.EntryKind, namespace, name string) string {
	return namespace + "/" + name + "/" + strconv.Itoa(int(kind))
}

// NameOf is the [Name] of an entry.
func NameOf(e *weftv1.Entry) string { return Name(e.GetKind(), e.GetNamespace(), e.GetName()) }

func sessionKey(a, b string) string { return sessionsTable + "/" + min(a, b) + "/" + max(a, b) }

func entryKey(node, name string) string { return directoryTable + "/" + node + "/" + name }
