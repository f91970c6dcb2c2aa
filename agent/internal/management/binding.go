package management

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
)

const (
	queryTimeout = 200 * time.Millisecond
	queryRetries = 3
	// maxReasonBytes bounds the text of a refusal or of a path's error.
	maxReasonBytes = 256
)

// A Responder answers a node's request, which may come more than once. The
// answer may be part of the request; neither is kept. ctx ends on Unbind.
type Responder func(ctx context.Context, from string, request []byte) ([]byte, error)

// Binding is the use of one class, for asking and for answering.
type Binding struct {
	exchange   *Exchange
	class      Class
	respond    Responder
	ctx        context.Context // ends on Unbind, with the error of pending queries
	cancel     context.CancelCauseFunc
	responding sync.WaitGroup
}

// Bind takes a class and version, which must be free. With a nil responder the
// binding only asks.
func (e *Exchange) Bind(class Class, respond Responder) (*Binding, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.bindings[class] != nil {
		return nil, fault.New(fault.NameTaken, "%v is bound already: unbind it first", class)
	}
	b := &Binding{exchange: e, class: class, respond: respond}
	b.ctx, b.cancel = context.WithCancelCause(context.Background())
	e.bindings[class] = b
	return b, nil
}

// Unbind fails the binding's pending queries and frees its class. It returns
// once no call of its responder runs.
func (b *Binding) Unbind() {
	e := b.exchange
	e.mu.Lock()
	if e.bindings[b.class] == b {
		delete(e.bindings, b.class)
	}
	e.mu.Unlock()
	b.cancel(fault.New(fault.Closed, "%v was unbound, as when the agent stops: try again once it is back", b.class))
	b.responding.Wait()
}

func (b *Binding) answer(from string, request datagram) datagram {
	body, err := b.respond(b.ctx, from, request.body)
	if err == nil && len(body) > maxBodyBytes {
		err = fmt.Errorf("the answer has %d bytes, over the limit of %d", len(body), maxBodyBytes)
	}
	if err != nil {
		return datagram{kindRefused, b.class, request.transaction, []byte(brief(err.Error()))}
	}
	return datagram{kindAnswer, b.class, request.transaction, body}
}

func brief(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxReasonBytes)], "")
}

// Query returns a node's answer, and the time since the first request went out.
// The error is ctx's or a *fault.Error.
func (b *Binding) Query(ctx context.Context, to Path, body []byte) ([]byte, time.Duration, error) {
	if len(body) > maxBodyBytes {
		return nil, 0, fault.New(fault.TooLarge, "a management request of %d bytes is over the limit of %d", len(body), maxBodyBytes)
	}
	if b.ctx.Err() != nil {
		return nil, 0, context.Cause(b.ctx)
	}
	e := b.exchange
	transaction, answers, err := e.begin(to.Node, b.class)
	if err != nil {
		return nil, 0, err
	}
	defer e.finish(transaction)
	bounded, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.ctx, cancel)()

	var sent time.Time
	for try := 0; try <= queryRetries && err == nil; try++ {
		if err = e.transport.Open(bounded, to); err != nil {
			break
		}
		if try == 0 {
			sent = time.Now()
		}
		send(datagram{kindRequest, b.class, transaction, body}, func(d []byte) { e.transport.Send(to, d) })
		select {
		case answer := <-answers:
			return answer.body, time.Since(sent), refusal(answer, to.Node)
		case <-bounded.Done():
			err = bounded.Err()
		case <-time.After(queryTimeout):
		}
	}
	switch {
	case b.ctx.Err() != nil:
		return nil, 0, context.Cause(b.ctx)
	case err != nil:
		return nil, 0, err
	}
	e.transport.Drop(to)
	return nil, 0, fault.New(fault.Unreachable, "its agent answered none of %d requests, %v apart: check that it runs", 1+queryRetries, queryTimeout).At(to.Node)
}

func refusal(answer datagram, node string) error {
	switch answer.kind {
	case kindUnbound:
		return fault.New(fault.NoHandler, "its agent does not answer %v: upgrade it", answer.class).At(node)
	case kindRefused:
		return fault.New(fault.Refused, "its agent refused the query: %q", brief(string(answer.body))).At(node)
	default:
		return nil
	}
}

func (e *Exchange) begin(node string, class Class) (uint64, <-chan datagram, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.pending) >= maxPending {
		return 0, nil, fault.New(fault.Limit, "the agent has %d queries in progress: try again", maxPending)
	}
	e.lastTransaction++
	answers := make(chan datagram, 1)
	e.pending[e.lastTransaction] = pendingQuery{node, class, answers}
	return e.lastTransaction, answers, nil
}

func (e *Exchange) finish(transaction uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.pending, transaction)
}
