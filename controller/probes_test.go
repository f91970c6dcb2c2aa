package controller_test

import (
	"fmt"
	"slices"
	"testing"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestSamplesAreBoundedAndMutualAndTheirPathsArePaged(t *testing.T) {
	t.Parallel()
	const nodes, sample = 12, 8
	c := ct.New(t).Start()
	name := func(i int) string { return fmt.Sprintf("n%02d", i%nodes) }
	for i := range nodes {
		attach(t, c, name(i), hello(1))
	}
	var want []string
	for i := range nodes {
		var neighbours []string
		for step := 1; step <= sample/2; step++ {
			neighbours = append(neighbours, name(i+step), name(i+nodes-step))
		}
		stream := must.Get(weftv1.NewProbeServiceClient(c.Dial(pki.RoleNode, name(i))).Probe(t.Context()))
		report := &weftv1.ProbeRequest{Incarnation: 1}
		equal(t, stream.Send(report), nil)
		ct.Await(t, "the sample of "+name(i), func() bool {
			return slices.EqualFunc(must.Get(stream.Recv()).GetSample(), neighbours, func(p *weftv1.ProbeTarget, n string) bool { return p.GetNode() == n })
		})
		for _, peer := range neighbours {
			report.Paths = append(report.Paths, &weftv1.PathStatus{From: "another", To: peer, Address: "127.0.0.1:1"})
			want = append(want, name(i)+">"+peer)
		}
		equal(t, stream.Send(report), nil)
	}
	slices.Sort(want)

	api := weftv1.NewDiagnosisServiceClient(c.Dial(pki.RoleViewer, "viewer"))
	var got []string
	ct.Await(t, "every path to be listed", func() bool {
		got = nil
		for request := (&weftv1.ListPathsRequest{PageSize: 5}); ; {
			page := must.Get(api.ListPaths(t.Context(), request))
			for _, path := range page.GetPaths() {
				got = append(got, path.GetFrom()+">"+path.GetTo())
			}
			if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" || len(got) > len(want) {
				return len(got) >= len(want)
			}
		}
	})
	equal(t, got, want)
}
