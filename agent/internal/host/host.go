// Package host is the agent's face to its own host: the Unix socket, the
// registry of published names, and the access check at each connect.
package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/names"
	"github.com/weftfabric/weft/internal/quota"
)

// Config is what a Host needs.
type Config struct {
	Node string
	// Socket is the path to listen on.
	Socket string
	// StateDir is where names are kept over a restart. The caller has locked it.
	StateDir string
	Fabric   Fabric
	// Gateway, if set, serves each connection that speaks gRPC.
	Gateway func(ctx context.Context, conn net.Conn, dial local.Dialer)
	Quotas  quota.Config
	Log     *slog.Logger
}

// Fabric is the rest of the agent.
type Fabric interface {
	Coordinator
	// Session returns the session with node and its epoch, starting it if need
	// be. The node may be this one.
	Session(ctx context.Context, node string) (*mux.Mux, uint64, error)
	// Locate returns the nodes that the directory lists for a name.
	Locate(ctx context.Context, kind local.Kind, namespace, name string) ([]string, error)
	Ping(ctx context.Context, node string) (time.Duration, error)
	// Trace tells how a node is reached, in JSON that the client gets as it is.
	Trace(ctx context.Context, node string) (json.RawMessage, error)
	// Labels returns this node's labels.
	Labels() map[string]string
	// Report must not block or call the Host.
	Report(Event)
}

// Entry describes a published name.
type Entry struct {
	Kind            local.Kind
	Namespace, Name string
	ID              uint64
	Size            int64
	Allow           []string
	Owner           access.Identity
	// Importers counts a segment's importers, but for those on this host that
	// connected before the agent last started.
	Importers  int
	Revocation Revocation
}

// EventType is what happened to an Entry.
type EventType uint8

// The event types. Published repeats when an access list or the memory changes.
const (
	Published EventType = iota + 1
	Unpublished
	Connected
	Disconnected
	// Refused has no Entry. A quota has refused Peer, for Reason.
	Refused
	// Revoked answers each call of Host.Revoke.
	Revoked
)

// Event is a change to the registry.
type Event struct {
	Type  EventType
	Entry Entry
	// Peer is who connected or disconnected.
	Peer access.Identity
	// Quota names the quota that refused, and Reason is what Peer was told.
	Quota, Reason string
	// Repeats is how many like refusals went unreported before this one.
	Repeats int
}

// greetingTimeout is how long a new connection has to say what it is.
const greetingTimeout = 10 * time.Second

// Host serves the clients of one agent.
type Host struct {
	config   Config
	listener *net.UnixListener
	registry *registry
	// refusals holds the connections that are being told of their quota: all of
	// them under the zero key, and each under its identity's.
	refusals turnstile[quota.Key]
	openings turnstile[openingKey]
	traffic  localTraffic
}

// New reads the kept names and listens on the socket. Run must follow.
func New(config Config) (*Host, error) {
	keeper, kept, err := openKeeper(filepath.Join(config.StateDir, "clients"))
	if err != nil {
		return nil, err
	}
	machine, err := quota.ThisMachine()
	if err != nil {
		return nil, err
	}
	listener, err := listen(config.Socket)
	if err != nil {
		return nil, err
	}
	return &Host{config: config, listener: listener, registry: newRegistry(config, newLedger(config, machine), keeper, kept)}, nil
}

func listen(path string) (*net.UnixListener, error) {
	if limit := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the socket path %q has %d bytes and Linux allows %d: choose a shorter one", path, len(path), limit)
	}
	if conn, err := net.Dial("unix", path); err == nil {
		_ = conn.Close()
		return nil, fmt.Errorf("another agent listens on %s: stop it or choose another socket", path)
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == os.ModeSocket {
		_ = os.Remove(path) // left by an agent that was killed
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, fmt.Errorf("make the socket's folder (give --socket a path that this user can write): %w", err)
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("listen for clients (give --socket a path that this user can write): %w", err)
	}
	// Any user may attach. Access lists decide what each can reach.
	if err := os.Chmod(path, 0o666); err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("open the socket to clients: %w", err)
	}
	return listener, nil
}

// Run serves clients until ctx ends. Their names stay kept for the next agent.
func (h *Host) Run(ctx context.Context) error {
	var chasing sync.WaitGroup
	defer chasing.Wait()
	chasing.Go(func() { h.registry.chase(ctx) })
	h.Serve(ctx, h.listener, names.DefaultNamespace, "")
	return nil
}

// ErrPodGone, as the cause of Serve's context, frees the clients' names.
var ErrPodGone = errors.New("the pod has ended")

// Serve gives a listener's clients a namespace and, if they are a pod's, a service
// account. Once ctx ends, it closes the listener and lets go of all that they held.
func (h *Host) Serve(ctx context.Context, listener *net.UnixListener, namespace, serviceAccount string) {
	identity := access.Identity{Node: h.config.Node, Namespace: namespace, ServiceAccount: serviceAccount}
	var clients sync.WaitGroup
	defer clients.Wait()
	stop := context.AfterFunc(ctx, func() { _ = listener.Close() })
	defer stop()
	for {
		conn, err := listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			h.config.Log.Warn("cannot accept a client; check the limit on open files", "error", err)
			time.Sleep(100 * time.Millisecond)
		default:
			h.greet(ctx, conn, identity, &clients)
		}
	}
}

// Node returns this node's name.
func (h *Host) Node() string { return h.config.Node }

// Directory returns everything that is published.
func (h *Host) Directory() []Entry { return h.registry.directory() }

func (h *Host) greet(ctx context.Context, conn *net.UnixConn, identity access.Identity, clients *sync.WaitGroup) {
	cred, err := credentialsOf(conn)
	if err != nil {
		h.config.Log.Warn("cannot identify a client", "error", err)
		_ = conn.Close()
		return
	}
	identity.UID, identity.GID = cred.Uid, cred.Gid
	h.receive(ctx, conn, identity, clients)
}

// receive starts serving or refusing a connection. It charges first, so that
// connections cannot pile up uncounted.
func (h *Host) receive(ctx context.Context, conn *net.UnixConn, identity access.Identity, clients *sync.WaitGroup) {
	hold, err := h.registry.ledger.Account(identity).Take(connectionCost)
	if err == nil {
		clients.Go(func() {
			defer hold.Release()
			h.converse(ctx, conn, identity)
		})
		return
	}
	if leaveOwn, ok := h.refusals.try(quota.KeyOf(identity), maxRefusalsOfEach); ok {
		if leaveAll, ok := h.refusals.try(quota.Key{}, maxRefusals); ok {
			clients.Go(func() {
				defer leaveAll()
				defer leaveOwn()
				h.refuse(ctx, conn, err)
			})
			return
		}
		leaveOwn()
	}
	_ = conn.Close()
}

// converse serves the protocol that a connection's first bytes name, and closes it.
func (h *Host) converse(ctx context.Context, conn *net.UnixConn, identity access.Identity) {
	defer conn.Close()
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout))
	preface := make([]byte, len(local.Preface))
	switch _, err := io.ReadFull(conn, preface); {
	case err != nil:
	case string(preface) == local.Preface:
		h.serve(ctx, conn, identity)
	case string(preface) == grpcPreface && h.config.Gateway != nil:
		_ = conn.SetReadDeadline(time.Time{})
		h.serveGateway(ctx, conn, identity)
	}
}

func credentialsOf(conn *net.UnixConn) (*unix.Ucred, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var cred *unix.Ucred
	var credErr error
	err = raw.Control(func(fd uintptr) { cred, credErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return cred, errors.Join(err, credErr)
}
