package weft_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/weftfabric/weft"
)

// A probe tells how large a buffer the next message needs.
func ExampleEndpoint_Probe() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	endpoint := must(n1.Listen(ctx, "orders", nil))

	const buy, sell = 1, 2
	channel := must(n2.Dial(ctx, "n1/orders", nil))
	check(channel.Send(ctx, &weft.Message{Type: sell, Body: []byte("100 shares")}))

	either := weft.Match{Type: buy | sell}
	envelope := must(endpoint.Probe(ctx, either))
	m := weft.Message{Body: make([]byte, envelope.Length)}
	check(endpoint.RecvInto(ctx, either, &m))
	_, err := endpoint.TryRecv(ctx, either)

	fmt.Println(m.Type == sell, string(m.Body), errors.Is(err, weft.ErrWouldBlock))
	// Output: true 100 shares true
}

func ExamplePutBody() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	endpoint := must(n1.Listen(ctx, "samples", nil))

	var m weft.Message
	weft.PutWords[int32](&m, -7)
	weft.PutBody(&m, []float64{0.5, 1.25})
	check(must(n2.Dial(ctx, "n1/samples", nil)).Send(ctx, &m))

	got := must(endpoint.Recv(ctx, weft.Match{}))
	fmt.Println(must(weft.WordsOf[int32](got)), must(weft.BodyOf[float64](got)))
	_, err := weft.BodyOf[float32](got)
	fmt.Println(err)
	// Output:
	// [-7] [0.5 1.25]
	// the tag of the message's body is float64, not float32: take the type that its sender put
}

func ExampleChannel_Forward() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	front, back := must(n1.Listen(ctx, "front", nil)), must(n1.Listen(ctx, "back", nil))

	check(must(n2.Dial(ctx, "n1/front", nil)).Send(ctx, &weft.Message{Body: []byte("job")}))
	check(must(n1.Dial(ctx, "n1/back", nil)).Forward(ctx, must(front.Recv(ctx, weft.Match{}))))

	m := must(back.Recv(ctx, weft.Match{}))
	fmt.Println(string(m.Body), "from", m.Origin, "by way of", m.From.Node)
	// Output: job from n2 by way of n1
}

// On one host, a lent body is never copied.
func ExampleChannel_Lend() {
	ctx := context.Background()
	producer, consumer := attachTo("n1"), attachTo("n1")
	defer producer.Close()
	defer consumer.Close()
	endpoint := must(consumer.Listen(ctx, "frames", nil))

	channel := must(producer.Dial(ctx, "frames", nil))
	buffer := must(channel.Alloc(4 << 20))
	copy(buffer.Bytes(), "pixels")
	check(channel.Lend(ctx, &weft.Message{Body: buffer.Bytes()}))

	m := must(endpoint.Recv(ctx, weft.Match{}))
	fmt.Println(len(m.Body), string(m.Body[:6]))
	m.Release()

	check(buffer.Wait(ctx)) // the producer may fill it again
	// Output: 4194304 pixels
}

// Requests go out without waiting, and each reply runs a handler at the sender.
func ExampleChannel_Request() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()

	const square, squared = 1, 2
	must(n1.Listen(ctx, "squares", &weft.ListenOptions{Handlers: map[uint8]weft.Handler{
		square: func(_ context.Context, r *weft.Request) {
			_ = r.Reply(&weft.Message{Type: squared, Words: []uint32{r.Words[0] * r.Words[0]}})
		},
	}}))

	var sum uint32
	home := must(n2.Listen(ctx, "sums", &weft.ListenOptions{Handlers: map[uint8]weft.Handler{
		squared: func(_ context.Context, r *weft.Request) { sum += r.Words[0] },
	}}))
	channel := must(n2.Dial(ctx, "n1/squares", &weft.DialOptions{Home: home}))
	for n := range uint32(4) {
		check(channel.Request(ctx, &weft.Message{Type: square, Words: []uint32{n}}))
	}
	check(channel.Flush(ctx))

	fmt.Println(sum)
	// Output: 14
}

// The sender picks where the body lands, and the handler runs once it has.
func ExampleChannel_RequestAt() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()

	const landed = 1
	segment, rows := must(n1.Create(8, nil)), make(chan string, 1)
	copy(segment.Bytes(), "........")
	must(n1.Listen(ctx, "grid", &weft.ListenOptions{Segment: segment, Handlers: map[uint8]weft.Handler{
		landed: func(context.Context, *weft.Request) { rows <- string(segment.Bytes()) },
	}}))

	channel := must(n2.Dial(ctx, "n1/grid", nil))
	check(channel.RequestAt(ctx, &weft.Message{Type: landed, Body: []byte("row")}, 4))
	check(channel.Flush(ctx))

	fmt.Println(<-rows)
	// Output: ....row.
}

// A handler that has to wait answers from a goroutine, and lets the next one run.
func ExampleRequest_Detach() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()

	endpoint := must(n1.Listen(ctx, "archive", nil))
	lookUp := must(endpoint.Assign(func(_ context.Context, r *weft.Request) {
		request := r.Detach()
		go func() { _ = request.Fail(fmt.Errorf("no record of %s", request.Body)) }()
	}))

	channel := must(n2.Dial(ctx, "n1/archive", nil))
	err := channel.Call(ctx, &weft.Message{Type: uint32(lookUp), Body: []byte("1887")}, nil)
	fmt.Println(errors.Is(err, weft.ErrRefused), err)
	// Output: true node n1: the handler failed: no record of 1887
}

// Hooks let the receiver refuse a message, or a deeper queue.
func ExampleListenOptions() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	must(n1.Listen(ctx, "strict", &weft.ListenOptions{
		OnReceive: func(m *weft.Message) error {
			if len(m.Words) == 0 {
				return errors.New("it has no words")
			}
			return nil
		},
		OnQueue: func(change weft.QueueEvent) error {
			if change.New > 2048 {
				return errors.New("too deep")
			}
			return nil
		},
	}))

	channel := must(n2.Dial(ctx, "n1/strict", nil))
	fmt.Println(channel.SendSync(ctx, &weft.Message{}))
	fmt.Println(channel.Resize(ctx, 4096))
	fmt.Println(channel.Resize(ctx, 2048))
	// Output:
	// node n1: the receiver refused the message: it has no words
	// node n1: the receiver refused a queue of 4096 cells: too deep
	// <nil>
}
