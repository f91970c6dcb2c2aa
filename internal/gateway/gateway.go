// Package gateway serves weft.v1.AgentService, the agent's API for other
// languages. Each gRPC connection gets a weft.Client of its own, attached with
// the caller's identity, so the gateway decides nothing about access.
package gateway

import (
	"context"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"buf.build/go/protovalidate"
	validation "github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/protovalidate"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/local"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// DefaultExportBytes is the default limit on what gRPC clients export.
const DefaultExportBytes = 1 << 30

const (
	maxConnections = 256
	// maxCalls is per connection. gRPC clients queue those beyond it.
	maxCalls = 128
	// maxOwned bounds a connection's Export and Listen streams. It is below
	// maxCalls so that they cannot starve the other calls.
	maxOwned = 64
	// maxBodyBytes keeps a response under the 4 MiB that gRPC clients accept by
	// default. agent.proto has the same number.
	maxBodyBytes = 4_000_000
	pieceBytes   = 1 << 20

	handshakeTimeout = 10 * time.Second
)

// Gateway holds what an agent's gRPC connections share.
type Gateway struct {
	log         *slog.Logger
	health      *health.Server
	connections *semaphore.Weighted
	// exported counts segments' bytes, which are charged to the agent's process.
	exported    *semaphore.Weighted
	exportBytes int64
}

// New returns a gateway whose clients together may export up to exportBytes.
func New(exportBytes int64, log *slog.Logger) *Gateway {
	g := &Gateway{
		log: log, health: health.NewServer(), connections: semaphore.NewWeighted(maxConnections),
		exported: semaphore.NewWeighted(exportBytes), exportBytes: exportBytes,
	}
	g.health.SetServingStatus(weftv1.AgentService_ServiceDesc.ServiceName, healthv1.HealthCheckResponse_SERVING)
	return g
}

// Handler returns what serves each of an agent's gRPC connections.
func Handler(log *slog.Logger) func(context.Context, net.Conn, local.Dialer) {
	return New(DefaultExportBytes, log).Serve
}

// service is AgentService for one connection.
type service struct {
	weftv1.UnimplementedAgentServiceServer
	gateway  *Gateway
	client   *weft.Client
	imports  handles[*weft.Import]
	channels handles[*weft.Channel]
	owned    *semaphore.Weighted
}

// Serve runs one connection until it or ctx ends, and then frees all that it held.
func (g *Gateway) Serve(ctx context.Context, conn net.Conn, dial local.Dialer) {
	if !g.connections.TryAcquire(1) {
		g.log.Warn("refused a gRPC connection: have clients share theirs", "limit", maxConnections)
		return
	}
	defer g.connections.Release(1)
	client, err := weft.Attach(local.WithDialer(ctx, dial), nil)
	if err != nil {
		g.log.Warn("cannot attach a gRPC client", "error", err)
		return
	}
	defer client.Close()
	s := &service{gateway: g, client: client, owned: semaphore.NewWeighted(maxOwned)}
	s.imports.connect, s.channels.connect = s.openImport, s.openChannel

	server := g.newServer(s)
	defer server.Stop()
	listener := newSoleListener(conn)
	stop := context.AfterFunc(ctx, func() { _ = listener.Close() })
	defer stop()
	_ = server.Serve(listener) // its error only says that the connection has ended
}

func (g *Gateway) newServer(s *service) *grpc.Server {
	onPanic := recovery.WithRecoveryHandler(func(cause any) error {
		g.log.Error("a gRPC call panicked", "cause", cause, "stack", string(debug.Stack()))
		return &failure{code: codes.Internal, reason: "INTERNAL", message: "the agent failed: see its log", uncertain: true}
	})
	server := grpc.NewServer(
		grpc.ConnectionTimeout(handshakeTimeout),
		grpc.MaxConcurrentStreams(maxCalls),
		grpc.WaitForHandlers(true),
		grpc.ChainUnaryInterceptor(
			explainUnary,
			recovery.UnaryServerInterceptor(onPanic),
			validation.UnaryServerInterceptor(protovalidate.GlobalValidator),
		),
		grpc.ChainStreamInterceptor(
			explainStream,
			recovery.StreamServerInterceptor(onPanic),
			validation.StreamServerInterceptor(protovalidate.GlobalValidator),
		),
	)
	weftv1.RegisterAgentServiceServer(server, s)
	healthv1.RegisterHealthServer(server, g.health)
	reflection.Register(server)
	return server
}

// own counts an Export or Listen stream. The caller releases s.owned.
func (s *service) own() error {
	if !s.owned.TryAcquire(1) {
		return refuse(weft.ErrLimit, "a connection may own %d segments and endpoints: close some", maxOwned)
	}
	return nil
}

func rulesOf(texts []string) []weft.Rule {
	rules := make([]weft.Rule, len(texts))
	for i, text := range texts {
		rules[i] = weft.Rule(text)
	}
	return rules
}

// soleListener accepts one connection, and is closed when that is.
type soleListener struct {
	address net.Addr
	waiting chan net.Conn
	closed  chan struct{}
	once    sync.Once
}

type soleConn struct {
	net.Conn
	listener *soleListener
}

func newSoleListener(conn net.Conn) *soleListener {
	l := &soleListener{address: conn.LocalAddr(), waiting: make(chan net.Conn, 1), closed: make(chan struct{})}
	l.waiting <- soleConn{conn, l}
	return l
}

func (l *soleListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.waiting:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *soleListener) Addr() net.Addr { return l.address }

func (l *soleListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (c soleConn) Close() error {
	defer c.listener.Close()
	return c.Conn.Close()
}
