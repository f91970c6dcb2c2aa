package controller_test

import (
	"testing"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// A restored etcd shows an earlier run of the peer as connected.
func TestOnlyALaterRunOfThePeerEndsAReportedSession(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	earlier, later := hello(2), hello(3)
	earlier.Floor, later.Floor = 4, 5
	attach(t, c, "n2", earlier)
	attach(t, c, "n3", later)
	attach(t, c, "n1", hello(1)).report(
		&weftv1.Event{Type: sessionUp, Session: &weftv1.SessionReport{Peer: "n2", PeerIncarnation: 7, Epoch: 5}},
		&weftv1.Event{Type: sessionUp, Session: &weftv1.SessionReport{Peer: "n3", PeerIncarnation: 7, Epoch: 5}})
	var states []weftv1.SessionState
	for _, session := range must.Get(c.API().ListSessions(t.Context(), &weftv1.ListSessionsRequest{})).GetSessions() {
		states = append(states, session.GetState())
	}
	equal(t, states, []weftv1.SessionState{weftv1.SessionState_SESSION_STATE_UP, weftv1.SessionState_SESSION_STATE_DOWN})
}
