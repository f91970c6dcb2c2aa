// Package reconnect_test kills agents and owners under reconnecting handles and
// circuits.
package reconnect_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{
		Roles:  map[string]fabrictest.Role{"owner": runOwner, "talker": runTalker},
		Shared: &fabrictest.Options{Nodes: 3},
	})
}

// The types of message that an owner handles.
const (
	// typeWho is answered with the owner's mark, and how often it got typeHang.
	typeWho = iota + 1
	// typeHang prints "hanging" and is never answered.
	typeHang
)

// runOwner publishes, under the name args[0], a segment that starts with the
// one-byte mark args[1] and an endpoint. It closes both when its input ends.
func runOwner(args []string) error {
	ctx, name, mark := context.Background(), args[0], args[1][0]
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	segment, err := client.Create(64, nil)
	if err != nil {
		return err
	}
	segment.Bytes()[0] = mark
	var hangs byte
	_, err = client.Listen(ctx, name, &weft.ListenOptions{Handlers: map[uint8]weft.Handler{
		typeWho:  func(_ context.Context, r *weft.Request) { _ = r.Reply(&weft.Message{Body: []byte{mark, hangs}}) },
		typeHang: func(_ context.Context, r *weft.Request) { hangs++; r.Detach(); fmt.Println("hanging") },
	}})
	if err := errors.Join(err, segment.Publish(ctx, name)); err != nil {
		return err
	}
	fmt.Println("ready")
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// runTalker copies its input to a circuit to args[0], and exits right after Close.
func runTalker(args []string) error {
	ctx := context.Background()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	circuit, err := client.DialCircuit(ctx, args[0], &weft.DialCircuitOptions{Wait: true})
	if err != nil {
		return err
	}
	_, err = io.Copy(circuit, os.Stdin)
	return errors.Join(err, circuit.Close())
}

func startOwner(t *testing.T, node *fabrictest.Node, name, mark string) *fabrictest.Process {
	t.Helper()
	owner := node.StartRole(t, "owner", name, mark)
	owner.Stdout.Expect(t, "ready")
	return owner
}

func kill(t *testing.T, p *fabrictest.Process) {
	t.Helper()
	must.OK(t, syscall.Kill(p.Pid(), syscall.SIGKILL))
	p.ExitCode(t)
}
