package host

import (
	"context"
	"net"
	"os"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
)

const (
	// maxRequests is how many of a client's requests may be waiting at once.
	maxRequests = 1024
	// maxNotices is how many connects may queue for an owner that is not reading.
	maxNotices = 1024
)

// outgoing is a frame on its way to a client, which owns its files.
type outgoing struct {
	reply local.Reply
	files []*os.File
}

// client is one attached process.
type client struct {
	host     *Host
	id       clientID
	identity access.Identity
	conn     *net.UnixConn
	// out is closed by serve, once nothing can send on it.
	out chan outgoing
	// writing is held to write a frame.
	writing sync.Mutex

	// published and mapped are guarded by the registry's lock.
	published map[key]*publication
	// mapped counts the client's imports of each segment on this host.
	mapped map[*publication]int

	mu      sync.Mutex
	waiting map[uint64]context.CancelFunc
}

// serve runs a connection that has sent the preface, until it ends.
func (h *Host) serve(agentCtx context.Context, conn *net.UnixConn, identity access.Identity) {
	c := &client{
		host: h, identity: identity, conn: conn, out: make(chan outgoing, maxRequests+maxNotices),
		published: make(map[key]*publication), mapped: make(map[*publication]int), waiting: make(map[uint64]context.CancelFunc),
	}
	if !c.hello() {
		return
	}
	ctx, cancel := context.WithCancel(agentCtx)
	var writer, requests sync.WaitGroup
	writer.Go(c.writeFrames)
	c.readRequests(ctx, &requests)
	_ = conn.Close()
	cancel()
	requests.Wait()
	h.registry.leave(c, agentCtx.Err() != nil)
	close(c.out)
	writer.Wait()
}

func (c *client) hello() bool {
	request, files, err := local.Read[local.Request](c.conn)
	if err != nil {
		c.explainDrop(err)
		return false
	}
	port.CloseFiles(files)
	lock, err := c.join(request)
	if err != nil {
		_ = local.Write(c.conn, &local.Reply{ID: request.ID, Error: fault.From(err).At(c.identity.Node)})
		return false
	}
	_ = c.conn.SetReadDeadline(time.Time{})
	c.out <- outgoing{local.Reply{ID: request.ID, Hello: &local.Hello{Version: local.Version, Identity: c.identity}}, []*os.File{lock}}
	return true
}

func (c *client) join(request *local.Request) (*os.File, error) {
	hello := request.Hello
	switch {
	case request.Op != local.OpHello || hello == nil:
		return nil, fault.New(fault.Invalid, "the first request must be a hello")
	case hello.Version != local.Version:
		return nil, fault.New(fault.Version, "the client speaks version %d and the agent speaks version %d: upgrade the older one", hello.Version, local.Version)
	case hello.Secret == "":
		return nil, fault.New(fault.Invalid, "a hello needs a random secret")
	}
	c.id = idOf(hello.Secret)
	return c.host.registry.join(c)
}

func (c *client) writeFrames() {
	for frame := range c.out {
		if c.write(&frame.reply, frame.files...) != nil {
			_ = c.conn.Close()
		}
		port.CloseFiles(frame.files)
	}
}

func (c *client) write(reply *local.Reply, files ...*os.File) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return local.Write(c.conn, reply, files...)
}

// explainDrop tells a client that sent a corrupt frame why its connection ends.
func (c *client) explainDrop(err error) {
	if fault.Has(err, fault.Corrupt) {
		c.host.config.Log.Warn("dropped a client", "client", c.identity, "error", err)
		_ = c.conn.SetWriteDeadline(time.Now().Add(time.Second))
		_ = c.write(&local.Reply{Error: fault.From(err).At(c.identity.Node)})
	}
}

// reply waits for room, so a client that does not read stalls only itself.
func (c *client) reply(id uint64, reply local.Reply, files []*os.File, err error) {
	if err != nil {
		reply = local.Reply{Error: fault.From(err)}
	}
	reply.ID = id
	c.out <- outgoing{reply, files}
}

// notify tells the client of a connect, and takes over the files. The registry
// is locked.
func (c *client) notify(notice *local.Notice, files ...*os.File) error {
	if len(c.out) < maxNotices {
		select {
		case c.out <- outgoing{local.Reply{Notice: notice}, files}:
			return nil
		default:
		}
	}
	port.CloseFiles(files)
	return fault.New(fault.Limit, "the owner has left %d connects unanswered: check that it is running", maxNotices).At(c.identity.Node)
}

func (c *client) readRequests(ctx context.Context, requests *sync.WaitGroup) {
	for {
		request, files, err := local.Read[local.Request](c.conn)
		if err != nil {
			c.explainDrop(err)
			return
		}
		switch request.Op {
		case local.OpPublish:
			tether, err := c.host.registry.publish(c, request, files)
			c.reply(request.ID, local.Reply{}, present(tether), err)
		case local.OpFreeze, local.OpUnpublish, local.OpRestored, local.OpRelease, local.OpCancel:
			port.CloseFiles(files)
			if err := c.amend(request); request.Op != local.OpCancel {
				c.reply(request.ID, local.Reply{}, nil, err)
			}
		default:
			c.start(ctx, requests, request, files)
		}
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
	switch request.Op {
	case local.OpCancel:
		c.finish(request.ID)
		return nil
	case local.OpRestored:
		r.restored(c)
		return nil
	default:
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
	if err == nil && k.namespace != c.identity.Namespace {
		err = fault.New(fault.Permission, "a client in namespace %q cannot publish in %q", c.identity.Namespace, k.namespace)
	}
	return k, err
}

// start serves a request that may wait, on a goroutine of its own.
func (c *client) start(ctx context.Context, requests *sync.WaitGroup, request *local.Request, files []*os.File) {
	c.mu.Lock()
	refused := len(c.waiting) >= maxRequests || c.waiting[request.ID] != nil
	if !refused {
		ctx, c.waiting[request.ID] = context.WithCancel(ctx)
	}
	c.mu.Unlock()
	if refused {
		port.CloseFiles(files)
		c.reply(request.ID, local.Reply{}, nil, fault.New(fault.Limit, "a client may have %d requests waiting, each with its own id", maxRequests))
		return
	}
	requests.Go(func() {
		reply, results, err := c.answer(ctx, request, files)
		port.CloseFiles(files)
		c.reply(request.ID, reply, results, err)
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
		reply.Trace, err = c.host.trace(ctx, request.Node)
	default:
		err = fault.New(fault.Version, "this agent knows no request %q: upgrade it", request.Op)
	}
	return reply, results, err
}
