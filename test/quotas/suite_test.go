// Package quotas_test has greedy processes run into each quota of a real agent.
package quotas_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Roles: map[string]fabrictest.Role{"glutton": glutton}})
}

// An appetite takes one more of something from n1's agent, and keeps it. Node n2
// has a segment and an endpoint named "hub".
type appetite struct {
	limit int64
	take  func(context.Context, *weft.Client) error
}

func exporting(size int64) func(context.Context, *weft.Client) error {
	return func(ctx context.Context, c *weft.Client) error {
		return errOf(c.Export(ctx, wefttest.UniqueName(), size))
	}
}

func importing(ctx context.Context, c *weft.Client) error { return errOf(c.Import(ctx, "n2/hub", nil)) }

func dialling(ctx context.Context, c *weft.Client) error { return errOf(c.Dial(ctx, "n2/hub", nil)) }

var appetites = map[string]appetite{
	"connections": {8, func(context.Context, *weft.Client) error { return nil }},
	"names":       {8, exporting(1)},
	"channels":    {8, dialling},
	"descriptors": {64, exporting(1)},
	"mappings":    {8, exporting(1)},
	"memory":      {1 << 20, importing},
	"mapped":      {8 << 20, exporting(1 << 20)},
	// These two are taken by many goroutines at once.
	"requests": {8, func(ctx context.Context, c *weft.Client) error {
		return errOf(c.Import(ctx, "n1/never", &weft.ImportOptions{Wait: true}))
	}},
	"rate": {20, func(ctx context.Context, c *weft.Client) error { return errOf(c.Ping(ctx, "n1")) }},
}

// glutton takes until it is refused, prints why, and keeps all until it is killed.
// It takes each helping on a new connection, which must gain it nothing.
func glutton(args []string) error {
	const helpings = 100
	ctx, refusals := context.Background(), make(chan error, helpings)
	var clients [helpings]*weft.Client
	for i := range helpings {
		help := func() {
			var err error
			if clients[i], err = weft.Attach(ctx, nil); err == nil {
				err = appetites[args[0]].take(ctx, clients[i])
			}
			if err != nil {
				refusals <- err
			}
		}
		if args[0] == "requests" || args[0] == "rate" {
			go help()
		} else if help(); len(refusals) > 0 {
			break
		}
	}
	err := <-refusals
	fmt.Println(errors.Is(err, weft.ErrLimit), err)
	_, err = io.Copy(io.Discard, os.Stdin)
	return errors.Join(err, clients[0].Close())
}

// start returns a fabric whose n1 has the flags, and whose n2 has the hub.
func start(t *testing.T, flags ...string) *fabrictest.Fabric {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{AgentFlags: map[string][]string{"n1": flags}})
	hub, ctx := wefttest.Attach(t, f.Node(2)), fabrictest.Context(t)
	must.OK(t, errOf(hub.Export(ctx, "hub", 8, "rw:*")))
	must.OK(t, errOf(hub.Listen(ctx, "hub", &weft.ListenOptions{Allow: []weft.Rule{"rw:*"}})))
	return f
}

func flagOf(name string) string {
	return "--quota-" + name + "=" + strconv.FormatInt(appetites[name].limit, 10)
}

// gorge returns a glutton once n1 has refused it.
func gorge(t *testing.T, f *fabrictest.Fabric, name string) *fabrictest.Process {
	t.Helper()
	p := f.Node(1).StartRole(t, "glutton", name)
	line := p.Stdout.Line(t)
	if !strings.HasPrefix(line, "true ") || !strings.Contains(line, "the "+name+" quota") || !strings.Contains(line, "--quota-"+name) {
		t.Fatalf("the glutton got %q, want an ErrLimit that names the quota and its flag", line)
	}
	return p
}

func quotasOf(t *testing.T, c *weft.Client) map[string]weft.Quota {
	t.Helper()
	limits, err := c.Limits(fabrictest.Context(t))
	must.OK(t, err)
	return limits.Quotas
}

// awaitOnlyAttached waits until c's identity holds nothing but c's connection.
func awaitOnlyAttached(t *testing.T, c *weft.Client) {
	t.Helper()
	want := map[string]int64{"connections": 1, "descriptors": 5}
	fabrictest.Eventually(t, "everything to be given back", func() bool {
		for name, q := range quotasOf(t, c) {
			if name != "rate" && q.Used != want[name] {
				return false
			}
		}
		return true
	})
}

func refused(t *testing.T, err error, flag string) {
	t.Helper()
	if !errors.Is(err, weft.ErrLimit) || !strings.Contains(err.Error(), flag) {
		t.Fatalf("got %v, want an ErrLimit that names %s", err, flag)
	}
}

func errOf[T any](_ T, err error) error { return err }
