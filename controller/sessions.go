package controller

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/apierror"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// requestSession answers a request with a grant or a refusal. The peer's grant
// comes through etcd's watch.
func (a *attachment) requestSession(ctx context.Context, request *weftv1.SessionRequest) error {
	var refusal *weftv1.SessionRefusal
	err := a.update(ctx, func(tx *store.Txn, self store.Node) {
		peer, known := tx.Node(request.GetPeer())
		refusal = &weftv1.SessionRefusal{Peer: request.GetPeer()}
		p := readPolicy(tx)
		switch forbidden := p.connect(self.Name, request.GetPeer()); {
		case !known && p.enabled.Member(request.GetPeer()) != nil:
			refusal.Cause, refusal.Message = weftv1.RefusalCause_REFUSAL_CAUSE_NODE_DOWN, "listed, but it has never joined: check that its agent runs"
		case !known && !slices.Contains(p.strictest().Config().GetRemoved(), request.GetPeer()):
			refusal.Cause, refusal.Message = weftv1.RefusalCause_REFUSAL_CAUSE_UNKNOWN_NODE, unknownNodeText
		case peer.Name == self.Name:
			refusal.Cause, refusal.Message = weftv1.RefusalCause_REFUSAL_CAUSE_SELF, "a node needs no session with itself"
		case forbidden != nil:
			refusal.Cause, refusal.Message = weftv1.RefusalCause_REFUSAL_CAUSE_FORBIDDEN, forbidden.Error()
		case peer.Down:
			refusal.Cause = weftv1.RefusalCause_REFUSAL_CAUSE_NODE_DOWN
			refusal.Message = "down since " + peer.Since.Format(time.RFC3339) + ": check that its agent runs"
		default:
			refusal = nil
			before := tx.Session(self.Name, peer.Name)
			if session := grant(before, self, peer, request, time.Now()); session.Epoch != before.Epoch {
				tx.PutSession(session)
			}
		}
	})
	switch {
	case err != nil:
		return err
	case refusal != nil:
		return a.outbox.refuse(refusal)
	default:
		a.outbox.note(request.GetPeer(), sessionNews)
		return nil
	}
}

// epochCeiling is the highest epoch that an agent's word can vouch for. Floors
// spread from peer to peer, so without it one agent could use up everybody's
// epochs. It rises by a million a second, far faster than sessions start.
func epochCeiling(now time.Time) uint64 { return uint64(max(now.UnixMicro(), 1<<40)) }

// grant returns the pair's session after a request: the present one if the asker
// can still take it, so that two simultaneous starts give one, or else a new one.
func grant(session store.Session, asker, peer store.Node, request *weftv1.SessionRequest, now time.Time) store.Session {
	own, other := session.From(asker.Name)
	if session.Live() && own.Incarnation == asker.Incarnation && other.Incarnation == peer.Incarnation && session.Epoch > request.GetLastEpoch() {
		return session
	}
	*own = store.Side{Node: asker.Name, Incarnation: asker.Incarnation}
	*other = store.Side{Node: peer.Name, Incarnation: peer.Incarnation}
	reported := min(max(request.GetFloor(), request.GetLastEpoch()), epochCeiling(now))
	floor := max(session.Epoch, session.Floor, asker.Floor, peer.Floor, reported)
	return store.Session{Sides: session.Sides, Epoch: floor + 1, Since: now}
}

// merge returns the pair's session after one agent's report of it. A report of a
// later epoch restores what etcd has lost; an ended session never comes back.
func merge(session store.Session, reporter store.Node, report *weftv1.SessionReport, ended bool, reason string, now time.Time) store.Session {
	if report.GetEpoch() > session.Epoch && report.GetEpoch() <= epochCeiling(now) {
		own, other := session.From(reporter.Name)
		*own = store.Side{Node: own.Node, Incarnation: reporter.Incarnation}
		*other = store.Side{Node: other.Node, Incarnation: report.GetPeerIncarnation()}
		session = store.Session{Sides: session.Sides, Epoch: report.GetEpoch(), Floor: session.Floor, Since: now}
	}
	if ended {
		session.Floor = max(session.Floor, min(report.GetFloor(), epochCeiling(now)))
	}
	own, other := session.From(reporter.Name)
	switch {
	case report.GetEpoch() != session.Epoch || !session.Live():
	case ended:
		session.Ended, session.Reason, session.Since = true, reason, now
	case !report.GetEstablishing():
		if !own.Up && !other.Up {
			session.Since = now
		}
		own.Up = true
		// The two ends know different addresses. Keeping one's saves a write each
		// time both send their state.
		r := report.GetRoute()
		route := store.Route{Kind: r.GetKind(), Via: r.GetVia(), Address: r.GetAddress(), Reason: r.GetReason()}
		if route.Kind != session.Route.Kind || route.Via != session.Route.Via || own == &session.Sides[0] {
			session.Route = route
		}
	}
	return session
}

// outlived reports whether a node's record is of a run that is connected and began
// after the session did. A restored etcd shows earlier runs as connected until
// their replica's lease lapses, but those have never seen the epoch.
func outlived(v *store.View, node store.Node, session store.Session) bool {
	return v.Connected(node) && node.Floor >= session.Epoch
}

