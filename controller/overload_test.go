package controller_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller"
	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestAnOverloadedReplicaDropsNobodyUntilItRecovers(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	overload, relieve := context.WithCancel(t.Context())
	defer relieve()
	c.Config.Overload(overload)
	api := c.Start().API()
	unheard, gone := attach(t, c, "unheard", hello(1)), attach(t, c, "gone", hello(2))
	gone.report(about(publish, "s"))
	unheard.silent.Store(true)
	gone.leave()

	time.Sleep(controller.DefaultDownAfter + time.Second) // Nothing is to happen.
	equal(t, node(t, api, "unheard").GetConnected(), true)
	equal(t, c.Directory(), []string{"gone/s"})

	relieve()
	unheard.endsWith(codes.DeadlineExceeded)
	awaitDown(t, api, "unheard")
	awaitDown(t, api, "gone")
}

func TestAnAgentCannotFillEtcdWithMadeUpPeers(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	a := attach(t, c, "n1", hello(1))
	attach(t, c, "real", hello(2))
	for batch := range 18 {
		chunk := &weftv1.StateChunk{}
		for i := range 64 {
			chunk.Sessions = append(chunk.Sessions, &weftv1.SessionReport{Peer: fmt.Sprint("p", batch*64+i), Epoch: 1})
		}
		a.state(chunk)
	}
	a.report(&weftv1.Event{Type: sessionUp, Session: &weftv1.SessionReport{Peer: "real", PeerIncarnation: 2, Epoch: 1}})
	api := c.API()
	first := must.Get(api.ListSessions(t.Context(), &weftv1.ListSessionsRequest{PageSize: 1000}))
	rest := must.Get(api.ListSessions(t.Context(), &weftv1.ListSessionsRequest{PageToken: first.GetNextPageToken()})).GetSessions()
	equal(t, len(first.GetSessions())+len(rest), 1024+1)
	equal(t, rest[len(rest)-1].GetNodeB(), "real")
}

func TestAConnectionPastTheBoundWaitsForAnotherToClose(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	c.Config.LimitConnections(1)
	first, second := c.Start().Dial(pki.RoleViewer, "first"), c.API()
	must.Get(weftv1.NewFabricServiceClient(first).ListNodes(t.Context(), &weftv1.ListNodesRequest{}))

	brief, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err := second.ListNodes(brief, &weftv1.ListNodesRequest{})
	equal(t, status.Code(err), codes.DeadlineExceeded)

	_ = first.Close()
	must.Get(second.ListNodes(t.Context(), &weftv1.ListNodesRequest{}))
}

func TestAViewerCannotFlushTheHistoryWithSignIns(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	// churn returns how many sign-ins it made and revoked before one was refused.
	churn := func(role pki.Role, name string, most int) int {
		api := weftv1.NewSignInServiceClient(c.Dial(role, name))
		for n := range most {
			made, err := api.CreateSignIn(t.Context(), &weftv1.CreateSignInRequest{Role: "viewer"})
			if err != nil {
				equal(t, status.Code(err), codes.ResourceExhausted)
				return n
			}
			must.Get(api.RevokeSignIn(t.Context(), &weftv1.RevokeSignInRequest{Id: made.GetSignIn().GetId()}))
		}
		return most
	}
	// Each minute that this takes allows one more.
	if n := churn(pki.RoleViewer, "busy", 70); n < 60 || n == 70 {
		t.Errorf("a viewer made %d sign-ins", n)
	}
	equal(t, churn(pki.RoleViewer, "other", 1), 1)
	equal(t, churn(pki.RoleAdmin, "busy", 1), 1)
}
