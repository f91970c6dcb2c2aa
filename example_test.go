package weft_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Shared: &fabrictest.Options{Nodes: 2}})
}

// attachTo attaches to a node of the fabric that the examples run on. A real
// program calls weft.Attach(ctx, nil).
func attachTo(node string) *weft.Client {
	socket := filepath.Join(string(fabrictest.Shared().Dir), node, "agent.sock")
	return must(weft.Attach(context.Background(), &weft.AttachOptions{Socket: socket}))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A process on n1 exports memory, and one on n2 reads and writes it.
func Example() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()

	segment := must(n1.Export(ctx, "greeting", 12))
	copy(segment.Bytes(), "hello, .....")

	remote := must(n2.Import(ctx, "n1/greeting", nil))
	check(remote.Put(ctx, []byte("world"), 7))
	start := make([]byte, 5)
	check(remote.Get(ctx, start, 0))

	fmt.Printf("n2 read %q; n1 has %q\n", start, segment.Bytes())
	// Output: n2 read "hello"; n1 has "hello, world"
}

// A whole program. Run it beside "weft dev", or on any host with an agent.
func ExampleAttach() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		fmt.Println(err) // it says what to do
		return
	}
	defer client.Close()

	if _, err := client.Ping(ctx, "n2"); err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(client.Node(), "reaches n2")
	// Output: n1 reaches n2
}

// Those on n1 may read, and those on n2 may write too.
func ExampleRule() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	must(n1.Export(ctx, "board", 2, "read:node=n1", "rw:node=n2"))

	for _, client := range []*weft.Client{n1, n2} {
		err := must(client.Import(ctx, "n1/board", nil)).Put(ctx, []byte("hi"), 0)
		fmt.Println(client.Node(), "is refused:", errors.Is(err, weft.ErrPermission))
	}
	// Output:
	// n1 is refused: true
	// n2 is refused: false
}

func ExampleImport_Map() {
	ctx := context.Background()
	exporter, importer := attachTo("n1"), attachTo("n1")
	defer exporter.Close()
	defer importer.Close()

	// Fill it first, so that no importer sees it half made.
	segment := must(exporter.Create(5, nil))
	copy(segment.Bytes(), "table")
	check(segment.Publish(ctx, "table", "read:*"))

	mapping := must(must(importer.Import(ctx, "table", nil)).Map(ctx))
	defer mapping.Close()
	fmt.Println(string(mapping.Bytes()), mapping.Stale())

	check(segment.Unpublish(ctx))
	fmt.Println(mapping.Stale())
	// Output:
	// table false
	// true
}

func ExampleWindow() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	segment := must(n1.Export(ctx, "rows", 9))

	window := must(n2.Import(ctx, "n1/rows", nil)).Window()
	for i, row := range []string{"abc", "def", "ghi"} {
		check(window.Put(ctx, []byte(row), int64(3*i)))
	}
	check(window.Close(ctx)) // all three have landed

	fmt.Println(string(segment.Bytes()))
	// Output: abcdefghi
}

func ExampleChannel_Call() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()

	const shout = 1
	endpoint := must(n1.Listen(ctx, "voice", nil))
	check(endpoint.Handle(shout, func(_ context.Context, r *weft.Request) {
		_ = r.Reply(&weft.Message{Body: []byte(strings.ToUpper(string(r.Body)))})
	}))

	channel := must(n2.Dial(ctx, "n1/voice", nil))
	var reply weft.Message
	check(channel.Call(ctx, &weft.Message{Type: shout, Body: []byte("hello")}, &reply))
	fmt.Println(string(reply.Body))
	// Output: HELLO
}

func ExampleEndpoint_Recv() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	endpoint := must(n1.Listen(ctx, "inbox", nil))

	channel := must(n2.Dial(ctx, "n1/inbox", nil))
	check(channel.Send(ctx, &weft.Message{Event: 1, Body: []byte("routine")}))
	check(channel.Send(ctx, &weft.Message{Event: 2, Body: []byte("urgent")}))

	for _, event := range []uint32{2, 1} {
		m := must(endpoint.Recv(ctx, weft.Match{Event: event}))
		fmt.Println(string(m.Body), "from", m.From.Node)
	}
	// Output:
	// urgent from n2
	// routine from n2
}

// The fastest calls take a channel and an endpoint for one goroutine each.
func ExampleSender() {
	ctx := context.Background()
	client := attachTo("n1")
	defer client.Close()
	endpoint := must(client.Listen(ctx, "ticks", nil))

	sender := must(must(client.Dial(ctx, "ticks", nil)).Sender(ctx))
	defer sender.Close()
	for tick := range byte(3) {
		check(sender.Send(ctx, weft.Match{}, []byte{tick}))
	}

	receiver := must(endpoint.Receiver(ctx))
	defer receiver.Close()
	for range 3 {
		fmt.Printf("%d", must(receiver.Recv(ctx, weft.Match{})))
	}
	// Output: [0][1][2]
}

// An operation that is not Uncertain did not happen, and is safe to repeat.
func ExampleError() {
	client := attachTo("n1")
	defer client.Close()

	_, err := client.Import(context.Background(), "n2/nothing", nil)
	if failure, ok := errors.AsType[*weft.Error](err); ok {
		fmt.Println(errors.Is(err, weft.ErrNotFound), failure.Node, failure.Uncertain)
	}
	// Output: true n2 false
}

func ExampleClient_Limits() {
	client := attachTo("n1")
	defer client.Close()

	limits := must(client.Limits(context.Background()))
	table := must(client.Create(min(1<<20, limits.SegmentBytes/2), nil))
	fmt.Println(table.Size(), limits.Words)
	// Output: 1048576 16
}
