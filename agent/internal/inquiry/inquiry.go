// Package inquiry answers a controller's questions about what the agent is doing now.
// Its stream is silent until an operator asks.
package inquiry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// The bounds of an answer's lists. With names at their longest, it stays under 1 MiB.
const (
	MaxPeers     = 1024
	MaxClients   = 128
	MaxImporters = 512
)

// Agent is who is asked, one question at a time.
type Agent interface {
	Traffic() *weftv1.Traffic
	Node(ctx context.Context) *weftv1.InspectNodeResponse
	// Segment returns nil if there is no such segment.
	Segment(namespace, name string) *weftv1.InspectSegmentResponse
}

// Uplink is the way to the controllers.
type Uplink interface {
	Inquiries() weftv1.InquiryServiceClient
	Attached() bool
}

// Run keeps a stream to a controller until ctx ends.
func Run(ctx context.Context, uplink Uplink, incarnation uint64, agent Agent) {
	pauses := backoff.ExponentialBackOff{InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 1.6, MaxInterval: time.Second}
	for wanted := true; ; wanted = uplink.Attached() { // A node that is shut out does not knock twice.
		if began := time.Now(); wanted {
			_ = serve(ctx, uplink.Inquiries(), incarnation, agent) // The uplink meets the same failures, and logs them.
			if time.Since(began) > pauses.MaxInterval {
				pauses.Reset()
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pauses.NextBackOff()):
		}
	}
}

func serve(ctx context.Context, client weftv1.InquiryServiceClient, incarnation uint64, agent Agent) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := client.Answer(ctx, grpc.WaitForReady(true))
	if err != nil {
		return err
	}
	for next := (&weftv1.AnswerRequest{Incarnation: incarnation}); ; {
		if err := stream.Send(next); err != nil {
			return err
		}
		asked, err := stream.Recv()
		if err != nil {
			return err
		}
		next = &weftv1.AnswerRequest{Answer: answer(ctx, agent, asked.GetQuestion())}
	}
}

func answer(ctx context.Context, agent Agent, q *weftv1.Question) *weftv1.Answer {
	switch q.GetKind() {
	case weftv1.QuestionKind_QUESTION_KIND_TRAFFIC:
		return &weftv1.Answer{Body: &weftv1.Answer_Traffic{Traffic: agent.Traffic()}}
	case weftv1.QuestionKind_QUESTION_KIND_NODE:
		return &weftv1.Answer{Body: &weftv1.Answer_Node{Node: agent.Node(ctx)}}
	case weftv1.QuestionKind_QUESTION_KIND_SEGMENT:
		if segment := agent.Segment(q.GetNamespace(), q.GetName()); segment != nil {
			return &weftv1.Answer{Body: &weftv1.Answer_Segment{Segment: segment}}
		}
	case weftv1.QuestionKind_QUESTION_KIND_UNSPECIFIED:
	}
	return &weftv1.Answer{}
}

// Fit returns the first items, up to a bound, and how many it has left out.
func Fit[T any](items []T, most int) (kept []T, omitted uint32) {
	n := min(len(items), most)
	return items[:n], uint32(len(items) - n)
}
