package controller_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestEventsKeepTheDirectoryAndSurviveARestart(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	a := attach(t, c, "n1", hello(7))
	a.report(about(publish, "kept"), about(publish, "gone"), about(connect, "gone"), about(unpublish, "gone"), about(disconnect, "gone"))
	c.Stop()
	c.Start()

	a = attach(t, c, "n1", hello(7))
	equal(t, a.welcome.GetAckedSequence(), 5)
	equal(t, a.welcome.GetNode().GetId(), 1)
	a.sequence = 4 // The first of these is a resend.
	a.report(about(disconnect, "gone"), about(publish, "new"))
	equal(t, types(c.Events()), []weftv1.EventType{nodeUp, publish, publish, connect, unpublish, disconnect, publish})
	equal(t, c.Directory(), []string{"n1/kept", "n1/new"})
}

func TestBadEventsHarmNoOthers(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	elsewhere, wordy := about(publish, "mine"), about(publish, "wordy")
	elsewhere.Node, elsewhere.Entry.Node = "n2", "n2"
	wordy.Entry.Allow = slices.Repeat([]string{"read:node=" + strings.Repeat("x", 200)}, 100)
	attach(t, c, "n1", hello(1)).report(about(publish, "../n2/x"), &weftv1.Event{Type: nodeDown}, &weftv1.Event{Type: publish}, elsewhere, wordy)

	events := c.Events()
	equal(t, types(events), []weftv1.EventType{nodeUp, gap, gap, gap, publish, publish})
	equal(t, events[4].GetNode(), "n1")
	cut := events[5].GetEntry()
	equal(t, len(cut.GetAllow())+int(cut.GetAllowOmitted()), 100)
	equal(t, c.Directory(), []string{"n1/mine", "n1/wordy"})
}

func TestBadHellosAreRefused(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	open(t, c, "n1", hello(0)).endsWith(codes.InvalidArgument)
	open(t, c, "n1", &weftv1.Hello{Version: 9, Incarnation: 1}).endsWith(codes.FailedPrecondition)
	equal(t, len(c.Events()), 0)
}

