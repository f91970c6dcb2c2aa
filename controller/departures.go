package controller

import (
	"context"
	"errors"
	"time"

	"github.com/weftfabric/weft/controller/internal/store"
)

// A departure is kept in the node's enrolment, and not in the configuration, which
// is the operator's alone. So what that says of a name holds when the node returns.

const defaultClusterPoll = 10 * time.Second

func departure(node string) string { return "node " + node + " has left the Kubernetes cluster" }

// followCluster takes out the nodes that joined from the cluster and have left it.
func (r *replica) followCluster(term *store.Term) error {
	return errors.Join(r.noteDepartures(term), r.clearDeparted(term))
}

// noteDepartures voids their certificates, and forgets the nodes.
func (r *replica) noteDepartures(ctx context.Context) error {
	members := map[string]enrolment{}
	r.store.Read(func(v *store.View) {
		for name, held := range enrolments.All(v) {
			if held.InCluster {
				members[name] = held
			}
		}
	})
	if len(members) == 0 {
		return nil
	}
	listed, err := r.cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	if len(listed) == 0 {
		return errors.New("the cluster lists no nodes, not even this controller's, and is not believed")
	}
	for name, held := range members {
		if listed[name] {
			continue
		}
		gone, err := r.cluster.Gone(ctx, name)
		if gone {
			err = r.store.Update(ctx, func(tx *store.Txn) error {
				depart(ctx, tx, name, held)
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// depart does nothing if the name has changed hands since it was seen.
func depart(ctx context.Context, tx *store.Txn, name string, seen enrolment) {
	if held, _ := enrolments.Read(tx, name); !held.InCluster || !held.Joined.Equal(seen.Joined) {
		return
	}
	enrolments.Put(tx, name, enrolment{Joined: latest(time.Now(), seen.Joined.Add(1)), Left: true})
	event := auditEvent(ctx, "node.leave", name, nil)
	event.Audit.Actor, event.Reason = "kubernetes", departure(name)
	tx.Record(event)
	if node, known := tx.Node(name); known {
		if !node.Down {
			markDown(tx, &node, departure(name))
		}
		tx.RemoveNode(name)
	}
}

// clearDeparted ends their sessions, and forgets a departure once the certificates
// that it voided have expired. It starts from what is stored, so it finishes the
// work of a replica that died halfway.
func (r *replica) clearDeparted(ctx context.Context) error {
	var pairs [][2]string
	r.store.Read(func(v *store.View) {
		for name, held := range enrolments.All(v) {
			if !held.Left {
				continue
			}
			for peer, session := range v.Sessions(name) {
				if _, back := v.Node(name); !back && session.Live() {
					pairs = append(pairs, [2]string{name, peer})
				}
			}
		}
	})
	// One at a time, as two nodes that have left may share a session.
	err := inParts(ctx, r.store, pairs, 1, func(tx *store.Txn, _ policy, pair [2]string) {
		_, back := tx.Node(pair[0])
		if session := tx.Session(pair[0], pair[1]); !back && session.Live() {
			endSession(tx, session, pair[0], departure(pair[0]))
		}
	})
	if err != nil {
		return err
	}
	return r.store.Update(ctx, func(tx *store.Txn) error {
		enrolments.RemoveSome(tx, func(_ string, held enrolment) bool {
			return held.Left && time.Since(held.Joined) > r.config.certificateLifetime()
		})
		return nil
	})
}
