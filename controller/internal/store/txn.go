package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// MaxChanges is how many entries, sessions or events one transaction may carry.
// It leaves room for bookkeeping under etcd's default of 128 operations.
const MaxChanges = 64

var errRewound = errors.New("etcd's revision went back, as after a restore from a backup")

// Txn collects one atomic change. It takes effect only if the nodes, sessions
// and numbers read through it are unchanged in etcd. Sessions and entries read
// back what it has written.
type Txn struct {
	view     *View
	prefix   string
	depends  map[string]struct{}
	writes   map[string]clientv3.Op
	sessions map[string]Session
	entries  map[string]*weftv1.Entry // nil if removed
	events   []*weftv1.Event
	err      error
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
	tx.depend(lastNodeIDKey)
	id := tx.view.numbers[lastNodeIDKey] + 1
	tx.putNumber(lastNodeIDKey, id)
	return uint32(id)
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
func (tx *Txn) RemoveEntries(node string) { tx.remove(entryKey(node, ""), clientv3.WithPrefix()) }

// Record adds an event to the history.
func (tx *Txn) Record(event *weftv1.Event) { tx.events = append(tx.events, event) }

func (tx *Txn) depend(key string) { tx.depends[key] = struct{}{} }

func (tx *Txn) put(key string, value []byte, encoding error, options ...clientv3.OpOption) {
	tx.err = errors.Join(tx.err, encoding)
	tx.writes[key] = clientv3.OpPut(tx.prefix+key, string(value), options...)
}

func (tx *Txn) putNumber(key string, n uint64) { tx.put(key, strconv.AppendUint(nil, n, 10), nil) }

func (tx *Txn) remove(key string, options ...clientv3.OpOption) {
	tx.writes[key] = clientv3.OpDelete(tx.prefix+key, options...)
}

// Update runs change against the view and commits what it wrote. After a
// conflict it runs change again on a newer view, so change must have no effect
// that a second run does not replace. When Update returns nil, the view shows
// the result. A change that writes nothing does not reach etcd.
func (s *Store) Update(ctx context.Context, change func(*Txn) error) error {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	for {
		read, conditions, writes, err := s.prepare(change)
		if err != nil || len(writes) == 0 {
			return err
		}
		response, err := s.client.Txn(ctx).If(conditions...).Then(writes...).Commit()
		if err != nil {
			return fmt.Errorf("write to etcd: %w", err)
		}
		switch written := response.Header.GetRevision(); {
		case written < read, written == read && !response.Succeeded:
			s.endTerm(errRewound)
			return errRewound
		case response.Succeeded:
			return s.await(ctx, written)
		}
		// The conflicting write is under the prefix, so the watch will bring it.
		if err := s.await(ctx, read+1); err != nil {
			return err
		}
	}
}

func (s *Store) prepare(change func(*Txn) error) (read int64, conditions []clientv3.Cmp, writes []clientv3.Op, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	tx := &Txn{
		view:     s.view,
		prefix:   s.prefix,
		depends:  map[string]struct{}{},
		writes:   map[string]clientv3.Op{},
		sessions: map[string]Session{},
		entries:  map[string]*weftv1.Entry{},
	}
	if err := change(tx); err != nil {
		return 0, nil, nil, err
	}
	if len(tx.events) > 0 {
		value, err := proto.Marshal(&weftv1.EventBatch{Events: tx.events})
		tx.put(eventsTable+"/"+rand.Text(), value, err)
	}
	for key := range tx.depends {
		conditions = append(conditions, clientv3.Compare(clientv3.ModRevision(s.prefix+key), "=", s.view.modified[key]))
	}
	for _, write := range tx.writes {
		writes = append(writes, write)
	}
	return s.view.revision, conditions, writes, tx.err
}

// await waits until the view has reached a revision.
func (s *Store) await(ctx context.Context, revision int64) error {
	for {
		var reached bool
		changed := s.Read(func(v *View) { reached = v.revision >= revision })
		if reached {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("wait for etcd's watch: %w", ctx.Err())
		}
	}
}
