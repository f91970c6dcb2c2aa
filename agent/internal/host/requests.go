package host

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

func (c *client) readRequests(ctx context.Context, requests *sync.WaitGroup) {
	counted := tally{opened: time.Now()}
	for {
		request, files, hold, err := c.read()
		if err != nil {
			c.explainDrop(err)
			return
		}
		// What gives something back is slowed down like the rest, but never refused.
		if request.Op != local.OpCount || !counted.due(time.Now()) {
			err = c.account.Pace(ctx)
		}
		switch request.Op {
		case local.OpCount:
			port.CloseFiles(files)
			c.host.traffic.add(counted.believe(request.Bytes, time.Now()))
			c.reply(request.ID, hold, local.Reply{}, nil, nil)
		case local.OpCancel:
			port.CloseFiles(files)
			hold.Release()
			c.finish(request.ID)
		case local.OpFreeze, local.OpUnpublish, local.OpRestored, local.OpRelease:
			port.CloseFiles(files)
			c.reply(request.ID, hold, local.Reply{}, nil, c.amend(request))
		case local.OpQuotas:
			port.CloseFiles(files)
			c.reply(request.ID, hold, local.Reply{Quotas: c.quotas()}, nil, nil)
		default:
			if request.Op == local.OpPublish && c.host.registry.owns(c, request) {
				err = nil // it may revoke, or end a freeze, and returns no descriptor
			} else if err == nil {
				err = hold.Grow(requestCost(request.Op))
			}
			c.carryOut(ctx, requests, request, files, hold, err)
		}
	}
}

// carryOut serves a request that takes something, unless a quota has refused it.
func (c *client) carryOut(ctx context.Context, requests *sync.WaitGroup, request *local.Request, files []*os.File, hold *quota.Hold, refusal error) {
	switch {
	case refusal != nil:
		port.CloseFiles(files)
		c.reply(request.ID, hold, local.Reply{}, nil, refusal)
	case request.Op == local.OpPublish:
		tether, err := c.host.registry.publish(c, request, files)
		c.reply(request.ID, hold, local.Reply{}, present(tether), err)
	default:
		c.start(ctx, requests, request, files, hold)
	}
}

func present(file *os.File) []*os.File {
	if file == nil {
		return nil
	}
	return []*os.File{file}
}

// amend serves the requests that take effect at once and in order.
func (c *client) amend(request *local.Request) error {
	r := c.host.registry
	if request.Op == local.OpRestored {
		r.restored(c)
		return nil
	}
	if request.Publication == nil {
		return fault.New(fault.Invalid, "a request to %s needs a publication", request.Op)
	}
	if request.Op == local.OpRelease {
		r.release(c, request.Publication.ID)
		return nil
	}
	k, err := c.ownKey(request.Target)
	if err == nil && request.Op == local.OpFreeze {
		r.freeze(c, k)
	} else if err == nil {
		r.unpublish(c, k, request.Publication.ID)
	}
	return err
}

// ownKey returns the key of a name that the client may publish.
func (c *client) ownKey(target local.Target) (key, error) {
	k, err := keyOf(target, c.identity)
	if err == nil && k.foreignTo(c.identity) {
		err = fault.New(fault.Permission, "a client in namespace %q cannot publish in %q", c.identity.Home(), k.namespace)
	}
	return k, err
}

// start serves a request that may wait, on a goroutine of its own.
func (c *client) start(ctx context.Context, requests *sync.WaitGroup, request *local.Request, files []*os.File, hold *quota.Hold) {
	serving := ctx
	c.mu.Lock()
	refused := c.waiting[request.ID] != nil
	if !refused {
		ctx, c.waiting[request.ID] = context.WithCancel(ctx)
	}
	c.mu.Unlock()
	if refused {
		port.CloseFiles(files)
		c.reply(request.ID, hold, local.Reply{}, nil, fault.New(fault.Invalid, "a request with id %d is waiting already: give each its own", request.ID))
		return
	}
	// Only a dial takes a descriptor, and just one.
	if request.Op != local.OpDial {
		port.CloseFiles(files)
		files = nil
	}
	requests.Go(func() {
		reply, results, err := c.answer(ctx, request, files)
		port.CloseFiles(files)
		if err != nil && serving.Err() != nil {
			// The agent is stopping. With no answer, the client asks the next one.
			_ = c.conn.Close()
		}
		c.reply(request.ID, hold, reply, results, err)
		c.finish(request.ID)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, request.ID)
	})
}

// finish ends the context of a waiting request.
func (c *client) finish(id uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.waiting[id]; cancel != nil {
		cancel()
	}
}

func (c *client) answer(ctx context.Context, request *local.Request, files []*os.File) (reply local.Reply, results []*os.File, err error) {
	switch request.Op {
	case local.OpImport:
		request.Kind = local.KindSegment
		reply.Grant, results, err = c.connect(ctx, request.Target, c.importSegment)
	case local.OpDial:
		if len(files) != 1 {
			return reply, nil, fault.New(fault.Invalid, "a dial came with %d descriptors, not 1: check the agent's limit on open files", len(files))
		}
		request.Kind = local.KindEndpoint
		reply.Grant, results, err = c.connect(ctx, request.Target, func(ctx context.Context, target local.Target) (*local.Grant, []*os.File, error) {
			return c.dial(ctx, target, files[0])
		})
	case local.OpJoin:
		reply.Roster, err = c.joinGroup(ctx, request)
	case local.OpSelect:
		reply.Nodes, err = c.host.selectNodes(ctx, request.Selector)
	case local.OpPing:
		reply.RoundTrip, err = c.host.config.Fabric.Ping(ctx, request.Node)
	case local.OpTrace:
		reply.Trace, err = c.host.config.Fabric.Trace(ctx, request.Node)
	default:
		err = fault.New(fault.Version, "this agent knows no request %q: upgrade it", request.Op)
	}
	return reply, results, err
}