// maxUnvouched is how many sessions a node may have on record before its word is
// no longer taken for one with a node that has never attached.
const maxUnvouched = 1024

// storeReport merges a report into the pair's record.
func storeReport(tx *store.Txn, self store.Node, report *weftv1.SessionReport, ended bool, reason string) {
	if report.GetPeer() == self.Name {
		return
	}
	before := tx.Session(self.Name, report.GetPeer())
	peer, known := tx.View().Node(report.GetPeer())
	if !known && before.Epoch == 0 && tx.View().CountSessions(self.Name) >= maxUnvouched {
		return // If there is such a peer, its own state brings the session.
	}
	session := merge(before, self, report, ended, reason, time.Now())
	// If the peer is not here to say which incarnation it is, its hello settles it.
	if _, other := session.From(self.Name); session.Live() && outlived(tx.View(), peer, session) && other.Incarnation != peer.Incarnation {
		session.Ended, session.Reason, session.Since = true, "node "+peer.Name+" restarted", time.Now()
	}
	// An agent that was away, or a restored etcd, may have missed a change.
	if err := readPolicy(tx).strictest().Connect(self.Name, report.GetPeer()); err != nil && session.Live() {
		session.Ended, session.Reason, session.Since = true, err.Error(), time.Now()
	}
	if session != before {
		tx.PutSession(session)
	}
}

// endSessions ends the node's live sessions that are over.
func (a *attachment) endSessions(ctx context.Context, reason string, over func(store.Session) bool) error {
	var peers []string
	a.store.Read(func(v *store.View) {
		for peer, session := range v.Sessions(a.node) {
			if session.Live() && over(session) {
				peers = append(peers, peer)
			}
		}
	})
	for part := range slices.Chunk(peers, store.MaxChanges) {
		err := a.update(ctx, func(tx *store.Txn, _ store.Node) {
			for _, peer := range part {
				if session := tx.Session(a.node, peer); session.Live() && over(session) {
					endSession(tx, session, a.node, reason)
				}
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// endSession ends a session for a node whose agent cannot report that itself.
func endSession(tx *store.Txn, session store.Session, node, reason string) {
	session.Ended, session.Reason, session.Since = true, reason, time.Now()
	tx.PutSession(session)
	own, other := session.From(node)
	tx.Record(&weftv1.Event{
		Type:        weftv1.EventType_EVENT_TYPE_SESSION_DOWN,
		Time:        timestamppb.New(session.Since),
		Node:        node,
		Incarnation: own.Incarnation,
		Session:     &weftv1.SessionReport{Peer: other.Node, PeerIncarnation: other.Incarnation, Epoch: session.Epoch},
		Reason:      reason,
	})
}

func sessionState(v *store.View, session store.Session) weftv1.SessionState {
	a, b := session.Sides[0], session.Sides[1]
	nodeA, _ := v.Node(a.Node)
	nodeB, _ := v.Node(b.Node)
	switch {
	case session.Ended:
		return weftv1.SessionState_SESSION_STATE_DOWN
	case nodeA.Down || nodeB.Down:
		return weftv1.SessionState_SESSION_STATE_UNREACHABLE
	case a.Up || b.Up:
		return weftv1.SessionState_SESSION_STATE_UP
	default:
		return weftv1.SessionState_SESSION_STATE_ESTABLISHING
	}
}

func sessionMessage(v *store.View, session store.Session) *weftv1.Session {
	a, b := session.Sides[0], session.Sides[1]
	var route *weftv1.Route
	if r := session.Route; session.Live() && r != (store.Route{}) {
		route = &weftv1.Route{Kind: r.Kind, Via: r.Via, Address: r.Address, Reason: r.Reason}
	}
	return &weftv1.Session{
		Route:        route,
		NodeA:        a.Node,
		NodeB:        b.Node,
		IncarnationA: a.Incarnation,
		IncarnationB: b.Incarnation,
		Epoch:        session.Epoch,
		State:        sessionState(v, session),
		Since:        timestamppb.New(session.Since),
		Reason:       session.Reason,
	}
}

func (s configService) EndSession(ctx context.Context, request *weftv1.EndSessionRequest) (*weftv1.EndSessionResponse, error) {
	who, err := caller(ctx)
	if err != nil {
		return nil, err
	}
	a, b := request.GetNodeA(), request.GetNodeB()
	response := &weftv1.EndSessionResponse{}
	err = changeStatus(s.store.Update(ctx, func(tx *store.Txn) error {
		session := tx.Session(a, b)
		if !session.Live() {
			return apierror.NotFound(apierror.Session, a+"/"+b, "nodes "+a+" and "+b+" have no live session: see `weft session list`")
		}
		endSession(tx, session, a, "ended by "+who.String())
		response.Session = sessionMessage(tx.View(), tx.Session(a, b))
		return nil
	}))
	s.audit(ctx, "session.end", a+" "+b, err)
	if err != nil {
		return nil, err
	}
	return response, nil
}
