package controller

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/apierror"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// A revocation is an order in etcd. The replica that has the agent's stream passes
// it on, and the agent's event deletes it. From then on the agent keeps it.
var revocations = store.ProtoTable[weftv1.Entry]("revocations")

const (
	// maxRevocations bounds the orders that wait for agents.
	maxRevocations = 4096
	// revocationPatience is how long a call waits for the agent's event.
	revocationPatience = 5 * time.Second
)

func segmentPath(e *weftv1.Entry) string {
	return e.GetNode() + "/" + e.GetNamespace() + "/" + e.GetName()
}

func revocationKey(e *weftv1.Entry) string { return fmt.Sprintf("%s/%d", segmentPath(e), e.GetId()) }

// segmentService serves admins.
type segmentService struct {
	weftv1.UnimplementedSegmentServiceServer
	*replica
}

func (s segmentService) RevokeSegment(ctx context.Context, request *weftv1.RevokeSegmentRequest) (*weftv1.RevokeSegmentResponse, error) {
	segment := &weftv1.Entry{
		Node: request.GetNode(), Kind: weftv1.EntryKind_ENTRY_KIND_SEGMENT, Namespace: request.GetNamespace(), Name: request.GetName(), Id: request.GetId(),
	}
	err := changeStatus(s.store.Update(ctx, func(tx *store.Txn) error { return orderRevocation(tx, segment) }))
	s.audit(ctx, "segment.revoke", segmentPath(segment), err)
	if err != nil {
		return nil, err
	}
	impatient := time.After(revocationPatience)
	for {
		var state weftv1.Revocation
		var node store.Node
		changed := s.store.Read(func(v *store.View) {
			node, _ = v.Node(segment.GetNode())
			state = revocationOf(v, segment)
		})
		switch {
		case node.Down:
			return nil, errUnconfirmed(segment, "is down")
		case state != weftv1.Revocation_REVOCATION_REQUESTED:
			return &weftv1.RevokeSegmentResponse{Revocation: state}, nil
		}
		select {
		case <-changed:
		case <-impatient:
			return nil, errUnconfirmed(segment, "has not answered in "+revocationPatience.String())
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
}

func errUnconfirmed(segment *weftv1.Entry, why string) error {
	return apierror.New(codes.Unavailable, "REVOCATION_UNCONFIRMED", fmt.Sprintf("node %s %s, and may still serve segment %q: the revocation is stored, and takes effect when its agent is back",
		segment.GetNode(), why, segment.GetName()))
}

// orderRevocation takes the caller's word for a segment of a node that is down,
// since the directory lists none of those.
func orderRevocation(tx *store.Txn, segment *weftv1.Entry) error {
	key := revocationKey(segment)
	node, known := tx.Node(segment.GetNode())
	listed := tx.Entry(node.Name, store.NameOf(segment))
	switch _, ordered := revocations.Read(tx, key); {
	case !known:
		return apierror.NotFound(apierror.Node, segment.GetNode(), "node "+segment.GetNode()+" is "+unknownNodeText)
	case ordered:
		return nil
	case listed == nil && !node.Down:
		return apierror.NotFound(apierror.Segment, segmentPath(segment),
			fmt.Sprintf("node %s publishes no segment %q in namespace %q: see `weft segment list`", node.Name, segment.GetName(), segment.GetNamespace()))
	case listed != nil && listed.GetId() != segment.GetId():
		return apierror.NotFound(apierror.Segment, segmentPath(segment),
			fmt.Sprintf("segment %q on node %s has been published anew, under another id: see `weft segment list`, and revoke that one if you mean to", segment.GetName(), node.Name))
	case listed.GetRevocation() != weftv1.Revocation_REVOCATION_UNSPECIFIED:
		return nil
	case revocations.Len(tx.View()) >= maxRevocations:
		return status.Errorf(codes.ResourceExhausted, "%d revocations are waiting for their agents: bring those nodes back, or remove them", maxRevocations)
	}
	order := proto.CloneOf(segment)
	order.Size, order.Owner = listed.GetSize(), listed.GetOwner()
	revocations.Put(tx, key, order)
	return nil
}

// revocationOf returns the state of a revocation that has been ordered.
func revocationOf(v *store.View, segment *weftv1.Entry) weftv1.Revocation {
	if listed := v.Entry(segment.GetNode(), store.NameOf(segment)); listed.GetId() == segment.GetId() && listed.GetRevocation() != weftv1.Revocation_REVOCATION_UNSPECIFIED {
		return listed.GetRevocation()
	}
	if _, waiting := revocations.Get(v, revocationKey(segment)); waiting {
		return weftv1.Revocation_REVOCATION_REQUESTED
	}
	return weftv1.Revocation_REVOCATION_DONE
}

// withRevocation returns a directory entry as operators see it.
func withRevocation(v *store.View, entry *weftv1.Entry) *weftv1.Entry {
	if revocations.Len(v) == 0 || entry.GetKind() != weftv1.EntryKind_ENTRY_KIND_SEGMENT || revocationOf(v, entry) != weftv1.Revocation_REVOCATION_REQUESTED {
		return entry
	}
	entry = proto.CloneOf(entry)
	entry.Revocation = weftv1.Revocation_REVOCATION_REQUESTED
	return entry
}

// newRevocations returns the orders that this stream has not carried, and a channel
// that is closed when there may be more. Only the sender calls it.
func (a *attachment) newRevocations() (responses []*weftv1.AttachResponse, changed <-chan struct{}) {
	sent := map[string]bool{}
	a.store.Read(func(v *store.View) {
		changed = revocations.Changed(v)
		for key, order := range revocations.All(v) {
			if order.GetNode() != a.node {
				continue
			}
			if sent[key] = true; !a.sentRevocations[key] {
				responses = append(responses, &weftv1.AttachResponse{Body: &weftv1.AttachResponse_Revoke{Revoke: order}})
			}
		}
	})
	a.sentRevocations = sent
	return responses, changed
}

// storeRevoked applies an agent's event. One that says done may be about a segment
// that has gone, and must not list it again.
func storeRevoked(tx *store.Txn, entry *weftv1.Entry) {
	if entry.GetRevocation() == weftv1.Revocation_REVOCATION_PENDING || tx.Entry(entry.GetNode(), store.NameOf(entry)).GetId() == entry.GetId() {
		tx.PutEntry(entry)
	}
}

// retireRevocations deletes the orders that stored events answer. Their own
// transaction has no room for that.
func (a *attachment) retireRevocations(ctx context.Context, events []*weftv1.Event) error {
	return a.update(ctx, func(tx *store.Txn, _ store.Node) {
		for _, event := range events {
			if event.GetType() == weftv1.EventType_EVENT_TYPE_REVOKE {
				revocations.Remove(tx, revocationKey(event.GetEntry()))
			}
		}
	})
}

func (r *replica) forgetRevocations(term *store.Term) error {
	return r.store.Update(term, func(tx *store.Txn) error {
		revocations.RemoveSome(tx, func(_ string, order *weftv1.Entry) bool {
			_, known := tx.View().Node(order.GetNode())
			return !known
		})
		return nil
	})
}
