package weft

import (
	"context"
	"slices"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/wire"
)

// Handler takes the messages of one type. An endpoint runs its handlers one at a
// time, in each channel's order, so one that would block should call
// [Request.Detach] and go on in a goroutine. The Request and its slices are valid
// until the handler returns. The context ends when the endpoint is closed.
//
// As the handler of a reply to [Channel.Request] it runs concurrently with others,
// perhaps on a goroutine that waits in a call of that channel. It must not block
// or send: a send with its context fails with [ErrMisuse].
type Handler func(ctx context.Context, r *Request)

// Handle registers the handler of a type. A second one is [ErrNameTaken].
func (e *Endpoint) Handle(typ uint8, handler Handler) error {
	if handler == nil {
		return failure(fault.Invalid, "the handler of type %d is nil", typ)
	}
	if !e.handlers[typ].CompareAndSwap(nil, &handler) {
		return failure(fault.NameTaken, "type %d has a handler: choose another, or let Assign choose", typ)
	}
	e.poller.serving.Store(true)
	e.poller.set.Wake()
	return nil
}

// Assign registers a handler under the highest free type, and returns that.
// Programs that assign in the same order get the same types.
func (e *Endpoint) Assign(handler Handler) (uint8, error) {
	for typ := len(e.handlers) - 1; typ >= 0; typ-- {
		if err := e.Handle(uint8(typ), handler); err == nil || handler == nil {
			return uint8(typ), err
		}
	}
	return 0, failure(fault.Limit, "all %d types have a handler", len(e.handlers))
}

// handler returns a type's handler, or nil. The endpoint may be nil.
func (e *Endpoint) handler(typ uint32) Handler {
	if e != nil && typ < uint32(len(e.handlers)) {
		if handler := e.handlers[typ].Load(); handler != nil {
			return *handler
		}
	}
	return nil
}

// Request is a message in a handler. A call or an active message may be answered
// once; if the handler returns without answering, the sender gets an empty reply
// to a call and none to an active message.
type Request struct {
	Message
	// to is whom an answer is owed, or nil.
	to *inbound
	id uint64
}

var errNothingOwed = fault.New(fault.Misuse, "the message has been answered, or expects no answer: only a call or a request does, once")

// Reply answers with a message of any length. It never blocks.
func (r *Request) Reply(m *Message) error { return r.reply(m, 0, 0) }

// ReplyAt answers a [Channel.Request] with a message whose body is first written
// at offset in the segment of the requester's [DialOptions.Home].
func (r *Request) ReplyAt(m *Message, offset int64) error {
	return r.reply(m, wire.Placed, uint64(offset))
}

func (r *Request) reply(m *Message, flags wire.Flags, offset uint64) error {
	e, err := m.envelope()
	if err != nil {
		return err
	}
	to, err := r.answer()
	if err != nil {
		return err
	}
	e.Flags, e.ID, e.Offset = flags, r.id, offset
	to.out.postMessage(wire.Reply, wire.Tag(m.Event, m.Type), &e, m.Body)
	return nil
}

// Fail answers with an error. The sender gets [ErrRefused] with its text.
func (r *Request) Fail(cause error) error {
	to, err := r.answer()
	if err == nil {
		to.conclude(r.id, fault.New(fault.Refused, "the handler failed: %v", cause))
	}
	return err
}

// answer uses up the right to answer.
func (r *Request) answer() (*inbound, error) {
	to := r.to
	if r.to = nil; to == nil {
		return nil, wrap(errNothingOwed, "")
	}
	return to, to.err()
}

// Detach returns a copy of the request that outlives the handler, and takes over
// its duties: to answer a call or an active message, and to release a lent body.
func (r *Request) Detach() *Request {
	detached := *r
	detached.Words = slices.Clone(r.Words)
	if r.loan.region == nil {
		detached.Body = slices.Clone(r.Body)
	}
	r.to, r.loan = nil, loan{}
	return &detached
}
