package bench

import (
	"context"
	"encoding/binary"

	"github.com/weftfabric/weft"
)

const handoffBytes = 64 << 20

// A lender passes its buffer to the other process, and borrows that one's. A
// buffer starts with a sequence number and ends with its length. Reading more of
// it would measure the memory and not the handoff.
type lender struct {
	duplex
	buffer *weft.Buffer
}

func newLender(d duplex) (*lender, error) {
	buffer, err := d.channel.Alloc(handoffBytes)
	if err != nil {
		return nil, err
	}
	binary.LittleEndian.PutUint64(buffer.Bytes()[handoffBytes-wordBytes:], handoffBytes)
	return &lender{d, buffer}, nil
}

func (l *lender) lend(ctx context.Context, sequence uint64) error {
	if err := l.buffer.Wait(ctx); err != nil {
		return err
	}
	binary.LittleEndian.PutUint64(l.buffer.Bytes(), sequence)
	return l.sender.Lend(ctx, tag, l.buffer.Bytes())
}

func (l *lender) borrow(ctx context.Context, sequence uint64) error {
	body, err := l.receiver.Recv(ctx, tag)
	if err != nil {
		return err
	}
	if len(body) != handoffBytes || !isWord(body[:wordBytes], sequence) || !isWord(body[handoffBytes-wordBytes:], handoffBytes) {
		return wrongPayload(body, sequence)
	}
	return nil
}

func serveHandoff(ctx context.Context, c *weft.Client, ready func()) error {
	d, err := connect(ctx, c, serverName, driverName, ready)
	if err != nil {
		return err
	}
	l, err := newLender(d)
	for sequence := uint64(1); err == nil; sequence++ {
		if err = l.borrow(ctx, sequence); err == nil {
			err = l.lend(ctx, sequence)
		}
	}
	return err
}

func driveHandoff(ctx context.Context, c *weft.Client) (Workload, error) {
	d, err := connectDriver(ctx, c)
	if err != nil {
		return Workload{}, err
	}
	l, err := newLender(d)
	var sequence uint64
	return Workload{Run: func(n int) error {
		for range n {
			sequence++
			if err := l.lend(ctx, sequence); err != nil {
				return err
			}
			if err := l.borrow(ctx, sequence); err != nil {
				return err
			}
		}
		return nil
	}}, err
}
