package weft

import (
	"context"
	"os"
	"sync"

	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/names"
)

// listing is a published name that can be dialled.
type listing struct {
	client *Client
	id     uint64
	target local.Target
	allow  []string
	// accept takes over each dialled port, on a goroutine of its own.
	accept func(*port.Port, *Peer)

	// mu orders close and restore.
	mu     sync.Mutex
	closed bool
}

func (c *Client) list(ctx context.Context, name string, allow []Rule, circuit bool, accept func(*port.Port, *Peer)) (*listing, error) {
	list, err := c.parseRules(allow)
	if err == nil {
		err = names.Check("endpoint", name)
	}
	if err != nil {
		return nil, wrap(err, "")
	}
	l := &listing{
		client: c, id: newPublicationID(), allow: list.texts, accept: accept,
		target: local.Target{Kind: local.KindEndpoint, Name: name, Circuit: circuit},
	}
	c.own(l.id, l)
	if err := c.withAgent(ctx, func(agent *agentConn) error { return l.restore(ctx, agent) }); err != nil {
		l.withdraw(ctx)
		return nil, wrap(err, "")
	}
	return l, nil
}

func (l *listing) name() string { return l.client.Node() + "/" + l.target.Name }

func (l *listing) restore(ctx context.Context, agent *agentConn) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	_, _, err := agent.ask(ctx, local.Request{Op: local.OpPublish, Target: l.target, Publication: &local.Publication{ID: l.id, Allow: l.allow}})
	return err
}

func (l *listing) notice(n *local.Notice, files []*os.File) {
	if len(files) != 2 {
		port.CloseFiles(files)
		return
	}
	defer files[1].Close()
	if p, err := port.Open(port.Acceptor, files[0], files[1]); err == nil { // otherwise it has told the dialer
		if n.Epoch == 0 {
			l.client.count(p)
		}
		go l.accept(p, new(peerOf(n.Peer, n.Epoch)))
	}
}

func (l *listing) close() { l.withdraw(context.Background()) }

func (l *listing) withdraw(ctx context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.client.disown(ctx, l.target, l.id)
}
