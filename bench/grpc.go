package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	pb "google.golang.org/grpc/interop/grpc_testing"

	"github.com/weftfabric/weft/internal/bench"
	"github.com/weftfabric/weft/internal/dev/child"
)

// These variables make this program the gRPC server.
const (
	grpcNetworkVariable = "BENCH_GRPC_NETWORK"
	grpcAddressVariable = "BENCH_GRPC_ADDRESS"
)

type echoServer struct {
	pb.UnimplementedBenchmarkServiceServer
}

func (echoServer) UnaryCall(_ context.Context, r *pb.SimpleRequest) (*pb.SimpleResponse, error) {
	return &pb.SimpleResponse{Payload: r.GetPayload()}, nil
}

func serveGRPC(network, address string) error {
	listener, err := net.Listen(network, address)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	pb.RegisterBenchmarkServiceServer(server, echoServer{})
	fmt.Println("ready", listener.Addr())
	return server.Serve(listener)
}

func grpcPeer(name, network string) peer {
	return peer{name: name, measure: func(ctx context.Context, _ programs, _ string) (float64, error) {
		return measureGRPC(ctx, network)
	}}
}

// measureGRPC returns the nanoseconds of an 8-byte unary call to another process.
func measureGRPC(ctx context.Context, network string) (float64, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	scheme, address := "passthrough:///", "127.0.0.1:0"
	if network == "unix" {
		dir, err := os.MkdirTemp("", "weft-bench")
		if err != nil {
			return 0, err
		}
		defer os.RemoveAll(dir)
		scheme, address = "unix:", dir+"/grpc.sock"
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), grpcNetworkVariable+"="+network, grpcAddressVariable+"="+address)
	cmd.Stderr = os.Stderr
	server, address, err := child.StartReady(ctx, cmd)
	if err != nil {
		return 0, fmt.Errorf("starting the server: %w", err)
	}
	defer server.Kill()

	conn, err := grpc.NewClient(scheme+address, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	client, body := pb.NewBenchmarkServiceClient(conn), make([]byte, 8)
	request := &pb.SimpleRequest{Payload: &pb.Payload{Body: body}}
	var sequence uint64
	return bench.Workload{Run: func(n int) error {
		for range n {
			sequence++
			binary.LittleEndian.PutUint64(body, sequence)
			reply, err := client.UnaryCall(ctx, request)
			if err != nil {
				return err
			}
			if !bytes.Equal(reply.GetPayload().GetBody(), body) {
				return fmt.Errorf("call %d has the wrong reply", sequence)
			}
		}
		return nil
	}}.Mean(time.Second)
}
