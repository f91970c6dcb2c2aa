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
	"github.com/weftfabric/weft/internal/quota"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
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
	// refusalTime is how long a connection that could not attach is told so.
	refusalTime = 2 * time.Second
)

// gateway holds what an agent's gRPC connections share.
type gateway struct {
	log    *slog.Logger
	health *health.Server
}

// Handler returns what serves each of an agent's gRPC connections, until that or
// the context ends. The context has the caller's quota.Account, unless the dialer
// fails: every call then gets the dialer's error.
func Handler(log *slog.Logger) func(context.Context, net.Conn, local.Dialer) {
	g := &gateway{log: log, health: health.NewServer()}
	g.health.SetServingStatus(weftv1.AgentService_ServiceDesc.ServiceName, healthv1.HealthCheckResponse_SERVING)
	return g.serve
}

// service is AgentService for one connection.
type service struct {
	weftv1.UnimplementedAgentServiceServer
	// refusal, if set, is why there is no client, and what every call gets.
	refusal  error
	account  quota.Account
	client   *weft.Client
	imports  handles[*weft.Import]
	channels handles[*weft.Channel]
	owned    *semaphore.Weighted
}

func (g *gateway) serve(ctx context.Context, conn net.Conn, dial local.Dialer) {
	s := &service{owned: semaphore.NewWeighted(maxOwned)}
	if s.client, s.refusal = weft.Attach(local.WithDialer(ctx, dial), nil); s.refusal == nil {
		s.account = quota.AccountOf(ctx)
		s.imports = handles[*weft.Import]{connect: s.openImport, account: s.account, cost: importCost}
		s.channels = handles[*weft.Channel]{connect: s.openChannel, account: s.account, cost: channelCost}
		defer s.imports.releaseHolds()
		defer s.channels.releaseHolds()
		defer s.client.Close()
	} else {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, refusalTime)
		defer cancel()
	}

	server := g.newServer(s)
	defer server.Stop()
	listener := newSoleListener(conn)
	stop := context.AfterFunc(ctx, func() { _ = listener.Close() })
	defer stop()
	_ = server.Serve(listener) // its error only says that the connection has ended
}

func (g *gateway) newServer(s *service) *grpc.Server {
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
			s.admitUnary,
			recovery.UnaryServerInterceptor(onPanic),
			validation.UnaryServerInterceptor(protovalidate.GlobalValidator),
		),
		grpc.ChainStreamInterceptor(
			explainStream,
			s.admitStream,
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
