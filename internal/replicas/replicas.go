// Package replicas connects to whichever of a controller's replicas answer.
package replicas

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
)

const (
	// reachTimeout is short, as the kernel's own retries grow ever rarer.
	reachTimeout = 5 * time.Second
	// handshakeTimeout is long, as a replica takes a crowd in turn, and to start
	// again is to lose one's place.
	handshakeTimeout = 20 * time.Second
)

// Dial returns a connection that spreads calls over the replicas that answer, so
// that a call made after a failure goes to another. Each address is a host:port,
// and a host name may stand for several replicas. It connects on first use.
func Dial(addresses []string, config *tls.Config) (*grpc.ClientConn, error) {
	return dial(addresses, config, net.DefaultResolver.LookupHost)
}

func dial(addresses []string, config *tls.Config, lookup lookupFunc) (*grpc.ClientConn, error) {
	if len(addresses) == 0 {
		return nil, errors.New("no controller address: give at least one as host:port")
	}
	names := builder{lookup: lookup}
	for _, address := range addresses {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, fmt.Errorf("the controller address %q is not a host:port: %w", address, err)
		}
		names.targets = append(names.targets, target{host: host, port: port})
	}
	return grpc.NewClient(scheme+":///controller",
		grpc.WithResolvers(names),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return (&net.Dialer{Timeout: reachTimeout}).DialContext(ctx, "tcp", address)
		}),
		// A window that adapts costs a ping and its answer after each heartbeat.
		grpc.WithStaticStreamWindowSize(1<<20),
		grpc.WithStaticConnWindowSize(1<<20),
		grpc.WithReadBufferSize(0), // TLS has a buffer already.
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithTransportCredentials(credentials.NewTLS(config)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 3 * time.Second, PermitWithoutStream: true}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: handshakeTimeout,
		}))
}
