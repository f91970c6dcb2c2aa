package store

import (
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// View is the fabric's keys at one revision. It is valid only during the call
// that lends it. The messages it returns never change, and must not be changed.
type View struct {
	revision int64
	// modified is the revision of each key that a transaction can depend on.
	modified map[string]int64

	nodes    map[string]Node
	numbers  map[string]uint64    // by key
	sessions table[Session]       // by node and peer, both ways round
	entries  table[*weftv1.Entry] // by node and Name
	holders  map[string][]string  // nodes in order, by Name
	replicas map[string]struct{}  // by lease, in decimal
	groups   map[string]Group     // by NAMESPACE/NAME
	census   Census
	revoking map[*weftv1.Entry]struct{}
	history  history
	tables   map[string]rows // by the name of a Table
}

// table is a map with two keys that keeps no empty rows.
type table[V any] map[string]map[string]V

func (t table[V]) set(row, column string, value V) {
	if t[row] == nil {
		t[row] = map[string]V{}
	}
	t[row][column] = value
}

func (t table[V]) remove(row, column string) {
	delete(t[row], column)
	if len(t[row]) == 0 {
		delete(t, row)
	}
}

func newView() *View {
	tables := map[string]rows{}
	for name, newRows := range declared {
		tables[name] = newRows()
	}
	return &View{
		tables:   tables,
		modified: map[string]int64{},
		nodes:    map[string]Node{},
		numbers:  map[string]uint64{},
		sessions: table[Session]{},
		entries:  table[*weftv1.Entry]{},
		holders:  map[string][]string{},
		replicas: map[string]struct{}{},
		groups:   map[string]Group{},
		revoking: map[*weftv1.Entry]struct{}{},
	}
}

// Node returns a member, and whether there is one of that name.
func (v *View) Node(name string) (Node, bool) {
	node, ok := v.nodes[name]
	return node, ok
}

// Nodes yields every member, in no order.
func (v *View) Nodes() iter.Seq2[string, Node] { return maps.All(v.nodes) }

// Connected reports whether a replica that still runs serves the node's agent.
func (v *View) Connected(node Node) bool { return v.Runs(node.Replica) }

// Runs reports whether a replica still holds its lease.
func (v *View) Runs(replica int64) bool {
	_, ok := v.replicas[strconv.FormatInt(replica, 10)]
	return ok
}

// Session returns the latest session of a pair, with epoch zero if it had none.
func (v *View) Session(a, b string) Session {
	if s, ok := v.sessions[a][b]; ok {
		return s
	}
	return Session{Sides: [2]Side{{Node: min(a, b)}, {Node: max(a, b)}}}
}

// Sessions yields a node's sessions by peer, in no order.
func (v *View) Sessions(node string) iter.Seq2[string, Session] { return maps.All(v.sessions[node]) }

// CountSessions returns how many Sessions yields.
func (v *View) CountSessions(node string) int { return len(v.sessions[node]) }

// Entry returns what a node publishes under a [Name], or nil.
func (v *View) Entry(node, name string) *weftv1.Entry { return v.entries[node][name] }

// Entries yields what a node publishes by [Name], in no order.
func (v *View) Entries(node string) iter.Seq2[string, *weftv1.Entry] {
	return maps.All(v.entries[node])
}

// CountEntries returns the size of the directory.
func (v *View) CountEntries() int { return v.census.Segments + v.census.Endpoints }

// Holders returns the nodes that publish a [Name], in order.
func (v *View) Holders(name string) []string { return slices.Clone(v.holders[name]) }

// put applies a write, and tells the observer. Unknown keys are ignored.
func (v *View) put(key string, value []byte, revision int64, observer Observer) error {
	kind, rest, _ := strings.Cut(key, "/")
	switch kind {
	case nodesTable:
		var node Node
		if err := json.Unmarshal(value, &node); err != nil {
			return err
		}
		before := v.nodes[rest]
		v.nodes[rest], v.modified[key] = node, revision
		observer.NodeChanged(v, before, node)
	case sessionsTable:
		var session Session
		if err := json.Unmarshal(value, &session); err != nil {
			return err
		}
		a, b, _ := strings.Cut(rest, "/")
		before := v.Session(a, b)
		v.sessions.set(a, b, session)
		v.sessions.set(b, a, session)
		v.modified[key] = revision
		observer.SessionChanged(v, before, session)
	case trimmedKey:
		cursor, err := ParseCursor(string(value))
		if err != nil {
			return err
		}
		v.history.trimmed, v.modified[key] = cursor, revision
	case ackedTable, lastNodeIDKey:
		number, err := strconv.ParseUint(string(value), 10, 64)
		if err != nil {
			return err
		}
		v.numbers[key], v.modified[key] = number, revision
	case directoryTable:
		entry := &weftv1.Entry{}
		if err := proto.Unmarshal(value, entry); err != nil {
			return err
		}
		node, name, _ := strings.Cut(rest, "/")
		v.recount(v.entries[node][name], entry)
		v.entries.set(node, name, entry)
		if at, held := slices.BinarySearch(v.holders[name], node); !held {
			v.holders[name] = slices.Insert(v.holders[name], at, node)
		}
	case eventsTable:
		batch := &weftv1.EventBatch{}
		if err := proto.Unmarshal(value, batch); err != nil {
			return err
		}
		return v.history.add(key, revision, batch.GetEvents())
	case replicasTable:
		v.replicas[rest] = struct{}{}
	case groupsTable:
		var group Group
		if err := json.Unmarshal(value, &group); err != nil {
			return err
		}
		v.groups[rest], v.modified[key] = group, revision
	case formedTable:
		roster := &weftv1.JoinGroupResponse{}
		if err := proto.Unmarshal(value, roster); err != nil {
			return err
		}
		observer.GroupFormed(roster)
	default:
		if rows := v.tables[kind]; rows != nil {
			v.modified[key] = revision
			return rows.put(rest, value)
		}
	}
	return nil
}

func (v *View) remove(key string) {
	delete(v.modified, key)
	delete(v.numbers, key)
	kind, rest, _ := strings.Cut(key, "/")
	first, second, _ := strings.Cut(rest, "/")
	switch kind {
	case nodesTable:
		delete(v.nodes, rest)
	case sessionsTable:
		v.sessions.remove(first, second)
		v.sessions.remove(second, first)
	case directoryTable:
		v.recount(v.entries[first][second], nil)
		v.entries.remove(first, second)
		if at, held := slices.BinarySearch(v.holders[second], first); held {
			v.holders[second] = slices.Delete(v.holders[second], at, at+1)
		}
		if len(v.holders[second]) == 0 {
			delete(v.holders, second)
		}
	case eventsTable:
		v.history.remove(key)
	case replicasTable:
		delete(v.replicas, rest)
	case groupsTable:
		delete(v.groups, rest)
	default:
		if rows := v.tables[kind]; rows != nil {
			rows.remove(rest)
		}
	}
}
