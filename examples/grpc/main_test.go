package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Roles: map[string]fabrictest.Role{"grpc": run}})
}

func TestCheckFromBothHosts(t *testing.T) {
	fabric := fabrictest.Start(t, fabrictest.Options{})
	server := fabric.Node(1).StartRole(t, "grpc", "serve", "health")
	server.Stdout.Expect(t, "serving on n1/health")
	for _, node := range fabric.Nodes {
		if got := node.StartRole(t, "grpc", "check", "n1/health").Succeed(t); got != "SERVING\n" {
			t.Errorf("the check from %s printed %q", node.Name(), got)
		}
		server.Stdout.Expect(t, fmt.Sprintf("uid %d on %s calls /grpc.health.v1.Health/Check", os.Getuid(), node.Name()))
	}

	if err := syscall.Kill(server.Pid(), syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	server.Succeed(t)
	late := fabric.Node(2).StartRole(t, "grpc", "check", "n1/health")
	if code := late.ExitCode(t); code != 1 || !strings.Contains(late.Stderr.String(), "is published") {
		t.Errorf("a check with no server exited %d with %q", code, late.Stderr)
	}
}
