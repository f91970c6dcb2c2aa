// Package test runs the weft program end to end: real daemons, real etcd.
package test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Shared: &fabrictest.Options{Nodes: 2}})
}

func echo(_ context.Context, r *weft.Request) { _ = r.Reply(&r.Message) }

// row has the fields of the command line's JSON that the tests look at.
type row struct {
	Name, Node, State, Type, Incarnation, Peer string
	Epoch                                      uint64
	Size                                       int64
}

func list(t *testing.T, node *fabrictest.Node, args ...string) (rows []row) {
	t.Helper()
	must.OK(t, json.Unmarshal([]byte(node.Run(t, append(args, "-o", "json")...)), &rows))
	return rows
}
