package test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

func TestKilledAgentFailsWaitingCallsAndReturnsAsANewIncarnation(t *testing.T) {
	for victim := 1; victim <= 2; victim++ {
		t.Run(map[int]string{1: "the caller's", 2: "the callee's"}[victim], func(t *testing.T) {
			ctx, fabric := fabrictest.Context(t), fabrictest.Start(t, fabrictest.Options{})
			caller, callee, killed := wefttest.Attach(t, fabric.Node(1)), wefttest.Attach(t, fabric.Node(2)), fabric.Node(victim)
			arrived := make(chan struct{})
			_, err := callee.Listen(ctx, "service", &weft.ListenOptions{Handlers: map[uint8]weft.Handler{
				1: echo,
				2: func(_ context.Context, r *weft.Request) { r.Detach(); close(arrived) },
			}})
			must.OK(t, err)
			segment, err := callee.Export(ctx, "data", 4)
			must.OK(t, err)
			channel, err := caller.Dial(ctx, "n2/service", nil)
			must.OK(t, err)
			imported, err := caller.Import(ctx, "n2/data", nil)
			must.OK(t, err)
			must.OK(t, imported.Put(ctx, []byte("kept"), 0))
			before := list(t, killed, "node", "list")[victim-1]

			waiting := make(chan error)
			go func() { waiting <- channel.Call(ctx, &weft.Message{Type: 2}, nil) }()
			<-arrived
			killed.Kill()
			if failure := wefttest.Fails(t, <-waiting, weft.ErrSessionEnded); failure.Node != killed.Name() || !failure.Uncertain {
				t.Errorf("the waiting call failed with %+v, want it uncertain and naming %s", failure, killed.Name())
			}

			killed.Restart(t)
			fabric.AwaitUp(t)
			if after := list(t, killed, "node", "list")[victim-1]; after.State != "up" || after.Incarnation == before.Incarnation {
				t.Errorf("the node was %+v and is %+v", before, after)
			}
			next, err := caller.Dial(ctx, "n2/service", nil)
			must.OK(t, err)
			must.OK(t, next.Call(ctx, &weft.Message{Type: 1}, nil))
			if next.Epoch() <= channel.Epoch() {
				t.Errorf("the epoch went from %d to %d", channel.Epoch(), next.Epoch())
			}
			fabrictest.Eventually(t, "the controller to list the new session", func() bool {
				return slices.ContainsFunc(list(t, killed, "session", "list"), func(s row) bool { return s.Epoch == next.Epoch() && s.State == "up" })
			})
			wefttest.Fails(t, channel.Call(ctx, &weft.Message{Type: 1}, nil), weft.ErrSessionEnded)
			if wefttest.Fails(t, imported.Put(ctx, []byte("lost"), 0), weft.ErrSessionEnded).Uncertain || string(segment.Bytes()) != "kept" {
				t.Errorf("a put on a dead handle may have happened; the segment holds %q", segment.Bytes())
			}
		})
	}
}

