// Halo spreads heat over a plate that is cut into strips, one for each process.
// At every step a process puts its edge rows into its neighbours' segments, and
// works on its inner rows while the barrier runs. Rank 0 then checks the result
// against that of one process. Start it -size times, on any nodes:
//
//	for i in 1 2 3 4; do go run ./examples/halo -size 4 & done; wait
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/weftfabric/weft"
)

const (
	stripRows = 16
	columns   = 64
	rowBytes  = columns * 8
	// A segment has two pairs of halo rows and then the finished strip. Steps use
	// the pairs in turn, since a neighbour may be one step ahead.
	stripOffset  = 4 * rowBytes
	segmentBytes = stripOffset + stripRows*rowBytes
)

// The sides of a strip.
const (
	top = iota
	bottom
)

func haloOffset(step, side int) int64 { return int64(step%2*2+side) * rowBytes }

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	flags := flag.NewFlagSet("halo", flag.ExitOnError)
	name := flags.String("group", "halo", "the group's name")
	size := flags.Int("size", 4, "how many processes there are")
	steps := flags.Int("steps", 100, "how many steps to take")
	_ = flags.Parse(args) // it exits on an error

	ctx := context.Background()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	segment, err := client.Export(ctx, "halo-"+rand.Text(), segmentBytes)
	if err != nil {
		return err
	}
	group, err := client.Join(ctx, *name, *size, &weft.JoinOptions{Segment: segment})
	if err != nil {
		return err
	}
	if err := work(ctx, group, segment, *steps); err != nil {
		return errors.Join(err, group.Exit(1))
	}
	return nil
}

func work(ctx context.Context, group *weft.Group, segment *weft.Segment, steps int) error {
	strip, err := solve(ctx, group, segment, steps)
	if err != nil {
		return err
	}
	copy(segment.Bytes()[stripOffset:], encode(strip...))
	if err := group.Barrier(ctx); err != nil {
		return err
	}
	if group.Rank() == 0 {
		if err := check(ctx, group, steps); err != nil {
			return err
		}
		fmt.Printf("%d processes agree with one, bit for bit, after %d steps\n", group.Size(), steps)
	}
	return group.Barrier(ctx) // keeps every segment until rank 0 has read it
}

// neighbour is the member beyond one side of this member's strip.
type neighbour struct {
	segment *weft.Import
	// It is sent row edge, and sends row halo.
	side, edge, halo int
}

func solve(ctx context.Context, group *weft.Group, segment *weft.Segment, steps int) (plate, error) {
	var neighbours []neighbour
	for rank, n := range map[int]neighbour{
		group.Rank() - 1: {side: top, edge: 1, halo: 0},
		group.Rank() + 1: {side: bottom, edge: stripRows, halo: stripRows + 1},
	} {
		if rank >= 0 && rank < group.Size() {
			var err error
			if n.segment, err = group.Import(ctx, rank, nil); err != nil {
				return nil, err
			}
			neighbours = append(neighbours, n)
		}
	}
	first := group.Rank() * stripRows
	now, next := newPlate(first-1, first+stripRows+1, columns), newPlate(first-1, first+stripRows+1, columns)
	for step := range steps {
		for _, n := range neighbours {
			if err := n.segment.Put(ctx, encode(now[n.edge]), haloOffset(step, bottom-n.side)); err != nil {
				return nil, err
			}
		}
		if err := group.Notify(weft.BarrierNamed(uint32(step))); err != nil {
			return nil, err
		}
		for i := 2; i < stripRows; i++ {
			next.relax(now, i)
		}
		if _, err := group.Wait(ctx, weft.BarrierNamed(uint32(step))); err != nil {
			return nil, err
		}
		for _, n := range neighbours {
			if _, err := binary.Decode(segment.Bytes()[haloOffset(step, n.side):], binary.LittleEndian, now[n.halo]); err != nil {
				return nil, err
			}
		}
		next.relax(now, 1)
		next.relax(now, stripRows)
		now, next = next, now
	}
	return now[1 : stripRows+1], nil
}

func check(ctx context.Context, group *weft.Group, steps int) error {
	want := solveAlone(group.Size()*stripRows, columns, steps)
	got := make([]byte, stripRows*rowBytes)
	for rank := range group.Size() {
		theirs, err := group.Import(ctx, rank, nil)
		if err != nil {
			return err
		}
		if err := errors.Join(theirs.Get(ctx, got, stripOffset), theirs.Close()); err != nil {
			return err
		}
		if !bytes.Equal(got, encode(want[rank*stripRows:][:stripRows]...)) {
			return fmt.Errorf("the strip of rank %d differs from the result of one process", rank)
		}
	}
	return nil
}

func encode(rows ...[]float64) (data []byte) {
	for _, row := range rows {
		data, _ = binary.Append(data, binary.LittleEndian, row) // fails only for other types
	}
	return data
}
