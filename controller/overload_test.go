package controller_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/weftfabric/weft/controller"
	ct "github.com/weftfabric/weft/controller/controllertest"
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
	first := must(api.ListSessions(t.Context(), &weftv1.ListSessionsRequest{PageSize: 1000}))
	rest := must(api.ListSessions(t.Context(), &weftv1.ListSessionsRequest{PageToken: first.GetNextPageToken()})).GetSessions()
	equal(t, len(first.GetSessions())+len(rest), 1024+1)
	equal(t, rest[len(rest)-1].GetNodeB(), "real")
}
