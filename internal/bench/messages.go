package bench

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/weftfabric/weft"
)

// The names that the two processes publish.
const (
	serverName = "bench-server"
	driverName = "bench-driver"
)

const (
	wordBytes = 8
	// wantsEcho marks a sequence number that the server is to send back.
	wantsEcho = 1 << 63
	callType  = 1
)

var tag = weft.Match{Event: 1}

// A duplex is a channel to the other process and an endpoint for its messages.
type duplex struct {
	channel  *weft.Channel
	sender   *weft.Sender
	receiver *weft.Receiver
}

// meet publishes an endpoint, and dials the other process's.
func meet(ctx context.Context, c *weft.Client, own, other string, listening func()) (*weft.Endpoint, *weft.Channel, error) {
	endpoint, err := c.Listen(ctx, own, nil)
	if err != nil {
		return nil, nil, err
	}
	listening()
	channel, err := c.Dial(ctx, other, &weft.DialOptions{Wait: true})
	return endpoint, channel, err
}

func connect(ctx context.Context, c *weft.Client, own, other string, listening func()) (duplex, error) {
	endpoint, channel, err := meet(ctx, c, own, other, listening)
	if err != nil {
		return duplex{}, err
	}
	sender, err := channel.Sender(ctx)
	if err != nil {
		return duplex{}, err
	}
	receiver, err := endpoint.Receiver(ctx)
	return duplex{channel, sender, receiver}, err
}

func connectDriver(ctx context.Context, c *weft.Client) (duplex, error) {
	return connect(ctx, c, driverName, serverName, func() {})
}

func isWord(body []byte, want uint64) bool {
	return len(body) == wordBytes && binary.LittleEndian.Uint64(body) == want
}

func wrongPayload(body []byte, sequence uint64) error {
	return fmt.Errorf("message %d has the wrong payload: %d bytes that start %x",
		sequence&^wantsEcho, len(body), body[:min(len(body), wordBytes)])
}

// serveSequence checks that messages count up from 1, and echoes those that ask.
func serveSequence(ctx context.Context, c *weft.Client, ready func()) error {
	d, err := connect(ctx, c, serverName, driverName, ready)
	if err != nil {
		return err
	}
	for sequence := uint64(1); ; sequence++ {
		body, err := d.receiver.Recv(ctx, tag)
		switch {
		case err != nil:
			return err
		case isWord(body, sequence):
		case isWord(body, sequence|wantsEcho):
			if err := d.sender.Send(ctx, tag, body); err != nil {
				return err
			}
		default:
			return wrongPayload(body, sequence)
		}
	}
}

// A counter is the driver's side of serveSequence.
type counter struct {
	duplex
	sequence uint64
	body     [wordBytes]byte
}

// send sends n messages, of which the last asks for an echo.
func (c *counter) send(ctx context.Context, n int) error {
	body, last := c.body[:], c.sequence+uint64(n)
	for sequence := c.sequence + 1; sequence < last; sequence++ {
		binary.LittleEndian.PutUint64(body, sequence)
		if err := c.sender.Send(ctx, tag, body); err != nil {
			return err
		}
	}
	c.sequence = last
	binary.LittleEndian.PutUint64(body, last|wantsEcho)
	return c.sender.Send(ctx, tag, body)
}

// burst sends n messages, and waits for the echo of the last.
func (c *counter) burst(ctx context.Context, n int) error {
	if err := c.send(ctx, n); err != nil {
		return err
	}
	echo, err := c.receiver.Recv(ctx, tag)
	if err == nil && !isWord(echo, c.sequence|wantsEcho) {
		return wrongPayload(echo, c.sequence)
	}
	return err
}

func (c *counter) roundTrips(ctx context.Context) Workload {
	return Workload{Run: func(n int) error {
		for range n {
			if err := c.burst(ctx, 1); err != nil {
				return err
			}
		}
		return nil
	}}
}

func driveLatency(ctx context.Context, c *weft.Client) (Workload, error) {
	d, err := connectDriver(ctx, c)
	return (&counter{duplex: d}).roundTrips(ctx), err
}

func driveRate(ctx context.Context, c *weft.Client) (Workload, error) {
	d, err := connectDriver(ctx, c)
	messages := &counter{duplex: d}
	return Workload{Run: func(n int) error { return messages.burst(ctx, n) }}, err
}

// serveHandler answers calls until ctx ends.
func serveHandler(ctx context.Context, c *weft.Client, handler weft.Handler, ready func()) error {
	if _, err := c.Listen(ctx, serverName, &weft.ListenOptions{Handlers: map[uint8]weft.Handler{callType: handler}}); err != nil {
		return err
	}
	ready()
	<-ctx.Done()
	return ctx.Err()
}

func serveCalls(ctx context.Context, c *weft.Client, ready func()) error {
	var reply weft.Message
	return serveHandler(ctx, c, func(_ context.Context, r *weft.Request) {
		reply.Body = r.Body
		_ = r.Reply(&reply) // the driver notices a missing reply
	}, ready)
}

func driveCalls(ctx context.Context, c *weft.Client) (Workload, error) {
	channel, err := c.Dial(ctx, serverName, &weft.DialOptions{Wait: true})
	request, reply := &weft.Message{Type: callType, Body: make([]byte, wordBytes)}, &weft.Message{}
	var sequence uint64
	return Workload{Run: func(n int) error {
		for range n {
			sequence++
			binary.LittleEndian.PutUint64(request.Body, sequence)
			if err := channel.Call(ctx, request, reply); err != nil {
				return err
			}
			if !isWord(reply.Body, sequence) {
				return wrongPayload(reply.Body, sequence)
			}
		}
		return nil
	}}, err
}
