package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// ownHeartbeatEvery fits three times in the 5 s that an agent waits.
const ownHeartbeatEvery = 1500 * time.Millisecond

// streams routes the changes that etcd's watch brings to the agents of this
// replica that they concern, whichever replica made them.
type streams struct {
	// round is that of the latest phase.
	round atomic.Pointer[round]

	mu   sync.Mutex
	byID map[uint64]*outbox
}

func (s *streams) add(id uint64, o *outbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byID[id] = o
}

func (s *streams) remove(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byID, id)
	if r := s.round.Load(); r != nil {
		r.settle(id, tally{})
	}
}

// of returns the outbox of the node's stream, or nil if it has none here.
func (s *streams) of(node store.Node) *outbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[node.Stream]
}

func (s *streams) tell(v *store.View, name, peer string, n news) {
	node, _ := v.Node(name)
	if o := s.of(node); o != nil {
		o.note(peer, n)
	}
}

// NodeChanged implements [store.Observer].
func (s *streams) NodeChanged(v *store.View, before, after store.Node) {
	if before.Incarnation == after.Incarnation && before.Down == after.Down &&
		slices.Equal(before.Addresses, after.Addresses) && maps.Equal(before.Labels, after.Labels) {
		return
	}
	s.tellPeers(v, after.Name)
	if policyOf(v).enabled.Member(after.Name).GetRelay() && !slices.Equal(before.Addresses, after.Addresses) {
		s.relayMoved()
	}
}

func (s *streams) tellPeers(v *store.View, name string) {
	for peer, session := range v.Sessions(name) {
		if session.Live() {
			s.tell(v, peer, name, nodeNews)
		}
	}
}

// SessionChanged implements [store.Observer].
func (s *streams) SessionChanged(v *store.View, before, after store.Session) {
	if before.Epoch != after.Epoch || before.Ended != after.Ended {
		a, b := after.Sides[0].Node, after.Sides[1].Node
		s.tell(v, a, b, sessionNews)
		s.tell(v, b, a, sessionNews)
	}
}

// push is the stream's only sender. It returns when the stream has failed. Its
// heartbeats begin before the welcome, so that an agent whose hello waits behind
// many others does not give up and send another.
func (a *attachment) push(ctx context.Context, stream weftv1.ControlService_AttachServer, admitted <-chan *weftv1.Welcome) error {
	heartbeat := time.NewTicker(ownHeartbeatEvery)
	defer heartbeat.Stop()
	var responses []*weftv1.AttachResponse
	var wake, revoked <-chan struct{} // nil until the welcome
	for {
		for _, response := range responses {
			if err := stream.Send(response); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-heartbeat.C:
			responses = []*weftv1.AttachResponse{{Body: &weftv1.AttachResponse_Heartbeat{Heartbeat: &weftv1.Heartbeat{}}}}
		case welcome := <-admitted:
			responses, revoked = a.newRevocations()
			responses, wake = slices.Insert(responses, 0, &weftv1.AttachResponse{Body: &weftv1.AttachResponse_Welcome{Welcome: welcome}}), a.outbox.wake
		case <-revoked:
			responses, revoked = a.newRevocations()
		case <-wake:
			var err error
			if responses, err = a.pending(); err != nil {
				return err
			}
		}
	}
}

func (a *attachment) pending() (responses []*weftv1.AttachResponse, err error) {
	acked, config, peers, refusals := a.outbox.take()
	if acked != 0 {
		responses = append(responses, &weftv1.AttachResponse{Body: &weftv1.AttachResponse_Ack{Ack: &weftv1.EventAck{Sequence: acked}}})
	}
	for _, refusal := range refusals {
		responses = append(responses, &weftv1.AttachResponse{Body: &weftv1.AttachResponse_Refusal{Refusal: refusal}})
	}
	a.store.Read(func(v *store.View) {
		// The configuration goes first, so that a grant never meets an older one.
		if config != 0 || a.told != policyOf(v).enabled {
			var steps []*weftv1.ConfigStep
			steps, err = a.steps(v, config)
			for _, step := range steps {
				responses = append(responses, &weftv1.AttachResponse{Body: &weftv1.AttachResponse_ConfigStep{ConfigStep: step}})
			}
		}
		for peer, n := range peers {
			responses = append(responses, a.about(v, peer, n)...)
		}
	})
	return responses, err
}

func (a *attachment) about(v *store.View, name string, n news) (responses []*weftv1.AttachResponse) {
	peer, known := v.Node(name)
	session := v.Session(a.node, name)
	own, other := session.From(a.node)
	// A record from a restored etcd may be older than the session, so another
	// incarnation is news only if it is the one that runs now.
	isNews := n&nodeNews != 0
	if peer.Incarnation != other.Incarnation {
		isNews = isNews && outlived(v, peer, session) || session.Ended && v.Connected(peer)
	}
	if known && isNews {
		responses = append(responses, &weftv1.AttachResponse{Body: &weftv1.AttachResponse_Peer{Peer: nodeMessage(v, peer)}})
	}
	switch {
	case n&sessionNews == 0:
	case session.Ended:
		end := &weftv1.SessionEnd{Peer: name, Epoch: session.Epoch, Reason: session.Reason}
		responses = append(responses, &weftv1.AttachResponse{Body: &weftv1.AttachResponse_SessionEnd{SessionEnd: end}})
	case known && own.Incarnation == a.incarnation && other.Incarnation == peer.Incarnation:
		grant := &weftv1.SessionGrant{Epoch: session.Epoch, Incarnation: a.incarnation, Peer: nodeMessage(v, peer)}
		responses = append(responses, &weftv1.AttachResponse{Body: &weftv1.AttachResponse_Grant{Grant: grant}})
	}
	return responses
}
