package reconnect_test

import (
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

// An agent that stops must not answer a waiting import with its own cancellation.
// That answer would race with the end of the connection, so many clients wait.
func TestWaitingImportsOutlastAnOrderlyStop(t *testing.T) {
	t.Parallel()
	fabric, ctx := fabrictest.Start(t, fabrictest.Options{}), fabrictest.Context(t)
	var imports errgroup.Group
	for range 24 {
		client := wefttest.Attach(t, fabric.Node(2))
		for _, name := range []string{"n1/late", "late"} {
			imports.Go(func() error {
				_, err := client.Import(ctx, name, &weft.ImportOptions{Wait: true})
				return err
			})
		}
	}
	for _, node := range []*fabrictest.Node{fabric.Node(1), fabric.Node(2), fabric.Node(2)} {
		node.Terminate(t)
		node.Restart(t)
		fabric.AwaitUp(t)
	}
	_, err := wefttest.Attach(t, fabric.Node(1)).Export(ctx, "late", 4096)
	must.OK(t, err)
	must.OK(t, imports.Wait())
}
