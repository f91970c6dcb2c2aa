package controller_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// respondent gives one answer to every question.
type respondent struct {
	asked atomic.Int64
	ended chan error
}

func respond(t *testing.T, c *ct.Controller, node string, incarnation uint64, answer *weftv1.Answer) *respondent {
	stream := must.Get(weftv1.NewInquiryServiceClient(c.Dial(pki.RoleNode, node)).Answer(t.Context()))
	r := &respondent{ended: make(chan error, 1)}
	go func() {
		for next := (&weftv1.AnswerRequest{Incarnation: incarnation}); ; next = (&weftv1.AnswerRequest{Answer: answer}) {
			_ = stream.Send(next) // Recv gives the reason.
			if _, err := stream.Recv(); err != nil {
				r.ended <- err
				return
			}
			r.asked.Add(1)
		}
	}()
	return r
}

func totals(traffic *weftv1.Traffic) *weftv1.Answer {
	return &weftv1.Answer{Body: &weftv1.Answer_Traffic{Traffic: traffic}}
}

func TestViewersShareAnAnswerThatSpeaksForItsOwnNode(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	api := weftv1.NewInspectServiceClient(c.Dial(pki.RoleViewer, "viewer"))
	attach(t, c, "a", hello(1))
	attach(t, c, "b", hello(2))
	a := respond(t, c, "a", 1, totals(&weftv1.Traffic{Node: "b", Incarnation: 2, Time: timestamppb.Now(), BytesSent: 5}))
	replaced := respond(t, c, "b", 1, totals(&weftv1.Traffic{Time: timestamppb.Now()}))
	began := time.Now()
	var page *weftv1.ListTrafficResponse
	ct.Await(t, "a answers", func() bool {
		page = must.Get(api.ListTraffic(t.Context(), &weftv1.ListTrafficRequest{}))
		return len(page.GetTraffic()) > 0
	})
	if got := page.GetTraffic()[0]; got.GetNode() != "a" || got.GetIncarnation() != 1 || got.GetBytesSent() != 5 {
		t.Errorf("the totals are %v", got)
	}
	equal(t, page.GetUnreachable(), []string{"b"})

	var viewers sync.WaitGroup
	for range 10 {
		viewers.Go(func() {
			for range 20 {
				must.Get(api.ListTraffic(t.Context(), &weftv1.ListTrafficRequest{}))
			}
		})
	}
	viewers.Wait()
	if asked, most := a.asked.Load(), 2+int64(time.Since(began)/(900*time.Millisecond)); asked > most {
		t.Errorf("200 calls in %v made %d questions", time.Since(began), asked)
	}
	equal(t, replaced.asked.Load(), 0)
}

func TestMalformedAnswerEndsItsStream(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	api := weftv1.NewInspectServiceClient(c.Dial(pki.RoleViewer, "viewer"))
	now, second := &weftv1.Traffic{Time: timestamppb.Now()}, durationpb.New(time.Second)
	for name, node := range map[string]*weftv1.InspectNodeResponse{
		"no-totals":      {Uptime: second},
		"bad-time":       {Traffic: &weftv1.Traffic{Time: &timestamppb.Timestamp{Seconds: 1 << 60}}, Uptime: second},
		"bad-round-trip": {Traffic: now, Uptime: second, Peers: []*weftv1.PeerTraffic{{RoundTrip: &durationpb.Duration{Seconds: 1, Nanos: -1}}}},
		"too-long":       {Traffic: now, Uptime: second, Version: strings.Repeat("v", 1<<20)},
	} {
		attach(t, c, name, hello(1))
		r := respond(t, c, name, 1, &weftv1.Answer{Body: &weftv1.Answer_Node{Node: node}})
		ct.Await(t, name+" is cut off", func() bool {
			if _, err := api.InspectNode(t.Context(), &weftv1.InspectNodeRequest{Node: name}); status.Code(err) != codes.Unavailable {
				t.Fatalf("%s: %v, want UNAVAILABLE", name, err)
			}
			return len(r.ended) > 0
		})
		hasCode(t, <-r.ended, codes.InvalidArgument)
	}
}
