package weft

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/local"
)

// agentTimeout bounds a wait for the agent that no context does.
const agentTimeout = 10 * time.Second

// errAgentLost is what a request gets when its connection ends.
var errAgentLost = fault.New(fault.NoAgent, "the agent has stopped: try again once it is back")

// agentConn is one connection to the agent.
type agentConn struct {
	conn *net.UnixConn
	// lost is closed once every frame has been read.
	lost    chan struct{}
	writing sync.Mutex

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan answer
}

type answer struct {
	reply *local.Reply
	files []*os.File
}

func dialAgent(ctx context.Context, socket string) (*net.UnixConn, error) {
	conn, err := new(net.Dialer).DialUnix(ctx, "unix", nil, &net.UnixAddr{Name: socket, Net: "unix"})
	if ctx.Err() != nil && err != nil {
		return nil, ctx.Err()
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fault.New(fault.NoAgent, "no agent answers on %s (%v): start one with weft dev or weft agent, or set WEFT_AGENT to its socket", socket, op.Err)
	}
	return conn, err
}

// newAgentConn starts reading. It passes notices on in order with the replies.
func newAgentConn(conn *net.UnixConn, notice func(*local.Notice, []*os.File)) *agentConn {
	a := &agentConn{conn: conn, lost: make(chan struct{}), waiting: make(map[uint64]chan answer)}
	_, _ = io.WriteString(conn, local.Preface) // a failure shows at the first request
	go func() {
		defer close(a.lost)
		defer a.close()
		for {
			reply, files, err := local.Read[local.Reply](conn)
			switch {
			case err != nil:
				return
			case reply.Notice != nil:
				notice(reply.Notice, files)
			default:
				a.deliver(answer{reply, files})
			}
		}
	}()
	return a
}

func (a *agentConn) close() { _ = a.conn.Close() }

func (a *agentConn) deliver(ans answer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if answers := a.waiting[ans.reply.ID]; answers != nil {
		delete(a.waiting, ans.reply.ID)
		answers <- ans
	} else {
		port.CloseFiles(ans.files)
	}
}

// ask returns the reply to a request. The agent gets the request even if ctx
// has ended.
func (a *agentConn) ask(ctx context.Context, request local.Request, files ...*os.File) (*local.Reply, []*os.File, error) {
	answers := make(chan answer, 1)
	request.ID = a.register(answers)
	a.write(request, files...)
	var err error
	select {
	case ans := <-answers:
		return ans.result()
	case <-a.lost:
		err = errAgentLost
	case <-ctx.Done():
		err = ctx.Err()
		a.write(local.Request{ID: request.ID, Op: local.OpCancel})
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.waiting, request.ID)
	select {
	case ans := <-answers:
		return ans.result()
	default:
		return nil, nil, err
	}
}

// tell sends a request whose reply does not matter.
func (a *agentConn) tell(request local.Request) {
	request.ID = a.register(nil)
	a.write(request)
}

func (a *agentConn) register(answers chan answer) uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastID++
	if answers != nil {
		a.waiting[a.lastID] = answers
	}
	return a.lastID
}

// write ends the connection if it fails, since part of a frame may have gone. The
// notices that have come are still read: an import may depend on one.
func (a *agentConn) write(request local.Request, files ...*os.File) {
	a.writing.Lock()
	defer a.writing.Unlock()
	_ = a.conn.SetWriteDeadline(time.Now().Add(agentTimeout))
	if local.Write(a.conn, &request, files...) != nil {
		_, _ = a.conn.CloseWrite(), a.conn.CloseRead()
	}
}

func (ans answer) result() (*local.Reply, []*os.File, error) {
	if ans.reply.Error != nil {
		port.CloseFiles(ans.files)
		return nil, nil, ans.reply.Error
	}
	return ans.reply, ans.files, nil
}

// errDescriptors is for a reply that lacks what its request returns.
var errDescriptors = fault.New(fault.Limit, "descriptors from the agent did not arrive: raise the limit on open files (ulimit -n)")
