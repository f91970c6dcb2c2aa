package bench

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/dataplane/shm"
)

// CheckRoom refuses a segment that would leave the machine short of memory.
func CheckRoom(size int) error {
	const spare = 1 << 30
	if room := shm.Room(); room < int64(size)+spare {
		return fmt.Errorf("memory is short: a segment of %s needs that and %s to spare, but %s is free: free some",
			humanize.IBytes(uint64(size)), humanize.IBytes(spare), humanize.IBytes(uint64(room)))
	}
	return nil
}

// largeSegment times the export of a segment, its import, two passes each of puts
// and of gets over the whole of it, and the closing. A first pass has a new import.
func largeSegment(size int) scenario {
	return scenario{
		unit: BytesPerSecond, setup: time.Duration(size>>30) * time.Minute,
		serve: func(ctx context.Context, c *weft.Client, ready func()) error { return serveOwner(ctx, c, size, ready) },
		probe: func(ctx context.Context, r *role) (Result, error) { return probeSegment(ctx, r.client) },
	}
}

// serveOwner exports the segment at the first call, and closes it at the second.
func serveOwner(ctx context.Context, c *weft.Client, size int, ready func()) error {
	if err := CheckRoom(size); err != nil {
		return err
	}
	var segment *weft.Segment
	return serveHandler(ctx, c, func(_ context.Context, r *weft.Request) {
		var err error
		if segment == nil {
			segment, err = c.Export(ctx, segmentName, int64(size))
		} else {
			err = segment.Close()
		}
		if err != nil {
			_ = r.Fail(err) // it fails only if the driver has gone
		}
	}, ready)
}

// A stopwatch keeps the figures of the steps of a case.
type stopwatch map[Detail]Figure

func (s stopwatch) time(step Detail, do func() error) error {
	start := time.Now()
	err := do()
	s[step] = Figure{float64(time.Since(start)), Nanoseconds}
	return err
}

func probeSegment(ctx context.Context, c *weft.Client) (Result, error) {
	owner, err := c.Dial(ctx, serverName, &weft.DialOptions{Wait: true})
	if err != nil {
		return Result{}, err
	}
	steps, name := stopwatch{}, owner.Node()+"/"+segmentName
	callOwner := func() error { return owner.Call(ctx, &weft.Message{Type: callType}, nil) }
	if err := steps.time(Export, callOwner); err != nil {
		return Result{}, err
	}
	for _, passes := range [][]pass{
		{{FirstPut, true, 0}, {SteadyPut, true, 1}},
		{{FirstGet, false, 1}, {SteadyGet, false, 1}},
	} {
		if err := steps.visit(ctx, c, name, passes); err != nil {
			return Result{}, err
		}
	}
	err = steps.time(Close, callOwner)
	return Result{Value: steps[SteadyPut].Value, Details: steps}, err
}

// A pass puts a generation's bytes all over the segment, or gets and checks them.
type pass struct {
	name       Detail
	put        bool
	generation uint32
}

// visit imports the segment, makes the passes, and closes the import.
func (s stopwatch) visit(ctx context.Context, c *weft.Client, name string, passes []pass) error {
	var segment *weft.Import
	if err := s.time(Import, func() (err error) {
		segment, err = c.Import(ctx, name, nil)
		return err
	}); err != nil {
		return err
	}
	for _, p := range passes {
		took, err := p.traverse(ctx, segment)
		if err != nil {
			return err
		}
		s[p.name] = Figure{math.Round(float64(segment.Size()) / took.Seconds()), BytesPerSecond}
	}
	return s.time(CloseImport, segment.Close)
}

// traverse returns the time spent in the transfers.
func (p pass) traverse(ctx context.Context, segment *weft.Import) (took time.Duration, err error) {
	buffer, err := segment.Alloc(transferBytes)
	if err != nil {
		return 0, err
	}
	defer buffer.Close()
	piece, want, transfer := buffer.Bytes(), make([]byte, transferBytes), segment.Get
	if p.put {
		want, transfer = piece, segment.Put
	}
	fill(want, p.generation)
	for offset := int64(0); offset < segment.Size(); offset += transferBytes {
		stamp(want, uint64(offset))
		start := time.Now()
		if err := transfer(ctx, piece, offset); err != nil {
			return 0, err
		}
		took += time.Since(start)
		if !bytes.Equal(piece, want) {
			return 0, fmt.Errorf("the get at offset %d returned the wrong bytes", offset)
		}
	}
	return took, nil
}
