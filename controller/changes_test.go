package controller_test

import (
	"fmt"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	stage   = weftv1.ConfigPhase_CONFIG_PHASE_STAGE
	install = weftv1.ConfigPhase_CONFIG_PHASE_INSTALL
	enable  = weftv1.ConfigPhase_CONFIG_PHASE_ENABLE
)

func removal(node string) *weftv1.ChangeConfigRequest {
	return &weftv1.ChangeConfigRequest{Change: &weftv1.ChangeConfigRequest_RemoveNode{RemoveNode: node}}
}

func addition(node string) *weftv1.ChangeConfigRequest {
	return &weftv1.ChangeConfigRequest{Change: &weftv1.ChangeConfigRequest_AddNode{AddNode: &weftv1.Member{Name: node}}}
}

// begin starts a change, and returns where its outcome will be.
func begin(t *testing.T, c *ct.Controller, request *weftv1.ChangeConfigRequest) <-chan error {
	t.Helper()
	api, outcome := weftv1.NewConfigServiceClient(c.Dial(pki.RoleAdmin, "admin")), make(chan error, 1)
	go func() {
		_, err := api.ChangeConfig(t.Context(), request)
		outcome <- err
	}()
	return outcome
}

// obey answers the steps ahead of a phase, and returns that phase's unanswered.
func (a *agent) obey(until weftv1.ConfigPhase) *weftv1.ConfigStep {
	a.t.Helper()
	for {
		step := next(a, (*weftv1.AttachResponse).GetConfigStep)
		if step.GetPhase() >= until {
			return step
		}
		a.answer(step)
	}
}

func (a *agent) answer(step *weftv1.ConfigStep) {
	a.send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_ConfigAnswer{ConfigAnswer: &weftv1.ConfigAnswer{Change: step.GetChange(), Phase: step.GetPhase()}}})
}

// prepareJoin returns a function that joins with a new key and a token for the name.
func prepareJoin(t *testing.T, c *ct.Controller, node string) func() error {
	t.Helper()
	api := weftv1.NewIdentityServiceClient(c.Dial(pki.RoleAdmin, "admin"))
	token := must.Get(api.CreateToken(t.Context(), &weftv1.CreateTokenRequest{Node: node, Ttl: durationpb.New(time.Hour)}))
	request := &weftv1.JoinRequest{
		Kind: weftv1.JoinKind_JOIN_KIND_TOKEN, Credential: token.GetText(), Node: node, CertificateRequest: must.Get(pki.NewRequest(t.TempDir())),
	}
	return func() error {
		_, err := api.Join(t.Context(), request)
		return err
	}
}

func TestAChangePastItsStageOutlivesItsReplica(t *testing.T) {
	t.Parallel()
	for _, phase := range []weftv1.ConfigPhase{install, enable} {
		for _, replicas := range []int{1, 2} {
			t.Run(fmt.Sprint(phase, " of ", replicas), func(t *testing.T) {
				t.Parallel()
				c := ct.New(t)
				etcd := externalEtcd(t, c)
				heir := c.Replica()
				a := attach(t, c.Start(), "n1", hello(1))
				lease := must.Get(etcd.Get(t.Context(), "/weft/test/v1/replicas/", clientv3.WithPrefix())).Kvs[0].Key
				if replicas == 2 {
					heir.Start()
				}
				attach(t, c, "n2", hello(2)).report(about(publish, "s"))
				session := a.establish("n2")
				begin(t, c, removal("n2"))
				a.obey(phase)
				c.Stop()
				// As after a crash, the replica is still counted and never answers.
				must.Get(etcd.Put(t.Context(), string(lease), ""))
				if replicas == 1 {
					heir.Start()
				}

				a = attach(t, heir, "n1", hello(1))
				equal(t, a.welcome.GetConfig().GetRemoved(), []string{"n2"})
				for config := a.welcome.GetConfig(); config.GetRevision() != 1; {
					step := a.obey(stage)
					a.answer(step)
					config = step.GetConfig()
				}
				a.state(&weftv1.StateChunk{Sessions: []*weftv1.SessionReport{session}, Last: true})
				equal(t, next(a, (*weftv1.AttachResponse).GetSessionEnd).GetEpoch(), session.GetEpoch())
				equal(t, heir.Directory(), nil)
				must.Get(etcd.Delete(t.Context(), string(lease)))
				a.leave()
				equal(t, ct.Receive(t, begin(t, heir, addition("n3"))), nil)
			})
		}
	}
}

func TestANodeThatIsRemovedAndAddedStartsAfresh(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	old, peer := attach(t, c, "n1", hello(1)), attach(t, c, "n2", hello(2))
	old.report(about(publish, "old"))
	epoch := old.establish("n2").GetEpoch()
	// These are opened in good standing, and used only afterwards.
	conn := c.Dial(pki.RoleNode, "n1")
	probes := must.Get(weftv1.NewProbeServiceClient(conn).Probe(t.Context()))
	group := must.Get(weftv1.NewControlServiceClient(conn).JoinGroup(t.Context()))
	must.Get(weftv1.NewControlServiceClient(conn).LookupNode(t.Context(), &weftv1.LookupNodeRequest{Name: "n2"}))
	rejoin := prepareJoin(t, c, "n1")

	removed := begin(t, c, removal("n1"))
	step := peer.obey(stage)
	if rejoin() == nil {
		t.Error("the node got a certificate that is later than its removal")
	}
	peer.answer(step)
	peer.answer(peer.obey(enable))
	equal(t, ct.Receive(t, removed), nil)
	old.endsWith(codes.PermissionDenied)
	equal(t, c.Directory(), nil)
	added := begin(t, c, addition("n1"))
	peer.answer(peer.obey(enable))
	equal(t, ct.Receive(t, added), nil)

	fresh := attach(t, c, "n1", hello(1))
	equal(t, fresh.welcome.GetAckedSequence(), 0)
	fresh.report(about(publish, "new"))
	equal(t, c.Directory(), []string{"n1/new"})
	equal(t, fresh.establish("n2").GetEpoch(), epoch+1)

	_ = probes.Send(&weftv1.ProbeRequest{Incarnation: 1}) // Recv reports the failure.
	_, err := probes.Recv()
	hasCode(t, err, codes.PermissionDenied)
	_ = group.Send(&weftv1.JoinGroupRequest{Namespace: "default", Name: "g", Size: 1, Member: &weftv1.GroupMember{Barrier: "b"}})
	_, err = group.Recv()
	hasCode(t, err, codes.PermissionDenied)
}

func TestAnAgentIsShutOutOnceAnotherJoinsInItsName(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	old := attach(t, c, "n1", hello(1))
	equal(t, prepareJoin(t, c, "n1")(), nil)
	old.endsWith(codes.PermissionDenied)
}
