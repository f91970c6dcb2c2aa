package store

import (
	"encoding/json"
	"errors"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// MaxChanges is how many entries, sessions or events one transaction may carry.
// It leaves room for bookkeeping under etcd's default of 128 operations.
const MaxChanges = 64

// Txn collects one atomic change. It takes effect only if the nodes, sessions
// and numbers read through it are unchanged in etcd. Sessions and entries read
// back what it has written.
type Txn struct {
	view          *View
	prefix        string
	depends       map[string]int64 // the revision at which each key was read
	writes        map[string]write
	sessions      map[string]Session
	entries       map[string]*weftv1.Entry // nil if removed
	cleared       []string                 // the keys of writes that delete a prefix
	events        weftv1.EventBatch
	encodedEvents []byte
	// idsTaken is how many node ids beyond the view's last others have taken, and
	// newIDs how many this change has.
	idsTaken, newIDs uint64
	bytes            int // about how many it adds to a request
	err              error
}

// write stands for a clientv3.Op, which is many times its size, while a change waits.
type write struct {
	value   []byte
	deletes bool
	options []clientv3.OpOption
}

func (w write) op(key string) clientv3.Op {
	if w.deletes {
		return clientv3.OpDelete(key, w.options...)
	}
	return clientv3.OpPut(key, string(w.value), w.options...)
}

// opBytes is about what an operation adds to a request besides its key and value.
const opBytes = 32

func newTxn(v *View, prefix string, idsTaken uint64) *Txn {
	return &Txn{
		view:     v,
		prefix:   prefix,
		idsTaken: idsTaken,
		depends:  map[string]int64{},
		writes:   map[string]write{},
		sessions: map[string]Session{},
		entries:  map[string]*weftv1.Entry{},
	}
}

func (tx *Txn) empty() bool {
	return len(tx.writes) == 0 && len(tx.events.GetEvents()) == 0 && tx.newIDs == 0
}

// width is how many operations etcd counts for the change, at most.
func (tx *Txn) width() int { return max(len(tx.depends), len(tx.writes)+1) }

// outdated reports whether something that the change read has changed since.
func (tx *Txn) outdated(v *View) bool {
	for key, modified := range tx.depends {
		if v.modified[key] != modified {
			return true
		}
	}
	return tx.view != v
}

// View gives reads that the change does not depend on.
func (tx *Txn) View() *View { return tx.view }

// Node returns a member, and whether there is one of that name.
func (tx *Txn) Node(name string) (Node, bool) {
	tx.depend(nodesTable + "/" + name)
	return tx.view.Node(name)
}

// PutNode stores a member.
func (tx *Txn) PutNode(node Node) {
	value, err := json.Marshal(node)
	tx.put(nodesTable+"/"+node.Name, value, err)
}

// NewNodeID takes the next id that no node has had.
func (tx *Txn) NewNodeID() uint32 {
	tx.newIDs++
	return uint32(tx.view.numbers[lastNodeIDKey] + tx.idsTaken + tx.newIDs)
}

// Acked returns the number of the last stored event of the node's incarnation.
func (tx *Txn) Acked(node string) uint64 {
	tx.depend(ackedTable + "/" + node)
	return tx.view.numbers[ackedTable+"/"+node]
}

// PutAcked stores what Acked returns.
func (tx *Txn) PutAcked(node string, sequence uint64) { tx.putNumber(ackedTable+"/"+node, sequence) }

// Session returns the latest session of a pair, with epoch zero if it had none.
func (tx *Txn) Session(a, b string) Session {
	key := sessionKey(a, b)
	if session, ok := tx.sessions[key]; ok {
		return session
	}
	tx.depend(key)
	return tx.view.Session(a, b)
}

// PutSession stores a pair's session.
func (tx *Txn) PutSession(session Session) {
	key := sessionKey(session.Sides[0].Node, session.Sides[1].Node)
	tx.sessions[key] = session
	value, err := json.Marshal(session)
	tx.put(key, value, err)
}

// Entry returns what a node publishes under a [Name], or nil. Only the node's
// stream writes its entries, so depending on the node is enough.
func (tx *Txn) Entry(node, name string) *weftv1.Entry {
	if entry, ok := tx.entries[entryKey(node, name)]; ok {
		return entry
	}
	return tx.view.Entry(node, name)
}

// PutEntry stores a directory entry, unless it is there already.
func (tx *Txn) PutEntry(entry *weftv1.Entry) {
	node, name := entry.GetNode(), NameOf(entry)
	if !proto.Equal(entry, tx.Entry(node, name)) {
		tx.entries[entryKey(node, name)] = entry
		value, err := proto.Marshal(entry)
		tx.put(entryKey(node, name), value, err)
	}
}

// RemoveEntry deletes a directory entry, if it is there.
func (tx *Txn) RemoveEntry(node, name string) {
	if tx.Entry(node, name) != nil {
		tx.entries[entryKey(node, name)] = nil
		tx.remove(entryKey(node, name))
	}
}

// RemoveEntries deletes all of a node's entries. The transaction may not put any.
func (tx *Txn) RemoveEntries(node string) {
	tx.cleared = append(tx.cleared, entryKey(node, ""))
	tx.remove(entryKey(node, ""), clientv3.WithPrefix())
}

// Record adds an event to the history.
func (tx *Txn) Record(event *weftv1.Event) { tx.events.Events = append(tx.events.Events, event) }

func (tx *Txn) depend(key string) {
	tx.depends[key] = tx.view.modified[key]
	tx.bytes += len(tx.prefix) + len(key) + opBytes
}

func (tx *Txn) put(key string, value []byte, encoding error, options ...clientv3.OpOption) {
	tx.err = errors.Join(tx.err, encoding)
	tx.bytes += len(tx.prefix) + len(key) + len(value) + opBytes
	tx.writes[key] = write{value: value, options: options}
}

func (tx *Txn) putNumber(key string, n uint64) { tx.put(key, strconv.AppendUint(nil, n, 10), nil) }

func (tx *Txn) remove(key string, options ...clientv3.OpOption) {
	tx.bytes += len(tx.prefix) + len(key) + opBytes
	tx.writes[key] = write{deletes: true, options: options}
}