func TestSimultaneousStartsOnTwoReplicasGiveOneSession(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	externalEtcd(t, c)
	other := c.Replica().Start()
	c.Start()
	seasoned := hello(2)
	seasoned.Floor = 40
	a, b := attach(t, c, "n1", hello(1)), attach(t, other, "n2", seasoned)
	api := c.API()
	ct.Await(t, "both replicas know n2", func() bool {
		return len(must.Get(api.ListNodes(t.Context(), &weftv1.ListNodesRequest{})).GetNodes()) == 2
	})
	for last := uint64(40); last < 60; last++ {
		a.ask("n2", last%40)
		b.ask("n1", last)
		equal(t, []uint64{a.grant(last).GetEpoch(), b.grant(last).GetEpoch()}, []uint64{last + 1, last + 1})
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	a := attach(t, ct.New(t).Start(), "n1", hello(1))
	a.ask("nowhere", 0)
	equal(t, next(a, (*weftv1.AttachResponse).GetRefusal).GetCause(), weftv1.RefusalCause_REFUSAL_CAUSE_UNKNOWN_NODE)
	a.ask("n1", 0)
	equal(t, next(a, (*weftv1.AttachResponse).GetRefusal).GetCause(), weftv1.RefusalCause_REFUSAL_CAUSE_SELF)
}

func TestADeclinedGrantRaisesTheNextEpoch(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	a, b := attach(t, c, "n1", hello(1)), attach(t, c, "n2", hello(2))
	a.ask("n2", 0)
	epoch := b.grant(0).GetEpoch()
	b.report(&weftv1.Event{Type: sessionDown, Session: &weftv1.SessionReport{Peer: "n1", Epoch: epoch, Floor: 99}})
	equal(t, next(a, (*weftv1.AttachResponse).GetSessionEnd).GetEpoch(), epoch)
	a.ask("n2", epoch)
	equal(t, b.grant(epoch).GetEpoch(), 100)
}

func TestANewIncarnationEndsWhatTheOldOneHad(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	old := attach(t, c, "n0", hello(1))
	old.report(about(publish, "s"))
	// More sessions than one transaction of etcd holds.
	a := attach(t, c, "n1", hello(2))
	epoch := a.establish("n0").GetEpoch()
	for batch := range 3 {
		var events []*weftv1.Event
		for i := range 64 {
			events = append(events, &weftv1.Event{Type: sessionUp, Session: &weftv1.SessionReport{Peer: fmt.Sprint("p", batch*64+i), Epoch: 1}})
		}
		old.report(events...)
	}

	attach(t, c, "n0", hello(3))
	old.endsWith(codes.Aborted)
	open(t, c, "n0", hello(1)).endsWith(codes.Aborted)
	equal(t, next(a, (*weftv1.AttachResponse).GetPeer).GetIncarnation(), 3)
	equal(t, next(a, (*weftv1.AttachResponse).GetSessionEnd).GetEpoch(), epoch)
	equal(t, c.Directory(), nil)
	api, ended := c.API(), 0
	for request := (&weftv1.ListSessionsRequest{PageSize: 17}); ; {
		page := must.Get(api.ListSessions(t.Context(), request))
		for _, session := range page.GetSessions() {
			equal(t, session.GetState(), weftv1.SessionState_SESSION_STATE_DOWN)
			ended++
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			break
		}
	}
	equal(t, ended, 3*64+1)
	a.ask("n0", epoch)
	equal(t, a.grant(epoch).GetPeer().GetIncarnation(), 3)
}

func TestTheFullStateCorrectsEtcd(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	a, b := attach(t, c, "n1", hello(1)), attach(t, c, "n2", hello(2))
	a.report(about(publish, "stale"), about(publish, "kept"))
	epoch := a.establish("n2").GetEpoch()
	a.state(&weftv1.StateChunk{Entries: []*weftv1.Entry{ct.Segment("kept"), ct.Segment("not valid")}})
	a.state(&weftv1.StateChunk{Entries: []*weftv1.Entry{ct.Segment("missed")}, Last: true})
	equal(t, next(b, (*weftv1.AttachResponse).GetSessionEnd).GetEpoch(), epoch)
	equal(t, c.Directory(), []string{"n1/kept", "n1/missed"})

	// An agent that missed the end hears of it, and cannot bring the session back.
	b = attach(t, c, "n2", hello(2))
	b.state(&weftv1.StateChunk{Sessions: []*weftv1.SessionReport{{Peer: "n1", PeerIncarnation: 1, Epoch: epoch}}, Last: true})
	equal(t, next(b, (*weftv1.AttachResponse).GetSessionEnd).GetEpoch(), epoch)
}

func TestANodeIsDownOnlyOnceNoPeerReachesIt(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	api := c.API()
	a, linked, lone := attach(t, c, "n1", hello(1)), attach(t, c, "linked", hello(2)), attach(t, c, "lone", hello(3))
	linked.report(about(publish, "s"))
	lone.report(about(publish, "s"))
	session := a.establish("linked")
	linked.leave()
	lone.silent.Store(true)

	awaitDown(t, api, "lone")
	equal(t, node(t, api, "linked").GetState(), weftv1.NodeState_NODE_STATE_UP)
	equal(t, node(t, api, "linked").GetConnected(), false)
	equal(t, c.Directory(), []string{"linked/s"})
	a.ask("lone", 0)
	equal(t, next(a, (*weftv1.AttachResponse).GetRefusal).GetCause(), weftv1.RefusalCause_REFUSAL_CAUSE_NODE_DOWN)

	a.report(&weftv1.Event{Type: sessionDown, Session: session})
	awaitDown(t, api, "linked")
	equal(t, c.Directory(), nil)
	equal(t, attach(t, c, "lone", hello(3)).welcome.GetNode().GetState(), weftv1.NodeState_NODE_STATE_UP)
}

func TestNodesHaveGraceAfterARestart(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	c.Config.Grace = 3 * time.Second
	attach(t, c.Start(), "n1", hello(1))
	c.Stop()
	restarted := time.Now()
	api := c.Start().API()
	awaitDown(t, api, "n1")
	if waited := node(t, api, "n1").GetSince().AsTime().Sub(restarted); waited < c.Config.Grace {
		t.Fatalf("marked down after %v", waited)
	}
}

func TestAnIdleFabricWritesNothing(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	etcd := externalEtcd(t, c)
	a := attach(t, c.Start(), "n1", hello(1))
	a.report(about(publish, "s"))
	revision := func() int64 {
		return must.Get(etcd.Get(t.Context(), "/weft/test/v1/", clientv3.WithPrefix())).Header.GetRevision()
	}
	before := revision()
	a.state(&weftv1.StateChunk{Entries: []*weftv1.Entry{ct.Segment("s")}, Last: true})
	time.Sleep(2 * time.Second) // Many heartbeats, and a renewal of the lease.
	equal(t, revision(), before)
}
