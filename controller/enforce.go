package controller

import (
	"context"
	"slices"

	"github.com/weftfabric/weft/controller/internal/store"
)

// evictionsPerTxn allows for the three keys that each one deletes.
const evictionsPerTxn = store.MaxChanges / 2

// enforce ends the sessions that the configuration forbids, and then takes out the
// nodes that it does not admit. It writes nothing if there are none.
func (r *replica) enforce(ctx context.Context) error {
	var pairs [][2]string
	var nodes []string
	r.store.Read(func(v *store.View) {
		p := policyOf(v)
		for name, node := range v.Nodes() {
			if p.evicts(node) {
				nodes = append(nodes, name)
			}
			for peer, session := range v.Sessions(name) {
				if _, known := v.Node(peer); (name < peer || !known) && session.Live() && p.strictest().Connect(name, peer) != nil {
					pairs = append(pairs, [2]string{name, peer})
				}
			}
		}
	})
	err := inParts(ctx, r.store, pairs, store.MaxChanges, func(tx *store.Txn, p policy, pair [2]string) {
		session := tx.Session(pair[0], pair[1])
		if err := p.strictest().Connect(pair[0], pair[1]); err != nil && session.Live() {
			endSession(tx, session, pair[0], err.Error())
		}
	})
	if err != nil {
		return err
	}
	return inParts(ctx, r.store, nodes, evictionsPerTxn, evict)
}

func inParts[T any](ctx context.Context, s *store.Store, items []T, size int, change func(*store.Txn, policy, T)) error {
	for part := range slices.Chunk(items, size) {
		err := s.Update(ctx, func(tx *store.Txn) error {
			p := readPolicy(tx)
			for _, item := range part {
				change(tx, p, item)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// evicts reports whether a node's record has yet to show that it is shut out.
func (p policy) evicts(node store.Node) bool {
	r := p.strictest()
	return r.Admit(node.Name) != nil && (!node.Down || r.Member(node.Name) == nil)
}

// evict marks a disabled node down, and forgets one that is no longer a member.
func evict(tx *store.Txn, p policy, name string) {
	node, known := tx.Node(name)
	if !known || !p.evicts(node) {
		return
	}
	if !node.Down {
		markDown(tx, &node, p.strictest().Admit(name).Error())
	}
	if p.strictest().Member(name) != nil {
		tx.PutNode(node)
	} else {
		tx.RemoveNode(name)
	}
}
