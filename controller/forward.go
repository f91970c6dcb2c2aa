package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// forwardTime lets another replica wait out its agents, and still return the rest.
const forwardTime = answerTime + 500*time.Millisecond

// fellow is another replica. Its connection is made on first use.
type fellow struct {
	address string
	conn    *grpc.ClientConn
}

func (i *inquiries) knownFellows() map[int64]fellow {
	if known := i.fellows.Load(); known != nil {
		return *known
	}
	return nil
}

// ask puts a question to the nodes' agents, wherever their streams are. Which replica has
// a stream is stored nowhere, so each gets one call for all that are not here. The error
// names the replicas that could not be asked, and matters only if an answer is missing.
func (r *replica) ask(ctx context.Context, nodes []string, question *weftv1.Question) (answers, error) {
	ctx, cancel := context.WithTimeout(ctx, forwardTime)
	defer cancel()
	here, elsewhere := r.findRespondents(nodes)
	var fellows map[int64]fellow
	if len(elsewhere) > 0 {
		fellows = r.inquiries.knownFellows()
	}
	type result struct {
		got answers
		err error
	}
	results := make(chan result, len(fellows))
	for lease, f := range fellows {
		go func() {
			response, err := weftv1.NewInquiryServiceClient(f.conn).Forward(ctx, &weftv1.ForwardRequest{Replica: lease, Nodes: elsewhere, Question: question})
			if err != nil {
				err = fmt.Errorf("the replica at %s: %s", f.address, status.Convert(err).Message())
			}
			results <- result{response.GetAnswers(), err}
		}()
	}
	got := askHere(ctx, here, question)
	var failures error
	for range len(fellows) {
		if len(got) == len(nodes) {
			break
		}
		next := <-results
		maps.Copy(got, next.got)
		failures = errors.Join(failures, next.err)
	}
	return got, failures
}

func (s inquiryService) Forward(ctx context.Context, request *weftv1.ForwardRequest) (*weftv1.ForwardResponse, error) {
	switch term := s.store.Term(); {
	case term == nil:
		return nil, errNoEtcd
	case term.Replica != request.GetReplica():
		return nil, status.Error(codes.FailedPrecondition, "the address leads to another replica than the one that gave it")
	}
	here, _ := s.findRespondents(request.GetNodes())
	return &weftv1.ForwardResponse{Answers: askHere(ctx, here, request.GetQuestion())}, nil
}
