package bench

import (
	"context"
	"encoding/binary"

	"golang.org/x/sync/errgroup"

	"github.com/weftfabric/weft"
)

// senderShift is where a message's word has its sender's number, above that
// sender's own sequence number.
const senderShift = 48

// senders has n goroutines, each with a channel of its own, send into one endpoint.
func senders(n int) scenario {
	return scenario{
		unit: MessagesPerSecond, legs: 1,
		serve: func(ctx context.Context, c *weft.Client, ready func()) error { return serveSenders(ctx, c, n, ready) },
		drive: func(ctx context.Context, c *weft.Client) (Workload, error) { return driveSenders(ctx, c, n) },
	}
}

func serveSenders(ctx context.Context, c *weft.Client, n int, ready func()) error {
	d, err := connect(ctx, c, serverName, driverName, ready)
	if err != nil {
		return err
	}
	received := make([]uint64, n)
	for {
		body, err := d.receiver.Recv(ctx, tag)
		if err != nil {
			return err
		}
		if len(body) != wordBytes {
			return wrongPayload(body, 0)
		}
		word := binary.LittleEndian.Uint64(body)
		from := (word &^ wantsEcho >> senderShift) % uint64(n)
		if received[from]++; word&^wantsEcho != from<<senderShift|received[from] {
			return wrongPayload(body, received[from])
		}
		if word&wantsEcho != 0 {
			if err := d.sender.Send(ctx, tag, body); err != nil {
				return err
			}
		}
	}
}

func driveSenders(ctx context.Context, c *weft.Client, n int) (Workload, error) {
	d, err := connectDriver(ctx, c)
	if err != nil {
		return Workload{}, err
	}
	// The padding keeps each sender's counter out of the others' cache lines.
	all := make([]struct {
		counter
		_ [128]byte
	}, n)
	for i := range all {
		channel, err := c.Dial(ctx, serverName, nil)
		if err != nil {
			return Workload{}, err
		}
		if all[i].sender, err = channel.Sender(ctx); err != nil {
			return Workload{}, err
		}
		all[i].sequence = uint64(i) << senderShift
	}
	return Workload{Run: func(messages int) error {
		var group errgroup.Group
		active := min(n, messages)
		for i := range active {
			group.Go(func() error { return all[i].send(ctx, (messages+i)/active) })
		}
		for range active {
			if _, err := d.receiver.Recv(ctx, tag); err != nil {
				return err
			}
		}
		return group.Wait()
	}}, nil
}
