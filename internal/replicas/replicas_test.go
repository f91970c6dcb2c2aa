package replicas

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
)

func TestOneNameStandsForReplicasThatComeAndGo(t *testing.T) {
	dir := t.TempDir()
	if err := must.Get(pki.OpenAuthority(t.TempDir(), "f")).Issue(dir, pki.RoleController, "c"); err != nil {
		t.Fatal(err)
	}
	identity := must.Get(pki.Load(dir))
	port := "0"
	serve := func(ip string) *grpc.Server {
		listener := must.Get(net.Listen("tcp", net.JoinHostPort(ip, port)))
		_, port, _ = net.SplitHostPort(listener.Addr().String())
		server := grpc.NewServer(grpc.Creds(credentials.NewTLS(identity.ServerTLS())))
		healthv1.RegisterHealthServer(server, health.NewServer())
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return server
	}
	first, second := serve("127.0.0.2"), serve("127.0.0.3")
	serve("127.0.0.4")

	var records atomic.Pointer[[]string]
	records.Store(&[]string{"127.0.0.2", "127.0.0.3"})
	lookup := func(_ context.Context, host string) ([]string, error) {
		if host != "replicas" {
			return nil, errors.New("no such host")
		}
		return *records.Load(), nil
	}
	conn := must.Get(dial([]string{"gone:" + port, "replicas:" + port}, identity.ClientTLS(pki.HasRole(pki.RoleController)), lookup))
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	reach := func(ip string) {
		t.Helper()
		for ctx.Err() == nil {
			var answerer peer.Peer
			_, err := healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{}, grpc.Peer(&answerer), grpc.WaitForReady(true))
			if err == nil && answerer.Addr.String() == net.JoinHostPort(ip, port) {
				return
			}
		}
		t.Fatalf("no call reached %s", ip)
	}
	reach("127.0.0.2")
	reach("127.0.0.3")
	first.Stop()
	reach("127.0.0.3")
	records.Store(&[]string{"127.0.0.4"})
	second.Stop()
	reach("127.0.0.4")
}
