package host

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

// maxReplies is how many replies may queue behind the notices.
const maxReplies = 1024

// outgoing is a frame on its way to a client, which owns its files and its hold.
type outgoing struct {
	reply local.Reply
	files []*os.File
	hold  *quota.Hold
	// gone, if set, is closed once the frame is written or dropped.
	gone chan struct{}
}

// client is one attached process.
type client struct {
	host     *Host
	id       clientID
	identity access.Identity
	account  quota.Account
	conn     *net.UnixConn
	// out is closed by serve, once nothing can send on it.
	out chan *outgoing
	// writing is held to write a frame.
	writing sync.Mutex
	// deaf is set when a notice has waited too long, until a frame goes out.
	deaf atomic.Bool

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
		host: h, identity: identity, account: h.registry.ledger.Account(identity), conn: conn, out: make(chan *outgoing, maxReplies+maxNotices),
		published: make(map[key]*publication), mapped: make(map[*publication]int), waiting: make(map[uint64]context.CancelFunc),
	}
	if !c.hello(agentCtx) {
		return
	}
	ctx, cancel := context.WithCancel(agentCtx)
	var writer, requests sync.WaitGroup
	writer.Go(c.writeFrames)
	c.readRequests(ctx, &requests)
	_ = conn.Close()
	cancel()
	requests.Wait()
	h.registry.leave(c, agentCtx.Err() != nil && !errors.Is(context.Cause(agentCtx), ErrPodGone))
	close(c.out)
	writer.Wait()
}

func (c *client) hello(ctx context.Context) bool {
	request, files, hold, err := c.read()
	defer hold.Release()
	if err != nil {
		c.explainDrop(err)
		return false
	}
	port.CloseFiles(files)
	lock, err := c.join(ctx, request)
	if err != nil {
		_ = local.Write(c.conn, &local.Reply{ID: request.ID, Error: fault.From(err).At(c.identity.Node)})
		return false
	}
	_ = c.conn.SetReadDeadline(time.Time{})
	c.reply(request.ID, nil, local.Reply{Hello: &local.Hello{Version: local.Version, Identity: c.identity}}, []*os.File{lock}, nil)
	return true
}

func (c *client) join(ctx context.Context, request *local.Request) (*os.File, error) {
	if err := c.account.Pace(ctx); err != nil {
		return nil, err
	}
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
	if c.identity.InPod() {
		// A secret that leaks is of no use to another service account.
		c.id = idOf(c.identity.Namespace + "/" + c.identity.ServiceAccount + "/" + hello.Secret)
	}
	return c.host.registry.join(c)
}

func (c *client) writeFrames() {
	for frame := range c.out {
		if c.write(&frame.reply, frame.files...) != nil {
			_ = c.conn.Close()
		}
		port.CloseFiles(frame.files)
		frame.hold.Release()
		c.deaf.Store(false)
		if frame.gone != nil {
			close(frame.gone)
		}
	}
}

func (c *client) write(reply *local.Reply, files ...*os.File) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return local.Write(c.conn, reply, files...)
}

// explainDrop tells a client that sent a corrupt frame, or one that its quota has no
// room for, why its connection ends.
func (c *client) explainDrop(err error) {
	if fault.Has(err, fault.Corrupt) {
		c.host.config.Log.Warn("dropped a client", "client", c.identity, "error", err)
	}
	if fault.Has(err, fault.Corrupt) || fault.Has(err, fault.Limit) {
		_ = c.conn.SetWriteDeadline(time.Now().Add(time.Second))
		_ = c.write(&local.Reply{Error: fault.From(err).At(c.identity.Node)})
	}
}

// reply waits for room, so a client that does not read stalls only itself. It
// takes over the hold, which may be nil.
func (c *client) reply(id uint64, hold *quota.Hold, reply local.Reply, files []*os.File, err error) {
	if err != nil {
		reply = local.Reply{Error: fault.From(err)}
	}
	reply.ID = id
	c.out <- &outgoing{reply: reply, files: files, hold: hold}
}

// read returns the next request, and a hold on the memory of a long one. The hold
// is nil after an error.
func (c *client) read() (request *local.Request, files []*os.File, hold *quota.Hold, err error) {
	request, files, err = local.ReadWithin[local.Request](c.conn, func(bytes int) (err error) {
		if bytes <= freeFrameBytes {
			bytes = 0
		}
		hold, err = c.account.Take(quota.Amounts{quota.Memory: int64(bytes)})
		return err
	})
	if err != nil {
		hold.Release()
		return nil, nil, nil, err
	}
	return request, files, hold, nil
}
