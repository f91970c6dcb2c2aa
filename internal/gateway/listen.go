package gateway

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/quota"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// maxReceives and maxUnanswered are per Listen stream.
	maxReceives   = 256
	maxUnanswered = 256
)

// listener joins an endpoint to the stream that owns it. A message leaves the
// mailbox only to be written to that stream, and the endpoint ends if the stream
// does, so none can go missing while the client sees no error.
type listener struct {
	stream   weftv1.AgentService_ListenServer
	endpoint *weft.Endpoint
	inbound  inbound
	// ctx ends when the client has no more steps.
	ctx context.Context
	// receives holds those that wait behind the one being served.
	receives chan *weftv1.ListenRequest_Receive
	// slots holds a token for each unanswered call.
	slots chan struct{}

	// sending is held for all the pieces of one delivery.
	sending sync.Mutex
	over    bool

	mu         sync.Mutex
	lastCallID uint64
	unanswered map[uint64]*weft.Request
}

func (s *service) Listen(stream weftv1.AgentService_ListenServer) error {
	if err := s.own(); err != nil {
		return err
	}
	defer s.owned.Release(1)
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first.GetOpen() == nil {
		return refuse(weft.ErrInvalid, "the first step of a listen must be open")
	}
	hold, err := s.take(endpointCost)
	if err != nil {
		return err
	}
	defer hold.Release()
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	l := &listener{
		stream: stream, ctx: ctx, receives: make(chan *weftv1.ListenRequest_Receive, maxReceives),
		slots: make(chan struct{}, maxUnanswered), unanswered: make(map[uint64]*weft.Request),
		inbound: inbound{account: s.account, holds: make(map[*weft.Peer]*quota.Hold)},
	}
	defer l.inbound.close()
	if err := l.open(s.client, first.GetOpen()); err != nil {
		return err
	}
	defer l.close()
	var receiving sync.WaitGroup
	defer receiving.Wait()
	defer cancel()
	receiving.Go(l.serveReceives)
	return l.readSteps()
}

func (l *listener) open(client *weft.Client, open *weftv1.ListenRequest_Open) (err error) {
	handlers := make(map[uint8]weft.Handler)
	for _, typ := range open.GetHandledTypes() {
		handlers[uint8(typ)] = l.handle
	}
	l.sending.Lock() // no delivery may come before the name
	defer l.sending.Unlock()
	l.endpoint, err = client.Listen(l.ctx, open.GetName(), &weft.ListenOptions{
		Allow: rulesOf(open.GetAllow()), Handlers: handlers, MaxBody: maxBodyBytes, MailboxBytes: mailboxBytes, OnQueue: l.inbound.onQueue,
	})
	if err == nil {
		l.send(&weftv1.ListenResponse{News: &weftv1.ListenResponse_Name{Name: l.endpoint.Name()}})
	}
	return err
}

// close ends the endpoint, and stops a handler that still runs from sending.
func (l *listener) close() {
	_ = l.endpoint.Close()
	l.sending.Lock()
	defer l.sending.Unlock()
	l.over = true
}

// send needs l.sending held. gRPC ends a stream on which a send fails, and
// readSteps sees that.
func (l *listener) send(response *weftv1.ListenResponse) {
	l.over = l.over || l.stream.Send(response) != nil
}

func (l *listener) readSteps() error {
	for {
		request, err := l.stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch step := request.GetStep().(type) {
		case *weftv1.ListenRequest_Receive_:
			select {
			case l.receives <- step.Receive:
			default:
				return refuse(weft.ErrLimit, "%d receives may wait on a stream: read their results before asking for more", maxReceives)
			}
		case *weftv1.ListenRequest_Answer_:
			if err := l.answer(step.Answer); err != nil {
				return err
			}
		default:
			return refuse(weft.ErrMisuse, "this stream has opened its endpoint: open another for a second")
		}
	}
}

func (l *listener) serveReceives() {
	for l.ctx.Err() == nil {
		select {
		case <-l.ctx.Done():
		case receive := <-l.receives:
			if m, err := l.receive(receive); err == nil {
				l.deliver(m, 0)
				m.Release()
			} else if !errors.Is(err, context.Canceled) {
				l.sending.Lock()
				l.send(&weftv1.ListenResponse{News: &weftv1.ListenResponse_Failure{Failure: failureOf(err).proto()}})
				l.sending.Unlock()
			}
		}
	}
}

func (l *listener) receive(receive *weftv1.ListenRequest_Receive) (*weft.Message, error) {
	match := weft.Match{Event: receive.GetEvent(), Type: receive.GetType()}
	if receive.GetTimeout() == nil {
		return l.endpoint.Recv(l.ctx, match)
	}
	ctx, cancel := context.WithTimeout(l.ctx, receive.GetTimeout().AsDuration())
	defer cancel()
	m, err := l.endpoint.Recv(ctx, match)
	if errors.Is(err, context.DeadlineExceeded) {
		// The timeout is for finding a match, not for fetching its body.
		return l.endpoint.TryRecv(l.ctx, match)
	}
	return m, err
}

// deliver is done with m's memory when it returns.
func (l *listener) deliver(m *weft.Message, callID uint64) {
	head := min(len(m.Body), maxBodyBytes)
	delivery := &weftv1.Delivery{
		Message: toProto(m), Origin: strings.ToValidUTF8(m.Origin, "\uFFFD"), CallId: callID, RestLength: int64(len(m.Body) - head),
		Sender: &weftv1.Delivery_Sender{
			Node: m.From.Node, Epoch: m.From.Epoch, Uid: m.From.UID, Gid: m.From.GID,
			Namespace: m.From.Namespace, ServiceAccount: m.From.ServiceAccount,
		},
	}
	delivery.Message.Body = m.Body[:head]
	l.sending.Lock()
	defer l.sending.Unlock()
	l.send(&weftv1.ListenResponse{News: &weftv1.ListenResponse_Delivery{Delivery: delivery}})
	for piece := range slices.Chunk(m.Body[head:], pieceBytes) {
		l.send(&weftv1.ListenResponse{News: &weftv1.ListenResponse_Rest{Rest: piece}})
	}
}

var errListenerGone = errors.New("the endpoint is closing")

// handle blocks while too many calls are unanswered, which holds senders back.
// Refusing would lose the messages whose senders do not wait for an answer.
func (l *listener) handle(_ context.Context, r *weft.Request) {
	select {
	case l.slots <- struct{}{}:
	case <-l.ctx.Done():
		_ = r.Fail(errListenerGone)
		return
	}
	call := r.Detach()
	m := call.Message
	call.Message = weft.Message{} // only the right to answer is kept
	defer m.Release()
	l.mu.Lock()
	l.lastCallID++
	id := l.lastCallID
	l.unanswered[id] = call
	l.mu.Unlock()
	l.deliver(&m, id)
}

func (l *listener) answer(answer *weftv1.ListenRequest_Answer) error {
	l.mu.Lock()
	call := l.unanswered[answer.GetCallId()]
	delete(l.unanswered, answer.GetCallId())
	l.mu.Unlock()
	if call == nil {
		return refuse(weft.ErrMisuse, "no call %d waits for an answer: answer each delivery's call_id once", answer.GetCallId())
	}
	<-l.slots
	// It is no error of the client's that the sender has gone or expects no answer.
	if result, failed := answer.GetResult().(*weftv1.ListenRequest_Answer_Error); failed {
		_ = call.Fail(errors.New(result.Error))
	} else if err := call.Reply(fromProto(answer.GetReply())); errors.Is(err, weft.ErrInvalid) {
		_ = call.Fail(err)
		return err
	}
	return nil
}
