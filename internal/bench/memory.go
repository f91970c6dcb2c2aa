package bench

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"slices"

	"github.com/weftfabric/weft"
)

const (
	transferBytes = 1 << 20
	pageBytes     = 4 << 10
	segmentName   = "bench-segment"
)

// fill gives each word of p a value that depends on its place and the generation.
func fill(p []byte, generation uint32) {
	for i := 0; i < len(p); i += wordBytes {
		binary.LittleEndian.PutUint64(p[i:], word(i, generation))
	}
}

func word(offset int, generation uint32) uint64 { return uint64(generation)<<32 | uint64(offset+1) }

// serveSegment exports a segment, and answers an empty call with its checksum.
// It echoes any other.
func serveSegment(ctx context.Context, c *weft.Client, ready func()) error {
	segment, err := c.Export(ctx, segmentName, transferBytes)
	if err != nil {
		return err
	}
	fill(segment.Bytes(), 0)
	reply := weft.Message{Words: make([]uint32, 1)}
	return serveHandler(ctx, c, func(_ context.Context, r *weft.Request) {
		if reply.Body = r.Body; len(r.Body) == 0 {
			reply.Words[0] = crc32.ChecksumIEEE(segment.Bytes())
		}
		_ = r.Reply(&reply) // the driver notices a missing reply
	}, ready)
}

// A mirror is an import of the server's segment and a buffer of the same size.
type mirror struct {
	segment        *weft.Import
	local          []byte
	owner          *weft.Channel
	request, reply weft.Message
}

func newMirror(ctx context.Context, c *weft.Client) (*mirror, error) {
	segment, err := c.Import(ctx, segmentName, &weft.ImportOptions{Wait: true})
	if err != nil {
		return nil, err
	}
	buffer, err := segment.Alloc(transferBytes)
	if err != nil {
		return nil, err
	}
	owner, err := c.Dial(ctx, serverName, &weft.DialOptions{Wait: true})
	if err != nil {
		return nil, err
	}
	return &mirror{segment: segment, local: buffer.Bytes(), owner: owner, request: weft.Message{Type: callType}}, nil
}

// compare checks the buffer against the segment as its owner sees it.
func (m *mirror) compare(ctx context.Context) error {
	if err := m.owner.Call(ctx, &m.request, &m.reply); err != nil {
		return err
	}
	if len(m.reply.Words) != 1 || m.reply.Words[0] != crc32.ChecksumIEEE(m.local) {
		return errors.New("the segment and the buffer differ after a transfer")
	}
	return nil
}

func drivePuts(ctx context.Context, c *weft.Client) (Workload, error) {
	return drivePutsOf(ctx, c, transferBytes)
}

// drivePagePuts takes the path of a long put, often enough to tell an allocation
// for each from the hundred or so with which the runtime fills its caches.
func drivePagePuts(ctx context.Context, c *weft.Client) (Workload, error) {
	return drivePutsOf(ctx, c, pageBytes)
}

// drivePutsOf puts in one window, and waits for it after each batch. Each batch has
// new contents.
func drivePutsOf(ctx context.Context, c *weft.Client, size int) (Workload, error) {
	m, err := newMirror(ctx, c)
	if err != nil {
		return Workload{}, err
	}
	fill(m.local, 0)
	window, data, generation := m.segment.Window(), m.local[:size], uint32(1)
	fill(data, generation)
	return Workload{
		Run: func(n int) error {
			for range n {
				if err := window.Put(ctx, data, 0); err != nil {
					return err
				}
			}
			return window.Order(ctx)
		},
		Check: func() error {
			err := m.compare(ctx)
			generation++
			fill(data, generation)
			return err
		},
	}, nil
}

// driveManyGets keeps gets outstanding, as ib_read_bw does.
func driveManyGets(ctx context.Context, c *weft.Client) (Workload, error) {
	m, err := newMirror(ctx, c)
	if err != nil {
		return Workload{}, err
	}
	spans := slices.Repeat([]weft.Span{{Data: m.local}}, 128)
	return Workload{
		Run: func(n int) error {
			for ; n > 0; n -= len(spans) {
				if _, err := m.segment.GetSpans(ctx, spans[:min(n, len(spans))]); err != nil {
					return err
				}
			}
			return nil
		},
		Check: func() error {
			defer clear(m.local)
			return m.compare(ctx)
		},
	}, nil
}

// driveGets has one get outstanding, as UCX's ucp_get test does by default.
func driveGets(ctx context.Context, c *weft.Client) (Workload, error) {
	m, err := newMirror(ctx, c)
	if err != nil {
		return Workload{}, err
	}
	const last = transferBytes - wordBytes
	head, tail := m.local[:wordBytes], m.local[last:]
	return Workload{
		Run: func(n int) error {
			for range n {
				clear(head)
				clear(tail)
				if err := m.segment.Get(ctx, m.local, 0); err != nil {
					return err
				}
				if !isWord(head, word(0, 0)) || !isWord(tail, word(last, 0)) {
					return errors.New("a get returned the wrong bytes")
				}
			}
			return nil
		},
		Check: func() error {
			defer clear(m.local)
			return m.compare(ctx)
		},
	}, nil
}
