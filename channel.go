package weft

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/local"
)

const (
	defaultDepth = 1024
	// minReplyDepth leaves room for the longest error.
	minReplyDepth = 512
)

// DialOptions are the options of [Client.Dial].
type DialOptions struct {
	_ extensible

	// Wait waits for the endpoint to be published, and for its node to be up.
	Wait bool
	// Namespace is the endpoint's, if not this client's.
	Namespace string
	// NoRelay fails the dial with [ErrUnreachable] if the only route is through a
	// relay, and ends the channel with it if the session later moves to one.
	NoRelay bool
	// Depth is the size of the channel's queue, in cells of 64 bytes: a power of
	// two from 64 to 1,048,576, and 1,024 by default. A message with a body of up
	// to 48 bytes takes one cell.
	Depth int
	// MaxBody is the longest reply that the channel takes: 1 GiB by default.
	MaxBody int64
	// Home is the endpoint whose handlers take the replies to [Channel.Request],
	// and in whose segment [Request.ReplyAt] writes.
	Home *Endpoint
	// OnSend sees each message before it is sent, and must not change it. If it
	// returns an error, the send fails with [ErrRefused].
	OnSend func(*Message) error
}

// Channel is a connection to an endpoint. It delivers each message once, whole
// and in order, even if the link between the two hosts is lost and replaced.
type Channel struct {
	client  *Client
	options DialOptions
	peer    Peer
	port    *port.Port
	poller  *poller
	out     outbox
	buffers buffers
	replies replyReader
	dropped atomic.Uint64

	// gate is held to write to requests.
	gate      gate
	requests  *port.Tx
	allowance allowance
	// slots holds a token for each message that is owed an answer.
	slots gate

	mu sync.Mutex
	// exchanges is nil once the channel has ended.
	exchanges map[uint64]*exchange
	lastID    uint64
	// unwaited counts the exchanges that no goroutine waits for, and
	// unwaitedErr is the first of their failures that Flush has yet to return.
	unwaited    int
	unwaitedErr error
	flushers    []*waiter
}

// Dial opens a channel to the endpoint "[node/]name". It returns once the
// endpoint's owner has accepted it.
func (c *Client) Dial(ctx context.Context, name string, options *DialOptions) (*Channel, error) {
	o := orZero(options)
	o.Depth, o.MaxBody = cmp.Or(o.Depth, defaultDepth), cmp.Or(o.MaxBody, defaultMaxBody)
	if o.MaxBody < 0 {
		return nil, failure(fault.Invalid, "MaxBody cannot be negative")
	}
	target, err := targetOf(local.KindEndpoint, name, o.Namespace, o.Wait)
	if err != nil {
		return nil, err
	}
	target.NoRelay = o.NoRelay
	p, peer, err := c.dialPort(ctx, target, port.Geometry{o.Depth, max(o.Depth, minReplyDepth), max(o.Depth, minReplyDepth)})
	if err != nil {
		return nil, err
	}
	return c.newChannel(p, peer, o)
}

// newChannel takes over the dialer's side of a port.
func (c *Client) newChannel(p *port.Port, peer Peer, o DialOptions) (*Channel, error) {
	ch := &Channel{
		client: c, options: o, peer: peer, port: p, poller: newPoller(c.busyPoll, peer.Epoch != 0),
		gate: newGate(), requests: p.Tx(port.Requests), slots: make(gate, maxUnanswered), exchanges: make(map[uint64]*exchange),
	}
	ch.requests.Spinner = ch.poller.spinner()
	ch.allowance.known.reset()
	ch.replies = replyReader{channel: ch, rx: p.Rx(port.Replies)}
	ch.out.port, ch.out.tx, ch.out.bell = p, p.Tx(port.Control), ch.poller.set.Add(&ch.replies)
	if ch.buffers.poller = ch.poller; peer.Epoch == 0 {
		ch.buffers.port = p
	}
	p.Notify(ch.out.bell.Ring)
	go ch.poller.run()
	if err := c.track(ch); err != nil {
		return nil, err
	}
	return ch, nil
}

// dialPort returns the dialer's side of a port that the target has accepted.
func (c *Client) dialPort(ctx context.Context, target local.Target, g port.Geometry) (p *port.Port, peer Peer, err error) {
	err = c.withAgent(ctx, func(agent *agentConn) error {
		memory, err := port.NewMemory(g)
		if err != nil {
			return err
		}
		defer memory.Close()
		reply, files, err := agent.ask(ctx, local.Request{Op: local.OpDial, Target: target}, memory)
		if err != nil {
			return err
		}
		if reply.Grant == nil || len(files) != 1 {
			port.CloseFiles(files)
			return errDescriptors
		}
		peer = Peer{Node: reply.Grant.Node, Epoch: reply.Grant.Epoch}
		p, err = port.Open(port.Dialer, files[0], memory)
		return err
	})
	if err != nil {
		return nil, peer, wrap(err, "")
	}
	if err := p.WaitAccepted(ctx); err != nil {
		if ctx.Err() == nil {
			err = c.ended(p, peer.Node, peer.Epoch != 0)
		}
		p.Discard(fault.New(fault.PeerGone, "the dialer has given up"))
		return nil, peer, wrap(err, "")
	}
	if peer.Epoch == 0 {
		c.count(p)
	}
	return p, peer, nil
}

// Node returns the endpoint's node.
func (c *Channel) Node() string { return c.peer.Node }

// Epoch returns the epoch of the session that carries the channel, or zero if
// the endpoint is on this host.
func (c *Channel) Epoch() uint64 { return c.peer.Epoch }

// Done is closed when the channel has ended, for whatever reason.
func (c *Channel) Done() <-chan struct{} { return c.port.Done() }

// Err returns why the channel ended, or nil.
func (c *Channel) Err() error {
	if c.port.Err() == nil {
		return nil
	}
	return wrap(c.client.ended(c.port, c.peer.Node, c.peer.Epoch != 0), "")
}

// Dropped counts the replies that came late, twice, or for no handler.
func (c *Channel) Dropped() uint64 { return c.dropped.Load() }

// Alloc returns memory that [Channel.Lend] sends by reference. Only this
// channel's receiver can see it, and it can see and change all of it.
func (c *Channel) Alloc(size int) (*Buffer, error) { return c.buffers.alloc(size) }

// Close ends the channel and frees its buffers. Messages whose send has
// returned are still delivered, but for requests and for loans to another host:
// [Channel.Flush] first. Calls that are waiting fail with [ErrClosed].
func (c *Channel) Close() error {
	c.port.CloseAs(fault.New(fault.Closed, "the channel is closed"), fault.New(fault.PeerGone, "the sender has closed the channel"))
	c.buffers.close()
	c.client.untrack(c)
	return nil
}
