// Package test runs the weft program end to end: real daemons, real etcd.
package test

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Shared: &fabrictest.Options{Nodes: 2}})
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fails requires an *Error with the cause, and returns it.
func fails(t *testing.T, err, cause error) weft.Error {
	t.Helper()
	failure, typed := errors.AsType[*weft.Error](err)
	if !typed || !errors.Is(err, cause) {
		t.Fatalf("got error %v, want a *weft.Error caused by %q", err, cause)
	}
	return *failure
}

func attach(t *testing.T, node *fabrictest.Node) *weft.Client {
	t.Helper()
	client, err := weft.Attach(fabrictest.Context(t), &weft.AttachOptions{Socket: node.Socket})
	ok(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func echo(_ context.Context, r *weft.Request) { _ = r.Reply(&r.Message) }

func noise(seed byte, n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(p)
	return p
}

// row has the fields of the command line's JSON that the tests look at.
type row struct {
	Name, Node, State, Type, Incarnation, Peer string
	Epoch                                      uint64
	Size                                       int64
}

func list(t *testing.T, node *fabrictest.Node, args ...string) (rows []row) {
	t.Helper()
	ok(t, json.Unmarshal([]byte(node.Run(t, append(args, "-o", "json")...)), &rows))
	return rows
}
