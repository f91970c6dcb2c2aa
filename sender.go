package weft

import (
	"context"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/wire"
)

// Sender is the fastest way to send. It holds its channel's lock from
// [Channel.Sender] to Close, so it belongs to one goroutine at a time, and the
// channel's other sends wait for it.
type Sender struct {
	channel *Channel
	port    *port.Port
	// requests is nil if a hook must see each message, or the Sender is closed.
	requests *port.Tx
	// buffer is the one that was last lent by reference.
	buffer  *Buffer
	closed  bool
	message Message
}

// Sender waits until no other goroutine is sending, and takes the channel.
func (c *Channel) Sender(ctx context.Context) (*Sender, error) {
	if err := forbidInReplyHandler(ctx); err != nil {
		return nil, err
	}
	if err := c.gate.enter(ctx); err != nil {
		return nil, err
	}
	s := &Sender{channel: c, port: c.port}
	if c.options.OnSend == nil {
		s.requests = c.requests
	}
	return s, nil
}

// Send is [Channel.Send] for a message with the event and type of tag. It looks
// at the context only if it has to wait.
func (s *Sender) Send(ctx context.Context, tag Match, body []byte) error {
	if s.requests != nil && s.port.Err() == nil && s.requests.TryWrite(wire.Datagram, wire.Tag(tag.Event, tag.Type), body) {
		return nil
	}
	return s.send(ctx, tag, body, false)
}

// Lend is [Channel.Lend] for a message with the event and type of tag.
func (s *Sender) Lend(ctx context.Context, tag Match, body []byte) error {
	if s.requests != nil && s.channel.peer.Epoch == 0 && s.port.Err() == nil && s.tryLend(tag, body) {
		return nil
	}
	return s.send(ctx, tag, body, true)
}

// tryLend lends by reference, if the body lies in a buffer and the queue has room.
func (s *Sender) tryLend(tag Match, body []byte) bool {
	record := s.requests.Reserve(wire.LoanBytes)
	if record == nil {
		return false
	}
	b, offset := s.channel.buffers.lend(s.buffer, body)
	if b == nil {
		return false
	}
	s.buffer = b
	wire.Loan{Region: b.id, Offset: offset, Length: uint64(len(body))}.Put((*[wire.LoanBytes]byte)(record))
	s.requests.Commit(wire.Message, wire.Tag(tag.Event, tag.Type), wire.LoanBytes)
	return true
}

func (s *Sender) send(ctx context.Context, tag Match, body []byte, lend bool) error {
	if s.closed {
		return failure(fault.Closed, "the sender is closed")
	}
	s.message.Event, s.message.Type, s.message.Body = tag.Event, tag.Type, body
	defer func() { s.message.Body = nil }()
	if lend {
		return s.channel.lend(ctx, &s.message, &sending{entered: true})
	}
	return s.channel.send(ctx, &s.message, &sending{entered: true})
}

// Close gives the channel back, still open.
func (s *Sender) Close() error {
	if !s.closed {
		s.closed, s.requests = true, nil
		s.channel.gate.leave()
	}
	return nil
}
