package store

import (
	"context"
	"iter"
	"maps"
)

// Replicas yields the lease of each replica that runs, in decimal.
func (v *View) Replicas() iter.Seq[string] { return maps.Keys(v.replicas) }

// LastNodeID returns the highest id given out. A change that reads it conflicts
// with every node that joins meanwhile.
func (tx *Txn) LastNodeID() uint32 {
	tx.depend(lastNodeIDKey)
	return uint32(tx.view.numbers[lastNodeIDKey])
}

// PutLastNodeID stores what LastNodeID returns. The change may not call NewNodeID.
func (tx *Txn) PutLastNodeID(id uint32) { tx.putNumber(lastNodeIDKey, uint64(id)) }

// RemoveNode forgets a member. Its sessions stay, so that their epochs only rise.
func (tx *Txn) RemoveNode(name string) {
	tx.remove(nodesTable + "/" + name)
	tx.remove(ackedTable + "/" + name)
}

// Keyed is any [Table].
type Keyed interface{ keyOf(key string) string }

func (t *Table[V]) keyOf(key string) string { return t.name + "/" + key }

// CatchUp returns once the view has the latest write of a key in etcd.
func (s *Store) CatchUp(ctx context.Context, table Keyed, key string) error {
	ctx, cancel := context.WithTimeout(ctx, etcdTimeout)
	defer cancel()
	response, err := s.client.Get(ctx, s.prefix+table.keyOf(key))
	if err != nil || len(response.Kvs) == 0 {
		return err
	}
	return s.await(ctx, response.Kvs[0].ModRevision)
}