func TestTrafficGoesOnWithoutTheControllerAndItsEventsFollow(t *testing.T) {
	for name, outage := range map[string]func(*testing.T, *fabrictest.Daemon) (end func()){
		"stopped": func(t *testing.T, d *fabrictest.Daemon) func() { d.Stop(t); return d.Resume },
		"killed":  func(t *testing.T, d *fabrictest.Daemon) func() { d.Kill(); return func() { d.Restart(t) } },
	} {
		t.Run(name, func(t *testing.T) {
			ctx, fabric := fabrictest.Context(t), fabrictest.Start(t, fabrictest.Options{Nodes: 3, Proxied: true})
			n1, n2 := wefttest.Attach(t, fabric.Node(1)), wefttest.Attach(t, fabric.Node(2))
			_, err := n1.Listen(ctx, "service", &weft.ListenOptions{Handlers: map[uint8]weft.Handler{1: echo}})
			must.OK(t, err)
			channel, err := n2.Dial(ctx, "n1/service", nil)
			must.OK(t, err)

			end := outage(t, fabric.Controller)
			_, err = n2.Import(ctx, "n3/any", nil)
			wefttest.Fails(t, err, weft.ErrUnreachable) // only a new session needs the controller
			resetLinks(fabric)
			must.OK(t, channel.Call(ctx, &weft.Message{Type: 1}, nil))
			_, err = n1.Export(ctx, "lasting", 8)
			must.OK(t, err)
			brief, err := n1.Export(ctx, "brief", 8)
			must.OK(t, err)
			imported, err := n2.Import(ctx, "n1/brief", nil)
			must.OK(t, err)
			must.OK(t, imported.Put(ctx, []byte("x"), 0))
			must.OK(t, brief.Unpublish(ctx))
			end()

			fabric.AwaitUp(t)
			var seen []string
			fabrictest.Eventually(t, "the events of the outage", func() bool {
				seen = nil
				for _, event := range list(t, fabric.Node(1), "events") {
					if event.Name == "brief" {
						seen = append(seen, event.Type)
					}
				}
				return slices.Contains(seen, "unpublish")
			})
			if want := []string{"publish", "connect", "unpublish"}; !slices.Equal(seen, want) {
				t.Errorf("the controller has %v, want %v", seen, want)
			}
			if segments := list(t, fabric.Node(1), "segment", "list"); len(segments) != 1 || segments[0].Name != "lasting" {
				t.Errorf("the directory has %+v", segments)
			}
			must.OK(t, channel.Call(ctx, &weft.Message{Type: 1}, nil))
		})
	}
}

func resetLinks(fabric *fabrictest.Fabric) (reset int) {
	for _, node := range fabric.Nodes {
		reset += node.Proxy.Reset()
	}
	return reset
}

func TestLinkResetsLoseAndRepeatNothing(t *testing.T) {
	for name, plaintext := range map[string]bool{"tls": false, "plaintext": true} {
		t.Run(name, func(t *testing.T) {
			fabric := fabrictest.Start(t, fabrictest.Options{Proxied: true, Plaintext: plaintext})
			group, ctx := errgroup.WithContext(fabrictest.Context(t))
			owner, user := wefttest.Attach(t, fabric.Node(1)), wefttest.Attach(t, fabric.Node(2))
			endpoint, err := owner.Listen(ctx, "stream", nil)
			must.OK(t, err)
			_, err = owner.Export(ctx, "data", 1<<20)
			must.OK(t, err)
			channel, err := user.Dial(ctx, "n1/stream", nil)
			must.OK(t, err)
			imported, err := user.Import(ctx, "n1/data", nil)
			must.OK(t, err)

			const messages, rounds = 60000, 60
			group.Go(func() error {
				body := make([]byte, 400)
				for i := range uint64(messages) {
					binary.LittleEndian.PutUint64(body, i)
					if err := channel.Send(ctx, &weft.Message{Body: body[:8+i%392]}); err != nil {
						return err
					}
				}
				return nil
			})
			group.Go(func() error {
				for round := range uint64(rounds) {
					want, got := wefttest.Noise(byte(round), 1<<20-8), make([]byte, 1<<20-8)
					if err := imported.Put(ctx, want, 8); err != nil {
						return err
					}
					if err := imported.Get(ctx, got, 8); err != nil || !bytes.Equal(got, want) {
						return fmt.Errorf("round %d read back other bytes: %v", round, err)
					}
					if sum, err := imported.Uint64(0).Add(ctx, 1); err != nil || sum != round+1 {
						return fmt.Errorf("add %d gave %d: %v", round+1, sum, err)
					}
				}
				return nil
			})
			resets := 0
			for i := range uint64(messages) {
				m, err := endpoint.Recv(ctx, weft.Match{})
				if err != nil {
					t.Fatal(err, group.Wait())
				}
				if got := binary.LittleEndian.Uint64(m.Body); got != i || len(m.Body) != int(8+i%392) {
					t.Fatalf("got message %d of %d bytes in place of %d", got, len(m.Body), i)
				}
				if i%3000 == 0 {
					resets += resetLinks(fabric)
				}
			}
			must.OK(t, group.Wait())
			if resets < 2 {
				t.Errorf("only %d links were reset", resets)
			}
		})
	}
}
