package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/local"
)

const maxSocketPathBytes = len(unix.RawSockaddrUnix{}.Path) - 1

func (p *patient) checkSocket(context.Context) Finding {
	_, finding := p.agent()
	return finding
}

func (p *patient) attach(ctx context.Context) (*agent, Finding) {
	waiting, cancel := p.wait(ctx)
	defer cancel()
	// Left to dial, Attach would wait for a dead agent to return, and hide why it failed.
	conn, err := new(net.Dialer).DialUnix(waiting, "unix", nil, &net.UnixAddr{Name: p.Socket, Net: "unix"})
	if err != nil {
		return nil, p.explainDial(err)
	}
	pid := listenerOf(conn)
	var used atomic.Bool
	client, err := weft.Attach(local.WithDialer(waiting, func(context.Context) (*net.UnixConn, error) {
		if used.Swap(true) {
			return nil, net.ErrClosed
		}
		return conn, nil
	}), nil)
	switch {
	case err == nil:
		context.AfterFunc(ctx, func() { _ = client.Close() })
		return &agent{client, pid}, okf("the agent of node %s answers on %s", client.Node(), p.Socket)
	case errors.Is(err, weft.ErrVersion):
		return nil, failure("agent-version", err.Error(), "use an agent and a client of compatible versions")
	case errors.Is(err, weft.ErrLimit):
		return nil, failure("quota-reached", err.Error(), "end some of this identity's clients, or raise that quota of weft agent")
	case waiting.Err() != nil:
		return nil, p.silentAgent()
	}
	return nil, failure("agent-refuses", "the greeting failed: "+err.Error(),
		"check that --agent names the --socket of weft agent, and read that agent's log")
}

// listenerOf returns the id of the process at the other end, or zero.
func listenerOf(conn *net.UnixConn) (pid int) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) {
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid
}

func (p *patient) explainDial(err error) Finding {
	const pointAtIt = "give --agent or WEFT_AGENT the path that weft agent has as --socket"
	info, statErr := os.Stat(p.Socket)
	missing := errors.Is(statErr, fs.ErrNotExist) || errors.Is(statErr, unix.ENOTDIR)
	switch {
	case len(p.Socket) > maxSocketPathBytes:
		return failure("socket-path", fmt.Sprintf("the socket's path has %d bytes, and Linux allows %d", len(p.Socket), maxSocketPathBytes),
			"use a shorter path, or a symbolic link to it")
	case missing && p.AgentOptional:
		return skipped("no agent runs here, and none was named: only the controller's side is checked")
	case missing:
		return failure("socket-missing", p.Socket+" does not exist",
			"start weft agent or weft dev, or "+pointAtIt+"; in a pod, mount Weft's volume")
	case statErr == nil && info.Mode().Type() != fs.ModeSocket:
		return failure("socket-not-socket", fmt.Sprintf("%s is not a socket: its mode is %v", p.Socket, info.Mode()), pointAtIt)
	case errors.Is(err, fs.ErrPermission):
		return failure("socket-permission", fmt.Sprintf("uid %d has no permission to connect to %s", os.Getuid(), p.Socket),
			"let this user write to the socket, and search (x) every folder above it")
	case errors.Is(err, unix.ECONNREFUSED):
		return failure("socket-stale", fmt.Sprintf("nothing listens on %s: its agent has stopped", p.Socket),
			"read the agent's log, and start it again; in a container, mount the socket's folder and not the socket, which a restart replaces")
	case errors.Is(err, unix.EAGAIN): // its backlog is full
		return p.silentAgent()
	}
	return failure("socket-unusable", err.Error(), pointAtIt)
}

func (p *patient) silentAgent() Finding {
	return failure("agent-silent", fmt.Sprintf("a process listens on %s, but gave no answer within %v", p.Socket, p.Timeout),
		"see whether the agent is stopped, frozen or starved of CPU, and restart it if so")
}
