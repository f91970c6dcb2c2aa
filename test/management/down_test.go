package management_test

import (
	"io"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weftfabric/weft/internal/fabrictest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// mute forwards connections to an address, and drops all data once the result is set.
func mute(t *testing.T, target string) (address string, muted *atomic.Bool) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	muted = new(atomic.Bool)
	forward := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(gate{to, muted}, from)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", target); err == nil {
				go forward(near, far)
				go forward(far, near)
			} else {
				near.Close()
			}
		}
	}()
	return listener.Addr().String(), muted
}

type gate struct {
	to    io.Writer
	muted *atomic.Bool
}

func (g gate) Write(b []byte) (int, error) {
	if g.muted.Load() {
		return len(b), nil
	}
	return g.to.Write(b)
}

func TestANodeIsDownOnlyOnceItsPeersCannotReachItEither(t *testing.T) {
	t.Parallel()
	// The longer limit gives a witness on a loaded machine time to speak.
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1, Proxied: true, ControllerFlags: []string{"--down-after=4500ms"}})
	address, muted := mute(t, f.Controller.Address())
	n2 := f.AddNode(t)
	n2.Kill()
	fabrictest.Spawn(t, fabrictest.Command(t, "agent", "--controller="+address, "--credentials="+n2.Credentials(), "--state-dir="+n2.StateDir(),
		"--socket="+n2.Socket, "--listen="+n2.Address(), "--advertise="+n2.Proxy.Address())).Stdout.Expect(t, "ready")
	awaitHealthy(t, f, 2)
	before := len(events(t, f, weftv1.EventType_EVENT_TYPE_NODE_DOWN))

	muted.Store(true)
	fabrictest.Eventually(t, "the controller to lose n2", func() bool { return !member(t, f, "n2").GetConnected() })
	time.Sleep(3 * time.Second) // twice what it would have had with no witness
	if down := events(t, f, weftv1.EventType_EVENT_TYPE_NODE_DOWN); len(down) > before {
		t.Fatalf("n1 reaches n2, and yet: %v", down[before:])
	}

	n2.Proxy.Set(fabrictest.BlackHole)
	fabrictest.Eventually(t, "n2 to be down", func() bool { return member(t, f, "n2").GetState() == weftv1.NodeState_NODE_STATE_DOWN })
	awaitSweep(t, f, "a sweep to name it", func(s sweep) bool { return s.Swept == 1 && slices.Equal(s.Down, []string{"n2"}) })
}

// The times are logged, not checked: see them with -v, and repeat with -count.
func TestASilentNodeIsReported(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 4})
	startSession(t, f.Node(1), f.Node(3))
	startSession(t, f.Node(2), f.Node(3))
	awaitHealthy(t, f, 12)
	stopped := time.Now()
	for _, k := range []int{3, 4} {
		f.Node(k).Stop(t)
		defer f.Node(k).Resume()
	}
	for name, sessions := range map[string]int{"n3": 2, "n4": 0} {
		fabrictest.Eventually(t, name+" to be down", func() bool { return member(t, f, name).GetState() == weftv1.NodeState_NODE_STATE_DOWN })
		t.Logf("with %d sessions: down after %v", sessions, member(t, f, name).GetSince().AsTime().Sub(stopped).Round(time.Millisecond))
	}
}
