package controller

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/fabricconfig"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const unknownNodeText = "not a member of this fabric: see `weft node list` for those that are"

var errDeparting = status.Error(codes.Unavailable, "a configuration that would shut this node out is being staged: try again")

// admit makes this stream the one that speaks for its node. ctx is the stream's.
func (a *attachment) admit(ctx context.Context, term *store.Term, hello *weftv1.Hello) (*weftv1.Welcome, error) {
	if hello == nil {
		return nil, status.Error(codes.InvalidArgument, "the stream must begin with a hello")
	}
	if version := weftv1.ControlVersion_CONTROL_VERSION_1; hello.GetVersion() != version {
		return nil, status.Errorf(codes.FailedPrecondition,
			"the agent speaks control protocol %d and the controller %d: upgrade the older", hello.GetVersion(), version)
	}
	welcome, err := a.register(ctx, term, hello)
	if err != nil {
		return nil, err
	}
	// A node can have more sessions than one transaction holds. Ending them at
	// every hello finishes the work of a controller that died halfway.
	return welcome, a.endSessions(term, "node "+a.node+" restarted", func(session store.Session) bool {
		own, _ := session.From(a.node)
		return own.Incarnation != a.incarnation
	})
}

func (a *attachment) register(ctx context.Context, term *store.Term, hello *weftv1.Hello) (*weftv1.Welcome, error) {
	welcome := &weftv1.Welcome{}
	err := a.store.Update(term, func(tx *store.Txn) error {
		// A hello that is tried again after its agent has left must not displace the
		// stream that the agent has opened since.
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		p := readPolicy(tx)
		if err := a.admitted(tx.View()); err != nil {
			return err
		}
		node, known := tx.Node(a.node)
		if !known {
			if p.next.Admit(a.node) != nil {
				return errDeparting
			}
			node = store.Node{ID: cmp.Or(p.enabled.Member(a.node).GetId(), p.next.Member(a.node).GetId()), Name: a.node, Down: true}
			if node.ID == 0 {
				node.ID = tx.NewNodeID()
			}
		}
		if a.incarnation == node.Replaced && tx.View().Connected(node) {
			return errReplaced // Two agents would otherwise displace each other for ever.
		}
		welcome.AckedSequence = tx.Acked(a.node)
		if a.incarnation != node.Incarnation {
			if !node.Down {
				markDown(tx, &node, "a new incarnation started")
			}
			node.Replaced, node.Incarnation = node.Incarnation, a.incarnation
			welcome.AckedSequence = 0
			tx.PutAcked(a.node, 0)
		}
		if node.Down {
			node.Down, node.Since = false, time.Now()
			tx.Record(nodeEvent(weftv1.EventType_EVENT_TYPE_NODE_UP, node, ""))
		}
		node.Labels, node.Addresses, node.Floor = hello.GetLabels(), hello.GetAddresses(), max(node.Floor, min(hello.GetFloor(), epochCeiling(time.Now())))
		node.Stream, node.Replica, node.Reason = a.id, term.Replica, ""
		tx.PutNode(node)
		welcome.Node, welcome.Config, a.told = nodeMessage(tx.View(), node), p.inEffect(tx.View(), a.node), p.enabled
		return nil
	})
	return welcome, err
}

// detach notes that the agent left a controller that was in good order. If that
// cannot be stored, the node gets the longer grace of an outage.
func (a *attachment) detach(term *store.Term, cause error) {
	if term.Err() != nil {
		return
	}
	err := a.update(term, func(tx *store.Txn, self store.Node) {
		self.Replica = 0
		if !self.Down {
			self.Reason = howStreamEnded(cause)
		}
		tx.PutNode(self)
	})
	a.config.Log.Debug("agent detached", "node", a.node, "error", err)
}

// howStreamEnded tells an agent that has exited from one that is cut off.
func howStreamEnded(cause error) string {
	switch code := status.Code(cause); {
	case code == codes.DeadlineExceeded:
		return "it fell silent, as when the host hangs or the network fails"
	case code == codes.Canceled, errors.Is(cause, io.EOF), errors.Is(cause, context.Canceled):
		return "its connection closed, as when the agent exits or is killed"
	default:
		return clipAudit(status.Convert(cause).Message())
	}
}

// whyAbsent is empty for a node that is up and has a stream.
func whyAbsent(v *store.View, node store.Node) string {
	if node.Down || v.Connected(node) {
		return node.Reason
	}
	return cmp.Or(node.Reason, "the controller that served it stopped, and it has not come back")
}

// markDown takes a node's entries out of the directory. The caller stores the
// node. Its sessions are left to the agents: they may still carry traffic.
func markDown(tx *store.Txn, node *store.Node, reason string) {
	node.Down, node.Since, node.Replica, node.Reason = true, time.Now(), 0, reason
	tx.RemoveEntries(node.Name)
	tx.Record(nodeEvent(weftv1.EventType_EVENT_TYPE_NODE_DOWN, *node, reason))
}

func nodeEvent(kind weftv1.EventType, node store.Node, reason string) *weftv1.Event {
	return &weftv1.Event{Type: kind, Time: timestamppb.New(node.Since), Node: node.Name, Incarnation: node.Incarnation, Reason: reason}
}

func nodeState(enabled *fabricconfig.Revision, node store.Node) weftv1.NodeState {
	switch {
	case enabled.Member(node.Name).GetDisabled():
		return weftv1.NodeState_NODE_STATE_DISABLED
	case node.Down:
		return weftv1.NodeState_NODE_STATE_DOWN
	default:
		return weftv1.NodeState_NODE_STATE_UP
	}
}

func nodeMessage(v *store.View, node store.Node) *weftv1.Node {
	enabled := policyOf(v).enabled
	return &weftv1.Node{
		Id:          node.ID,
		Name:        node.Name,
		Labels:      enabled.Labels(node.Name, node.Labels),
		Addresses:   node.Addresses,
		Incarnation: node.Incarnation,
		State:       nodeState(enabled, node),
		Since:       timestamppb.New(node.Since),
		Connected:   v.Connected(node),
		Reason:      whyAbsent(v, node),
	}
}
