package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// answerTime is how long an agent has to answer.
	answerTime = 1500 * time.Millisecond
	// answerLife is how long an answer serves others who ask the same. It is under a
	// second, so that one who asks each second always gets news.
	answerLife = 900 * time.Millisecond
	// maxWaiting bounds the questions that wait for one agent.
	maxWaiting     = 64
	maxAnswerBytes = 1 << 20
)

// inquiryService serves agents, and replicas that have questions for them.
type inquiryService struct {
	weftv1.UnimplementedInquiryServiceServer
	*replica
}

// inquiries holds the agents whose Answer streams this replica serves. They need
// not be those that are attached to it. Its zero value is ready.
type inquiries struct {
	// respondents maps an agentRun to its *respondent.
	respondents sync.Map
	// fellows is nil outside a term.
	fellows atomic.Pointer[map[int64]fellow]
}

// agentRun is an incarnation of a node's agent.
type agentRun struct {
	node        string
	incarnation uint64
}

// respondent is one Answer stream.
type respondent struct {
	agentRun
	waiting chan *inquiry
	// due is when the answer to the open question is late, or nil.
	due atomic.Pointer[time.Time]
}

// inquiry is one question to several agents.
type inquiry struct {
	question *weftv1.Question
	// over is closed once nobody waits for replies, which has room for them all.
	over    <-chan struct{}
	replies chan reply
}

// reply has a nil answer if the stream failed.
type reply struct {
	node   string
	answer *weftv1.Answer
}

// answers is by node. They are shared, and must not be changed.
type answers map[string]*weftv1.Answer

// Answer puts one question at a time to the agent, so an agent that is slow holds up
// only its own stream, and those who ask meanwhile get the same answer.
func (s inquiryService) Answer(stream weftv1.InquiryService_AnswerServer) error {
	id, term, err := s.callerAndTerm(stream.Context())
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return streamError(term, err)
	}
	if first.GetIncarnation() == 0 {
		return status.Error(codes.InvalidArgument, "the first message names no incarnation: set it")
	}
	agent := &respondent{agentRun: agentRun{id.Name, first.GetIncarnation()}, waiting: make(chan *inquiry, maxWaiting)}
	s.inquiries.respondents.Store(agent.agentRun, agent)
	defer s.inquiries.respondents.CompareAndDelete(agent.agentRun, agent)

	// recent has the latest answer of each kind, until forget.
	recent := map[weftv1.QuestionKind]recentAnswer{}
	var forget <-chan time.Time
	for {
		select {
		case <-term.Done():
			return errNoEtcd
		case <-stream.Context().Done():
			return nil
		case <-forget:
			clear(recent)
		case q := <-agent.waiting:
			if q.abandoned() {
				continue
			}
			last := recent[q.question.GetKind()]
			if time.Since(last.at) > answerLife || !proto.Equal(last.question, q.question) {
				if last.answer, err = agent.put(stream, q.question); err != nil {
					q.replies <- reply{node: agent.node}
					return streamError(term, err)
				}
				last.question, last.at = q.question, time.Now()
				recent[q.question.GetKind()], forget = last, time.After(answerLife)
			}
			q.replies <- reply{agent.node, last.answer}
		}
	}
}

type recentAnswer struct {
	question *weftv1.Question
	answer   *weftv1.Answer
	at       time.Time
}

func (q *inquiry) abandoned() bool {
	select {
	case <-q.over:
		return true
	default:
		return false
	}
}

func (a *respondent) put(stream weftv1.InquiryService_AnswerServer, question *weftv1.Question) (*weftv1.Answer, error) {
	a.due.Store(new(time.Now().Add(answerTime)))
	defer a.due.Store(nil)
	if err := stream.Send(&weftv1.AnswerResponse{Question: question}); err != nil {
		return nil, err
	}
	message, err := stream.Recv()
	if err != nil {
		return nil, err
	}
	answer, err := a.vet(question, message.GetAnswer())
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "the answer is malformed: %v: check the agent's version", err)
	}
	return answer, nil
}

// vet returns only the body that was asked for. What it passes can be written as
// JSON, and speaks for no other node.
func (a *respondent) vet(question *weftv1.Question, answer *weftv1.Answer) (*weftv1.Answer, error) {
	if size := proto.Size(answer); size > maxAnswerBytes {
		return nil, fmt.Errorf("it has %d bytes, and the limit is %d", size, maxAnswerBytes)
	}
	switch kind := question.GetKind(); {
	case kind == weftv1.QuestionKind_QUESTION_KIND_TRAFFIC && answer.GetTraffic() != nil:
		traffic := a.own(answer.GetTraffic())
		return &weftv1.Answer{Body: &weftv1.Answer_Traffic{Traffic: traffic}}, traffic.GetTime().CheckValid()
	case kind == weftv1.QuestionKind_QUESTION_KIND_NODE && answer.GetNode() != nil:
		node := answer.GetNode()
		node.Traffic = a.own(node.GetTraffic())
		err := errors.Join(node.GetTraffic().GetTime().CheckValid(), node.GetUptime().CheckValid())
		for _, peer := range node.GetPeers() {
			if err == nil && peer.GetRoundTrip() != nil {
				err = peer.GetRoundTrip().CheckValid()
			}
		}
		return answer, err
	case kind == weftv1.QuestionKind_QUESTION_KIND_SEGMENT && answer.GetSegment() != nil:
		return answer, nil
	default:
		return &weftv1.Answer{}, nil
	}
}

// own names the agent in its totals, and drops unknown fields, of which a page has
// no room for a thousand.
func (a *respondent) own(traffic *weftv1.Traffic) *weftv1.Traffic {
	if traffic == nil {
		return nil
	}
	traffic.Node, traffic.Incarnation = a.node, a.incarnation
	traffic.ProtoReflect().SetUnknown(nil)
	if traffic.GetTime() != nil {
		traffic.GetTime().ProtoReflect().SetUnknown(nil)
	}
	return traffic
}

// findRespondents returns the streams of the nodes' present incarnations, and the nodes
// that have none here. One that is late counts as none: its agent may have moved.
func (r *replica) findRespondents(nodes []string) (here []*respondent, elsewhere []string) {
	now := time.Now()
	r.store.Read(func(v *store.View) {
		for _, name := range nodes {
			node, _ := v.Node(name)
			found, _ := r.inquiries.respondents.Load(agentRun{name, node.Incarnation})
			if agent, ok := found.(*respondent); ok && !agent.late(now) {
				here = append(here, agent)
			} else {
				elsewhere = append(elsewhere, name)
			}
		}
	})
	return here, elsewhere
}

func (a *respondent) late(now time.Time) bool {
	due := a.due.Load()
	return due != nil && now.After(*due)
}

// askHere returns the answers that come in time. It starts no goroutine.
func askHere(ctx context.Context, agents []*respondent, question *weftv1.Question) answers {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	q := &inquiry{question: question, over: ctx.Done(), replies: make(chan reply, len(agents))}
	asked := 0
	for _, agent := range agents {
		select {
		case agent.waiting <- q:
			asked++
		default:
		}
	}
	got := make(answers, asked)
	for range asked {
		select {
		case r := <-q.replies:
			if r.answer != nil {
				got[r.node] = r.answer
			}
		case <-ctx.Done():
			return got
		}
	}
	return got
}
