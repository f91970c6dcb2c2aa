// Package conformance_test is one suite for the whole programming model. Every
// test runs unchanged for each way of placing the peers.
package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabricconfig"
	"github.com/weftfabric/weft/internal/fabrictest"
)

// CONFORMANCE_RDMA is the fabric's links.rdma. The RDMA lab sets it to require.
func TestMain(m *testing.M) {
	policy := fabricconfig.RDMAPolicy(os.Getenv("CONFORMANCE_RDMA"))
	fabrictest.Main(m, fabrictest.Suite{Shared: &fabrictest.Options{Nodes: 3, RDMA: policy}})
}

// placement is a way of placing peers. A new kind of link adds one.
type placement struct {
	name string
	// node returns the node of the i'th peer, counting from 0.
	node func(i int) *fabrictest.Node
}

var placements = []placement{
	{"same-host", func(int) *fabrictest.Node { return fabrictest.Shared().Node(1) }},
	{"cross-host", func(i int) *fabrictest.Node { return fabrictest.Shared().Node(i%3 + 1) }},
}

// world is one test's run under one placement.
type world struct {
	*testing.T
	ctx       context.Context
	placement placement
	// owner is peer 0, which exports and listens. user is peer 1.
	owner, user *weft.Client
}

func everywhere(t *testing.T, test func(w *world)) {
	for _, p := range placements {
		t.Run(p.name, func(t *testing.T) {
			w := &world{T: t, ctx: fabrictest.Context(t), placement: p}
			w.owner, w.user = w.attach(0), w.attach(1)
			test(w)
		})
	}
}

// attach returns a new client on the i'th peer's node.
func (w *world) attach(i int) *weft.Client {
	w.Helper()
	client, err := weft.Attach(w.ctx, &weft.AttachOptions{Socket: w.placement.node(i).Socket})
	w.ok(err)
	w.Cleanup(func() { _ = client.Close() })
	return client
}

var lastName atomic.Int64

func uniqueName() string { return fmt.Sprintf("name-%d", lastName.Add(1)) }

// shared returns a segment of the owner's and the user's import of it.
func (w *world) shared(size int64, allow ...weft.Rule) (*weft.Segment, *weft.Import) {
	w.Helper()
	segment, err := w.owner.Export(w.ctx, uniqueName(), size, allow...)
	w.ok(err)
	imported, err := w.user.Import(w.ctx, segment.Name(), nil)
	w.ok(err)
	return segment, imported
}

// connected returns an endpoint of the owner's and the user's channel to it.
func (w *world) connected(listen *weft.ListenOptions, dial *weft.DialOptions) (*weft.Endpoint, *weft.Channel) {
	w.Helper()
	endpoint, err := w.owner.Listen(w.ctx, uniqueName(), listen)
	w.ok(err)
	channel, err := w.user.Dial(w.ctx, endpoint.Name(), dial)
	w.ok(err)
	return endpoint, channel
}

func (w *world) sender(channel *weft.Channel) *weft.Sender {
	sender, err := channel.Sender(w.ctx)
	w.ok(err)
	return sender
}

func (w *world) receiver(endpoint *weft.Endpoint) *weft.Receiver {
	receiver, err := endpoint.Receiver(w.ctx)
	w.ok(err)
	return receiver
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// fails requires an *Error with the cause, and returns it.
func (w *world) fails(err, cause error) weft.Error {
	w.Helper()
	failure, typed := errors.AsType[*weft.Error](err)
	if !typed || !errors.Is(err, cause) {
		w.Fatalf("got error %v, want a *weft.Error caused by %q", err, cause)
	}
	return *failure
}

// background runs f beside the test, and returns a function that waits for it.
func background(f func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return func() error { return <-result }
}

// noise returns n bytes that depend only on the seed.
func noise(seed, n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(p)
	return p
}

// sizes lie on both sides of each length at which the way of sending changes.
var sizes = []int{0, 1, 48, 49, 2048, 2049, 16336, 16337, 16368, 16369, 2 * 16368, 128 << 10, 128<<10 + 1, 256<<10 + 1, 1 << 20, 1<<20 + 1, 5<<20 + 3}

func echo(_ context.Context, r *weft.Request) { _ = r.Reply(&r.Message) }
