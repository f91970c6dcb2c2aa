package csi_test

import (
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	pb "github.com/weftfabric/weft/proto/weft/v1"
)

func TestAnotherNamespaceLearnsNothingUntilItIsNamed(t *testing.T) {
	t.Parallel()
	ctx := fabrictest.Context(t)
	n1, n2 := startNodes(t)
	owner, web := n1.run("web", "front").attach(), &weft.ImportOptions{Namespace: "web"}
	for _, k := range []*kubelet{n1, n2} {
		segment := must.Get(owner.Export(ctx, "table", 4, "rw:*"))
		copy(segment.Bytes(), "rows")
		must.Get(k.run("web", "back").attach().Import(ctx, "table", &weft.ImportOptions{Wait: true}))
		p := k.run("db", "reader")
		stranger := p.attach()
		for _, node := range []string{"n1/", ""} {
			present, absent := errOf(stranger.Import(ctx, node+"table", web)), errOf(stranger.Import(ctx, node+"chair", web))
			is(t, present, weft.ErrPermission)
			equal(t, present.Error(), strings.ReplaceAll(absent.Error(), "chair", "table"))
		}
		gateway := pb.NewAgentServiceClient(k.dial(p.socket))
		request := &pb.ImportRequest{Target: &pb.Target{Name: "n1/table", Namespace: "web"}}
		equal(t, errOf(gateway.Import(ctx, request)) != nil, true)

		must.OK(t, segment.Republish(ctx, "rw:*", "read:serviceaccount=db/reader"))
		must.OK(t, errOf(gateway.Import(ctx, request)))
		is(t, errOf(must.Get(stranger.Import(ctx, "table", web)).Map(ctx)), weft.ErrNotMappable)
		equal(t, k.Run(t, "segment", "get", "table", "--namespace", "web", "--agent", p.socket), "rows")
		is(t, errOf(k.run("db", "other").attach().Import(ctx, "n1/table", web)), weft.ErrPermission)
		must.OK(t, must.Get(stranger.Export(ctx, "table", 1)).Close())
		must.OK(t, segment.Close())
	}
}

func TestAHostIsNotAPodOfDefault(t *testing.T) {
	t.Parallel()
	ctx := fabrictest.Context(t)
	n1, _ := startNodes(t)
	host, inPod := attach(t, n1.Socket), n1.run("default", "default").attach()
	ofHost := must.Get(host.Export(ctx, "table", 1, "rw:*", "rw:namespace=default"))
	must.Get(inPod.Export(ctx, "table", 2, "rw:*", "rw:namespace=default"))
	equal(t, must.Get(inPod.Import(ctx, "table", &weft.ImportOptions{Namespace: "default"})).Size(), 2)
	hosts := &weft.ImportOptions{Namespace: "default.hosts"}
	is(t, errOf(inPod.Import(ctx, "n1/table", hosts)), weft.ErrPermission)
	is(t, errOf(host.Import(ctx, "n1/table", &weft.ImportOptions{Namespace: "default.pods"})), weft.ErrPermission)
	must.OK(t, ofHost.Republish(ctx, "read:namespace=default.pods"))
	equal(t, must.Get(inPod.Import(ctx, "n1/table", hosts)).Size(), 1)

	// Were the namespace shared, the two sizes would clash.
	joined := make(chan error, 5)
	for client, size := range map[*weft.Client]int{host: 2, inPod: 3} {
		for range size {
			go func() { joined <- errOf(client.Join(ctx, "team", size, nil)) }()
		}
	}
	for range cap(joined) {
		must.OK(t, <-joined)
	}
}
