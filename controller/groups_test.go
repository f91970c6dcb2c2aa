package controller_test

import (
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

type place = weftv1.ControlService_JoinGroupClient

func wanting(barrier string, size uint32, rank *uint32) *weftv1.JoinGroupRequest {
	return &weftv1.JoinGroupRequest{Namespace: "default", Name: "g", Size: size, Rank: rank, Member: &weftv1.GroupMember{Node: "untrue", Barrier: barrier}}
}

// join requires the first answer to have a code.
func join(t *testing.T, c *ct.Controller, request *weftv1.JoinGroupRequest, code codes.Code) place {
	t.Helper()
	p := must.Get(weftv1.NewControlServiceClient(c.Dial(pki.RoleNode, "n1")).JoinGroup(t.Context()))
	_ = p.Send(request)
	_, err := p.Recv()
	hasCode(t, err, code)
	return p
}

func roster(p place) (members []string) {
	for _, m := range must.Get(p.Recv()).GetMembers() {
		members = append(members, m.GetNode()+"/"+m.GetBarrier())
	}
	return members
}

func groupKeys(t *testing.T, etcd *clientv3.Client) (count int64) {
	for _, table := range []string{"groups/", "formed/"} {
		count += must.Get(etcd.Get(t.Context(), "/weft/test/v1/"+table, clientv3.WithPrefix())).Count
	}
	return count
}

func TestAGroupFormsAcrossReplicasAndLeavesNoKeys(t *testing.T) {
	t.Parallel()
	a := ct.New(t)
	etcd := externalEtcd(t, a)
	b := a.Start().Replica().Start()
	one := new(uint32(1))

	first := join(t, a, wanting("first", 3, nil), codes.OK)
	quitter := join(t, b, wanting("quitter", 3, one), codes.OK)
	equal(t, groupKeys(t, etcd), 1)
	join(t, a, wanting("x", 3, one), codes.AlreadyExists)
	join(t, b, wanting("x", 2, nil), codes.FailedPrecondition)
	join(t, b, wanting("x", 3, new(uint32(3))), codes.InvalidArgument)
	join(t, b, wanting("x", 1025, nil), codes.InvalidArgument)
	elsewhere := wanting("alone", 1, nil)
	elsewhere.Namespace = "other"
	equal(t, roster(join(t, b, elsewhere, codes.OK)), []string{"n1/alone"})

	_ = quitter.CloseSend()
	_, _ = quitter.Recv()
	// A repeat takes over its own place, and the end of the old call leaves it be.
	old := join(t, a, wanting("second", 3, one), codes.OK)
	second := join(t, b, wanting("second", 3, one), codes.OK)
	_ = old.CloseSend()
	_, _ = old.Recv()
	third := join(t, a, wanting("third", 3, new(uint32(0))), codes.OK)
	for _, p := range []place{first, second, third} {
		equal(t, roster(p), []string{"n1/third", "n1/second", "n1/first"})
	}
	equal(t, groupKeys(t, etcd), 0)

	join(t, b, wanting("orphan", 2, nil), codes.OK)
	equal(t, groupKeys(t, etcd), 1)
	b.Stop()
	ct.Await(t, "the stopped replica's places are swept", func() bool { return groupKeys(t, etcd) == 0 })
}
