package weft

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/wire"
)

const (
	defaultMailboxBytes = 8 << 20
	// lingerTimeout is how long Close waits for replies to leave.
	lingerTimeout = 2 * time.Second
)

// ListenOptions are the options of [Client.Listen].
type ListenOptions struct {
	_ extensible

	// Allow says who may dial. See [Rule] for the default.
	Allow []Rule
	// Handlers are registered before anybody can dial.
	Handlers map[uint8]Handler
	// MailboxBytes bounds the messages that wait for a receive: 8 MiB by
	// default. Each channel may fill its share, and then blocks its sender.
	MailboxBytes int64
	// MaxBody bounds the bodies that are too long for one piece of the queue: 1 GiB
	// by default. A longer one fails its send, unless [Endpoint.RecvInto] takes it.
	MaxBody int64
	// Segment is where [Channel.RequestAt] and [Request.ReplyAt] write. It need
	// not be published: whoever may dial may write anywhere in it.
	Segment *Segment
	// OnReceive sees each message before it is handled or queued, without its
	// body if that has yet to be fetched. If it returns an error the message is
	// dropped, and a sender that waits gets [ErrRefused]. It must not block,
	// or change or keep the message.
	OnReceive func(*Message) error
	// OnQueue hears of each channel's opening, resizing and closing. It refuses
	// an opening or a resizing by returning an error. It must not block, and may
	// run on several goroutines at once.
	OnQueue func(QueueEvent) error
}

// QueueEvent is a change to the queue of one channel into an endpoint.
type QueueEvent struct {
	_ extensible

	// From is the same pointer as in the channel's messages.
	From *Peer
	// The depth in cells goes from Old to New. Old is zero when the channel opens,
	// and New when it has closed and its messages have all been read.
	Old, New int
	// Err is why it closed.
	Err error
}

// Endpoint is a named receiver of messages. A message goes to the [Handler] of
// its type if there is one, and otherwise waits in the mailbox for a receive.
type Endpoint struct {
	client   *Client
	options  ListenOptions
	listing  *listing
	poller   *poller
	mailbox  mailbox
	handlers [256]atomic.Pointer[Handler]
	dropped  atomic.Uint64
	// exclusive is held by a Receiver.
	exclusive gate
	// ctx is the handlers'. It ends with the endpoint.
	ctx    context.Context
	cancel context.CancelFunc

	// The poller's turn guards these.
	request  Request
	receiver *Receiver

	mu sync.Mutex
	// channels is nil once the endpoint is closed.
	channels map[*inbound]struct{}
	// crowded is true if the last channel to come found a share too small for a parted body.
	crowded bool
}

// Listen publishes an endpoint, whose name is unique on this node.
func (c *Client) Listen(ctx context.Context, name string, options *ListenOptions) (*Endpoint, error) {
	e, err := c.newEndpoint(orZero(options))
	if err != nil {
		return nil, err
	}
	if e.listing, err = c.list(ctx, name, e.options.Allow, false, e.accept); err != nil {
		e.cancel()
		return nil, err
	}
	go e.poller.run()
	if err := c.track(e); err != nil {
		return nil, err
	}
	return e, nil
}

// newEndpoint returns an endpoint that has no name yet, and is not being polled.
func (c *Client) newEndpoint(o ListenOptions) (*Endpoint, error) {
	o.MailboxBytes, o.MaxBody = cmp.Or(o.MailboxBytes, defaultMailboxBytes), cmp.Or(o.MaxBody, defaultMaxBody)
	if o.MailboxBytes < 0 || o.MaxBody < 0 {
		return nil, failure(fault.Invalid, "MailboxBytes and MaxBody cannot be negative")
	}
	e := &Endpoint{client: c, options: o, exclusive: newGate(), poller: newPoller(c.busyPoll, false), channels: make(map[*inbound]struct{})}
	e.mailbox.init(o.MailboxBytes)
	for typ, handler := range o.Handlers {
		if err := e.Handle(typ, handler); err != nil {
			return nil, err
		}
	}
	e.ctx, e.cancel = context.WithCancel(c.ctx)
	return e, nil
}

// Name returns "node/name".
func (e *Endpoint) Name() string { return e.listing.name() }

// Dropped counts the messages that were vetoed or that nothing could take.
func (e *Endpoint) Dropped() uint64 { return e.dropped.Load() }

// accept takes over a port that has been dialled.
func (e *Endpoint) accept(p *port.Port, peer *Peer) {
	c := newInbound(e, p, peer)
	if err := e.queueChanged(QueueEvent{From: peer, New: c.depth}); err != nil {
		p.Discard(err)
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.channels == nil {
		p.Discard(errEndpointGone)
		return
	}
	e.channels[c] = struct{}{}
	e.mailbox.countSenders(1)
	e.tellAllowance(c)
	p.Notify(c.out.bell.Ring)
	p.Accept()
}

func (e *Endpoint) queueChanged(event QueueEvent) *fault.Error {
	if e.options.OnQueue != nil {
		if err := e.options.OnQueue(event); err != nil {
			return fault.New(fault.Refused, "the receiver refused a queue of %d cells: %v", event.New, err)
		}
	}
	return nil
}

// forget drops a channel that has ended and been read to its end.
func (e *Endpoint) forget(c *inbound) {
	e.mu.Lock()
	delete(e.channels, c)
	e.mu.Unlock()
	e.mailbox.countSenders(-1)
	_ = e.queueChanged(QueueEvent{From: c.peer, Old: c.depth, Err: c.err()})
}

// place returns where in the segment a placed body goes. The endpoint may be nil.
func (e *Endpoint) place(envelope *wire.Envelope) ([]byte, error) {
	if e == nil || e.options.Segment == nil {
		return nil, fault.New(fault.OutOfRange, "the receiver has no segment to place a body in: set its ListenOptions.Segment")
	}
	if isClosed(e.options.Segment.closed) {
		return nil, fault.New(fault.Stale, "the receiver has closed the segment that bodies are placed in")
	}
	return e.options.Segment.region.Slice(envelope.Offset, envelope.Length)
}

var (
	errEndpointClosed = fault.New(fault.Closed, "the endpoint is closed")
	errEndpointGone   = fault.New(fault.PeerGone, "the endpoint has been closed: dial it again once it is back")
)

// Close takes the name away, ends all channels and drops the messages that wait.
// It gives replies two seconds to leave, and does not wait for a running handler.
func (e *Endpoint) Close() error {
	e.mu.Lock()
	channels, open := slices.Collect(maps.Keys(e.channels)), e.channels != nil
	e.channels = nil
	e.mu.Unlock()
	if !open {
		return nil
	}
	e.listing.close()
	e.cancel()
	deadline := time.Now().Add(lingerTimeout)
	for _, c := range channels {
		c.out.linger(deadline)
		c.port.CloseAs(errEndpointClosed, errEndpointGone)
		c.failFetches()
	}
	e.mailbox.close()
	e.poller.stop()
	e.client.untrack(e)
	go func() {
		e.poller.turn.Lock() // a handler may be the caller
		defer e.poller.turn.Unlock()
		for _, c := range channels {
			c.end()
		}
	}()
	return nil
}
