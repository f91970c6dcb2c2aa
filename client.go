package weft

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/names"
)

// AttachOptions are the options of [Attach].
type AttachOptions struct {
	_ extensible

	// Socket is the path of the agent's socket. The default is $WEFT_AGENT, or
	// else /run/weft/agent.sock, or else node n1 of this user's "weft dev".
	Socket string
	// BusyPoll makes every wait keep a CPU instead of sleeping, for the lowest
	// latency. Leave GOMAXPROCS above the number of goroutines that wait.
	BusyPoll bool
}

// Client is a process's attachment to the fabric. It outlasts a restart of its
// agent: it attaches and publishes again by itself, and calls that need the
// agent wait a few seconds for that.
type Client struct {
	dial     func(context.Context) (*net.UnixConn, error)
	busyPoll bool
	secret   string
	identity access.Identity
	// ctx ends when the Client is closed.
	ctx    context.Context
	cancel context.CancelFunc
	meter  meter

	mu sync.Mutex
	// agent is nil while there is none. attached is closed and replaced when
	// there is a new one.
	agent    *agentConn
	attached chan struct{}
	// lock shows a restarted agent that this client lives.
	lock    *os.File
	owners  map[uint64]owner // by publication
	handles map[io.Closer]struct{}
}

// owner is a published segment or endpoint.
type owner interface {
	// notice takes over the files. It must not block.
	notice(n *local.Notice, files []*os.File)
	// restore publishes again, to an agent that has restarted.
	restore(ctx context.Context, agent *agentConn) error
}

// Attach connects to this host's agent. If the socket is there but its agent is
// not, as in a pod while the agent restarts, it waits up to 5 s.
func Attach(ctx context.Context, options *AttachOptions) (*Client, error) {
	o := orZero(options)
	if dial := local.DialerOf(ctx); dial != nil {
		return attach(ctx, o.BusyPoll, dial)
	}
	socket := cmp.Or(o.Socket, local.DefaultSocket())
	dial := func(ctx context.Context) (*net.UnixConn, error) { return dialAgent(ctx, socket) }
	patience, cancel := context.WithTimeout(ctx, restartPatience)
	defer cancel()
	var client *Client
	var err error
	_, _ = persist(patience, func() (struct{}, error) { // err says more than the end of patience
		if client, err = attach(ctx, o.BusyPoll, dial); errors.Is(err, ErrNoAgent) && isSocket(socket) {
			return struct{}{}, err
		}
		return struct{}{}, nil
	})
	return client, err
}

func isSocket(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Type() == os.ModeSocket
}

func attach(ctx context.Context, busyPoll bool, dial func(context.Context) (*net.UnixConn, error)) (*Client, error) {
	c := &Client{
		dial: dial, busyPoll: busyPoll, secret: rand.Text(), attached: make(chan struct{}),
		owners: make(map[uint64]owner), handles: make(map[io.Closer]struct{}),
	}
	agent, identity, lock, err := c.greet(ctx)
	if err != nil {
		return nil, wrap(err, "")
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.agent, c.identity, c.lock = agent, identity, lock
	go c.stayAttached(agent)
	return c, nil
}

// Node returns the name of this host's node.
func (c *Client) Node() string { return c.identity.Node }

// Ping returns the time that this node's agent takes to get an answer from
// node's. It needs no session, and starts none.
func (c *Client) Ping(ctx context.Context, node string) (time.Duration, error) {
	if err := names.Check("node", node); err != nil {
		return 0, wrap(err, "")
	}
	reply, _, err := c.ask(ctx, local.Request{Op: local.OpPing, Target: local.Target{Node: node}})
	if err != nil {
		return 0, wrap(err, node)
	}
	return reply.RoundTrip, nil
}

// Close closes every handle of the client and detaches it.
func (c *Client) Close() error {
	c.mu.Lock()
	handles := slices.Collect(maps.Keys(c.handles))
	c.handles = nil
	c.mu.Unlock()
	for _, handle := range handles {
		_ = handle.Close()
	}
	c.sendLastCount()
	c.cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.agent != nil {
		c.agent.close()
	}
	port.CloseFiles([]*os.File{c.lock})
	return nil
}

var errClientClosed = fault.New(fault.Closed, "the client is closed: attach again")

// track has the handle closed with the client, at once if that has happened. It
// also keeps the handle's memory mapped while a slice is all that the program holds.
func (c *Client) track(handle io.Closer) error {
	c.mu.Lock()
	open := c.handles != nil
	if open {
		c.handles[handle] = struct{}{}
	}
	c.mu.Unlock()
	if open {
		return nil
	}
	_ = handle.Close()
	return wrap(errClientClosed, "")
}

func (c *Client) untrack(handle io.Closer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.handles, handle)
}

// ended returns why a port ended. One that is carried has this host's agent at
// its other end, so that is who has died if it vanished.
func (c *Client) ended(p *port.Port, peer string, carried bool) *fault.Error {
	reason := p.Err()
	switch {
	case reason == nil || reason.Code == fault.Closed:
		return reason
	case carried && p.Vanished():
		return fault.New(fault.SessionEnded, "the agent has stopped, which ended its session with node %s: connect again once it is back", peer).At(c.Node())
	default:
		return reason.At(peer)
	}
}

// targetOf parses "[node/]name".
func targetOf(kind local.Kind, address, namespace string, wait bool) (local.Target, error) {
	node, name, err := names.Split(string(kind), address)
	return local.Target{Kind: kind, Node: node, Namespace: namespace, Name: name, Wait: wait}, wrap(err, "")
}
