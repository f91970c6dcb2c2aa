package controller

import (
	"context"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/apierror"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// inspectService serves operators by asking agents.
type inspectService struct {
	weftv1.UnimplementedInspectServiceServer
	*replica
}

func (s inspectService) InspectNode(ctx context.Context, request *weftv1.InspectNodeRequest) (*weftv1.InspectNodeResponse, error) {
	answer, err := s.askOne(ctx, request.GetNode(), &weftv1.Question{Kind: weftv1.QuestionKind_QUESTION_KIND_NODE})
	if err == nil && answer.GetNode() == nil {
		err = apierror.New(codes.FailedPrecondition, "AGENT_TOO_OLD", "the agent of "+request.GetNode()+" does not know the question: upgrade it")
	}
	return answer.GetNode(), err
}

func (s inspectService) InspectSegment(ctx context.Context, request *weftv1.InspectSegmentRequest) (*weftv1.InspectSegmentResponse, error) {
	question := &weftv1.Question{Kind: weftv1.QuestionKind_QUESTION_KIND_SEGMENT, Namespace: request.GetNamespace(), Name: request.GetName()}
	answer, err := s.askOne(ctx, request.GetNode(), question)
	if err == nil && answer.GetSegment() == nil {
		err = apierror.NotFound(apierror.Segment, request.GetNode()+"/"+request.GetNamespace()+"/"+request.GetName(),
			fmt.Sprintf("node %s publishes no segment %q in namespace %q: see `weft segment list` for those that it does",
				request.GetNode(), request.GetName(), request.GetNamespace()))
	}
	return answer.GetSegment(), err
}

func (s inspectService) askOne(ctx context.Context, name string, question *weftv1.Question) (*weftv1.Answer, error) {
	var err error
	s.store.Read(func(v *store.View) { err = whyNotAsk(v, name) })
	if err != nil {
		return nil, err
	}
	got, err := s.ask(ctx, []string{name}, question)
	switch {
	case got[name] != nil:
		return got[name], nil
	case ctx.Err() != nil:
		return nil, status.FromContextError(ctx.Err()).Err()
	case err != nil:
		return nil, cannotAsk("REPLICA_UNREACHABLE",
			"the agent of %s may be served by a replica that cannot be asked (%v): check that it runs, and that its --advertise leads to it", name, err)
	default:
		return nil, cannotAsk("AGENT_UNREACHABLE", "the agent of %s does not answer: try again, or run `weft doctor` on its host", name)
	}
}

func cannotAsk(reason, format string, args ...any) error {
	return apierror.New(codes.Unavailable, reason, fmt.Sprintf(format, args...))
}

// whyNotAsk returns nil for a node whose agent should answer.
func whyNotAsk(v *store.View, name string) error {
	switch node, known := v.Node(name); {
	case !known:
		return apierror.NotFound(apierror.Node, name, "node "+name+" is "+unknownNodeText)
	case policyOf(v).enabled.Member(name).GetDisabled():
		return cannotAsk("NODE_DISABLED", "node %s is disabled, so its agent cannot be asked: enable it with `weft node enable`", name)
	case node.Down:
		return cannotAsk("NODE_DOWN", "node %s is down: start its agent, or run `weft doctor` on its host", name)
	case !v.Connected(node):
		return cannotAsk("AGENT_UNREACHABLE", "the agent of %s is attached to no controller: check that it runs, with `weft doctor` on its host", name)
	default:
		return nil
	}
}

func (s inspectService) ListTraffic(ctx context.Context, request *weftv1.ListTrafficRequest) (*weftv1.ListTrafficResponse, error) {
	response := &weftv1.ListTrafficResponse{}
	var page []*weftv1.Traffic
	var attached []string
	s.store.Read(func(v *store.View) {
		page, response.NextPageToken = listPage(request.GetPageSize(), func(yield func(string, *weftv1.Traffic) bool) {
			for _, name := range sortedFrom(v.Nodes(), request.GetPageToken()+"\x00") {
				node, _ := v.Node(name)
				if !node.Down && !policyOf(v).enabled.Member(name).GetDisabled() && !yield(name, &weftv1.Traffic{Node: name}) {
					return
				}
			}
		})
		for _, blank := range page {
			if node, _ := v.Node(blank.GetNode()); v.Connected(node) {
				attached = append(attached, node.Name)
			}
		}
	})
	got, _ := s.ask(ctx, attached, &weftv1.Question{Kind: weftv1.QuestionKind_QUESTION_KIND_TRAFFIC}) // InspectNode tells why one is missing.
	for _, blank := range page {
		if traffic := got[blank.GetNode()].GetTraffic(); traffic != nil {
			response.Traffic = append(response.Traffic, traffic)
		} else {
			response.Unreachable = append(response.Unreachable, blank.GetNode())
		}
	}
	return response, nil
}
