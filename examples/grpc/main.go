// Grpc runs gRPC's health service over circuits. Only the listener and the
// dialer differ from a service on TCP. With "weft dev" running:
//
//	go run ./examples/grpc serve health
//	go run ./examples/grpc check health
//
// WEFT_AGENT chooses the node that each runs on.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/peer"

	"github.com/weftfabric/weft"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	commands := map[string]func(context.Context, *weft.Client, string) error{"serve": serve, "check": check}
	if len(args) != 2 || commands[args[0]] == nil {
		return errors.New("usage: grpc serve NAME | grpc check [NODE/]NAME")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	return commands[args[0]](ctx, client, args[1])
}

func serve(ctx context.Context, client *weft.Client, name string) error {
	listener, err := client.ListenCircuit(ctx, name, nil) // in place of net.Listen
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.UnaryInterceptor(printCaller))
	healthpb.RegisterHealthServer(server, health.NewServer())
	context.AfterFunc(ctx, server.GracefulStop)
	fmt.Println("serving on", listener.Addr())
	return server.Serve(listener)
}

// printCaller shows the identity that the agents vouch for.
func printCaller(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	if from, ok := peer.FromContext(ctx); ok {
		caller := from.Addr.(*weft.CircuitAddr).Peer
		fmt.Printf("uid %d on %s calls %s\n", caller.UID, caller.Node, info.FullMethod)
	}
	return handler(ctx, request)
}

func check(ctx context.Context, client *weft.Client, name string) error {
	// The passthrough scheme hands the name to the dialer instead of to DNS. gRPC
	// needs no credentials, since the agents authenticate and encrypt.
	conn, err := grpc.NewClient("passthrough:///"+name,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, name string) (net.Conn, error) {
			return client.DialCircuit(ctx, name, nil)
		}))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	reply, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{})
	if err != nil {
		return err
	}
	fmt.Println(reply.GetStatus())
	return nil
}
