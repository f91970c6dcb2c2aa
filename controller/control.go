package controller

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/fabricconfig"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const heartbeatEvery = 500 * time.Millisecond

var (
	errNoEtcd   = status.Error(codes.Unavailable, "the controller is out of step with etcd: try again, or try another replica")
	errReplaced = status.Error(codes.Aborted, "a newer stream speaks for this node: check that only one agent has its credentials")
)

// controlService serves agents.
type controlService struct {
	weftv1.UnimplementedControlServiceServer
	*replica
}

// attachment is one agent's stream. Only the stream's handler uses it.
type attachment struct {
	*replica
	id          uint64
	node        string
	incarnation uint64
	plaintext   bool
	outbox      *outbox
	// told is the revision that the agent was last given. After the welcome, only
	// the sender uses it.
	told *fabricconfig.Revision
	// sentRevocations holds the orders that the sender has passed on, by key.
	sentRevocations map[string]bool
	// listed is what the chunks of an unfinished full state have named.
	listed listing
}

// callerAndTerm begins an agent's stream, which lasts no longer than the term.
func (r *replica) callerAndTerm(ctx context.Context) (pki.Identity, *store.Term, error) {
	id, err := caller(ctx)
	if err != nil {
		return id, nil, err
	}
	term := r.store.Term()
	if term == nil {
		return id, nil, errNoEtcd
	}
	return id, term, nil
}

func (s controlService) Attach(stream weftv1.ControlService_AttachServer) error {
	id, term, err := s.callerAndTerm(stream.Context())
	if err != nil {
		return err
	}
	// Writes run under the term, not the stream, so that one in flight when the
	// agent goes has a known outcome before the node is detached.
	ctx, cancel := context.WithCancelCause(term)
	defer cancel(nil)
	inbox := receive(ctx, stream, cancel)

	first, err := s.next(ctx, inbox)
	if err != nil {
		return streamError(term, err)
	}
	a := &attachment{replica: s.replica, id: rand.Uint64(), node: id.Name, incarnation: first.GetHello().GetIncarnation(), outbox: newOutbox()} //nolint:gosec // An id, not a secret.
	a.plaintext = first.GetHello().GetPlaintext()
	s.streams.add(a.id, a.outbox)
	defer s.streams.remove(a.id)
	// Returning ends the stream, which frees a sender that is blocked on it.
	admitted := make(chan *weftv1.Welcome, 1)
	go func() { cancel(a.push(ctx, stream, admitted)) }()
	welcome, err := a.admit(ctx, term, first.GetHello())
	if err != nil {
		return streamError(term, err)
	}
	defer func() { a.detach(term, err) }()
	admitted <- welcome
	for {
		var request *weftv1.AttachRequest
		if request, err = s.next(ctx, inbox); err == nil {
			err = a.handle(term, request)
		}
		if err != nil {
			return streamError(term, err)
		}
	}
}

// receive reads the stream on a goroutine of its own, as Recv has no time-out.
func receive(ctx context.Context, stream weftv1.ControlService_AttachServer, fail func(error)) <-chan *weftv1.AttachRequest {
	inbox := make(chan *weftv1.AttachRequest)
	go func() {
		for {
			request, err := stream.Recv()
			if err != nil {
				fail(err)
				return
			}
			select {
			case inbox <- request:
			case <-ctx.Done():
				return
			}
		}
	}()
	return inbox
}

// next returns the agent's next message. Its silence counts only if the replica
// was able to listen.
func (r *replica) next(ctx context.Context, inbox <-chan *weftv1.AttachRequest) (*weftv1.AttachRequest, error) {
	for began := time.Now(); ; {
		listening := time.Now()
		select {
		case request := <-inbox:
			return request, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(r.config.silence()):
		}
		if r.config.strain.last().Before(listening) || time.Since(began) > maxExcuse {
			return nil, status.Errorf(codes.DeadlineExceeded, "the agent sent nothing for %v: it must send heartbeats", r.config.silence())
		}
	}
}

func streamError(term *store.Term, err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case term.Err() != nil:
		return errNoEtcd
	default:
		return status.Error(codes.Unavailable, err.Error())
	}
}

func (a *attachment) handle(ctx context.Context, request *weftv1.AttachRequest) error {
	switch body := request.GetBody().(type) {
	case *weftv1.AttachRequest_Hello:
		return status.Error(codes.InvalidArgument, "a second hello: open a new stream for it")
	case *weftv1.AttachRequest_Events:
		return a.storeEvents(ctx, body.Events.GetEvents())
	case *weftv1.AttachRequest_State:
		return a.storeState(ctx, body.State)
	case *weftv1.AttachRequest_SessionRequest:
		return a.requestSession(ctx, body.SessionRequest)
	case *weftv1.AttachRequest_ConfigAnswer:
		a.answered(body.ConfigAnswer)
		return nil
	default:
		// A heartbeat writes nothing, but a stream that was replaced learns of it.
		var err error
		a.store.Read(func(v *store.View) {
			node, _ := v.Node(a.node)
			err = a.owns(v, node)
		})
		return err
	}
}

// update commits a change only while this stream speaks for the node. Every
// write on an agent's behalf passes here.
func (a *attachment) update(ctx context.Context, change func(tx *store.Txn, self store.Node)) error {
	return a.store.Update(ctx, func(tx *store.Txn) error {
		self, _ := tx.Node(a.node)
		if err := a.owns(tx.View(), self); err != nil {
			return err
		}
		change(tx, self)
		return nil
	})
}

func (a *attachment) owns(v *store.View, node store.Node) error {
	if node.Stream != a.id || node.Down {
		return cmp.Or(a.admitted(v), errReplaced)
	}
	return nil
}
