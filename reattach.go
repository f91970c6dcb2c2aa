package weft

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
)

// restartPatience is how long a call waits for an agent that has gone.
const restartPatience = 5 * time.Second

// greet connects to the agent, and returns who this client is and its lock.
func (c *Client) greet(ctx context.Context) (*agentConn, access.Identity, *os.File, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, access.Identity{}, nil, err
	}
	agent := newAgentConn(conn, c.notice)
	greeting, cancel := context.WithTimeout(ctx, agentTimeout)
	defer cancel()
	reply, files, err := agent.ask(greeting, local.Request{Op: local.OpHello, Hello: &local.Hello{Version: local.Version, Secret: c.secret}})
	switch {
	case ctx.Err() == nil && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errAgentLost)):
		err = fault.New(fault.NoAgent, "what listens on %s does not answer as an agent: check the path, and that the agent is running", conn.RemoteAddr())
	case err == nil && (reply.Hello == nil || len(files) != 1):
		err = errDescriptors
	case err == nil:
		return agent, reply.Hello.Identity, files[0], nil
	}
	port.CloseFiles(files)
	agent.close()
	return nil, access.Identity{}, nil, err
}

// stayAttached attaches again each time that the agent goes, until Close.
func (c *Client) stayAttached(agent *agentConn) {
	for {
		<-agent.lost
		c.mu.Lock()
		c.agent = nil
		c.mu.Unlock()
		var err error
		if agent, err = persist(c.ctx, c.reattach); err != nil {
			return
		}
		_, _ = persist(c.ctx, func() (struct{}, error) { return struct{}{}, c.restore(agent) })
	}
}

// persist tries until it succeeds or ctx ends.
func persist[T any](ctx context.Context, try func() (T, error)) (T, error) {
	return backoff.Retry(ctx, try, backoff.WithMaxElapsedTime(0), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 5 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 1.5, MaxInterval: 250 * time.Millisecond,
	}))
}

func (c *Client) reattach() (*agentConn, error) {
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	agent, _, lock, err := c.greet(c.ctx)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.ctx.Err(); err != nil {
		agent.close()
		_ = lock.Close()
		return nil, err
	}
	_ = c.lock.Close()
	c.agent, c.lock = agent, lock
	close(c.attached)
	c.attached = make(chan struct{})
	return agent, nil
}

// restore publishes everything again. One name that fails holds no other back.
func (c *Client) restore(agent *agentConn) error {
	c.mu.Lock()
	owners := slices.Collect(maps.Values(c.owners))
	c.mu.Unlock()
	var failed error
	for _, o := range owners {
		switch err := o.restore(c.ctx, agent); {
		case errors.Is(err, errAgentLost):
			return backoff.Permanent(err)
		case err != nil:
			failed = err
		}
	}
	if failed == nil {
		agent.tell(local.Request{Op: local.OpRestored})
	}
	return failed
}

// current returns the connection to the agent, or nil if there is none now.
func (c *Client) current() *agentConn {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.agent
}

// withAgent calls try with the agent, and again with the next if that is lost.
func (c *Client) withAgent(ctx context.Context, try func(*agentConn) error) error {
	var lost *agentConn
	for {
		agent, err := c.awaitAgent(ctx, lost)
		if err != nil {
			return err
		}
		if err := try(agent); !errors.Is(err, errAgentLost) {
			return err
		}
		lost = agent
	}
}

func (c *Client) awaitAgent(ctx context.Context, lost *agentConn) (*agentConn, error) {
	impatient := time.After(restartPatience)
	for ctx.Err() == nil {
		c.mu.Lock()
		agent, attached := c.agent, c.attached
		c.mu.Unlock()
		if c.ctx.Err() != nil {
			return nil, errClientClosed
		}
		if agent != nil && agent != lost {
			return agent, nil
		}
		select {
		case <-attached:
		case <-impatient:
			return nil, errAgentLost.At(c.Node())
		case <-c.ctx.Done():
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// ask is agentConn.ask for a request that is safe to repeat.
func (c *Client) ask(ctx context.Context, request local.Request) (reply *local.Reply, files []*os.File, err error) {
	err = c.withAgent(ctx, func(agent *agentConn) error {
		reply, files, err = agent.ask(ctx, request)
		return err
	})
	return reply, files, err
}

// own has the notices of a new publication passed to its owner.
func (c *Client) own(id uint64, o owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.owners[id] = o
}

func newPublicationID() uint64 { return rand.Uint64() | 1 }

// disown ends a publication, and returns once its name is free or ctx has ended.
// An agent that is away frees the name when it finds it not restored.
func (c *Client) disown(ctx context.Context, target local.Target, id uint64) {
	if agent := c.current(); agent != nil {
		ctx, cancel := context.WithTimeout(ctx, agentTimeout)
		defer cancel()
		_, _, _ = agent.ask(ctx, local.Request{Op: local.OpUnpublish, Target: target, Publication: &local.Publication{ID: id}})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.owners, id)
}

func (c *Client) notice(n *local.Notice, files []*os.File) {
	c.mu.Lock()
	o := c.owners[n.Publication]
	c.mu.Unlock()
	if o == nil {
		port.CloseFiles(files)
		return
	}
	o.notice(n, files)
}
