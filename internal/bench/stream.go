package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"time"

	"github.com/weftfabric/weft"
)

// The types of a stream's messages, which say what the server is to answer.
const (
	typePlain = iota + 1
	typeEcho
	typeChecksum
)

// stamp writes a mark at both ends of p.
func stamp(p []byte, mark uint64) {
	binary.LittleEndian.PutUint64(p, mark)
	binary.LittleEndian.PutUint64(p[len(p)-wordBytes:], mark)
}

func isStamped(p []byte, mark uint64) bool {
	return isWord(p[:wordBytes], mark) && isWord(p[len(p)-wordBytes:], mark)
}

// stream sends messages of one size by the ordinary Send and RecvInto. Both ends
// of each are checked, and off the clock the whole of one after each batch.
func stream(size int) scenario {
	return scenario{
		unit: BytesPerSecond, legs: 1, bytes: size, setup: time.Duration(size>>26) * 10 * time.Second,
		serve: func(ctx context.Context, c *weft.Client, ready func()) error { return serveStream(ctx, c, size, ready) },
		drive: func(ctx context.Context, c *weft.Client) (Workload, error) { return driveStream(ctx, c, size) },
	}
}

func serveStream(ctx context.Context, c *weft.Client, size int, ready func()) error {
	endpoint, channel, err := meet(ctx, c, serverName, driverName, ready)
	if err != nil {
		return err
	}
	m, answer := &weft.Message{Body: make([]byte, size)}, &weft.Message{Words: make([]uint32, 1)}
	for sequence := uint64(1); ; sequence++ {
		if err := endpoint.RecvInto(ctx, weft.Match{}, m); err != nil {
			return err
		}
		if len(m.Body) != size || !isStamped(m.Body, sequence) {
			return wrongPayload(m.Body, sequence)
		}
		if m.Type == typeChecksum {
			answer.Words[0] = crc32.ChecksumIEEE(m.Body)
		}
		if m.Type != typePlain {
			if err := channel.Send(ctx, answer); err != nil {
				return err
			}
		}
	}
}

func driveStream(ctx context.Context, c *weft.Client, size int) (Workload, error) {
	endpoint, channel, err := meet(ctx, c, driverName, serverName, func() {})
	m, answer := &weft.Message{Body: make([]byte, size)}, &weft.Message{}
	fill(m.Body, 0)
	var sequence uint64
	send := func(kind uint32) error {
		sequence++
		stamp(m.Body, sequence)
		m.Type = kind
		if err := channel.Send(ctx, m); err != nil || kind == typePlain {
			return err
		}
		return endpoint.RecvInto(ctx, weft.Match{}, answer)
	}
	return Workload{
		Run: func(n int) error {
			for range n - 1 {
				if err := send(typePlain); err != nil {
					return err
				}
			}
			return send(typeEcho)
		},
		Check: func() error {
			fill(m.Body, uint32(sequence))
			if err := send(typeChecksum); err != nil {
				return err
			}
			if len(answer.Words) != 1 || answer.Words[0] != crc32.ChecksumIEEE(m.Body) {
				return errors.New("a message arrived with the wrong bytes")
			}
			return nil
		},
	}, err
}
