package weft_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/weftfabric/weft"
)

// A writer is made a reader, and is then shut out.
func ExampleSegment_Republish() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	segment := must(n1.Export(ctx, "ledger", 5, "rw:node=n2"))
	ledger := must(n2.Import(ctx, "n1/ledger", nil))
	check(ledger.Put(ctx, []byte("final"), 0))

	check(segment.Republish(ctx, "read:node=n2"))
	fmt.Println(errors.Is(ledger.Put(ctx, []byte("fraud"), 0), weft.ErrRevoked))
	text := make([]byte, 5)
	check(ledger.Get(ctx, text, 0))
	fmt.Println(string(text))

	check(segment.Unpublish(ctx))
	fmt.Println(errors.Is(ledger.Get(ctx, text, 0), weft.ErrRevoked))
	// Output:
	// true
	// final
	// true
}

// The next edition is built apart, and then takes the place of the first.
func ExampleSegment_Rebind() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	segment := must(n1.Export(ctx, "prices", 6, "read:*"))
	copy(segment.Bytes(), "monday")
	prices := must(n2.Import(ctx, "n1/prices", nil))

	next := must(n1.Create(segment.Size(), nil))
	copy(next.Bytes(), "friday")
	check(segment.Rebind(ctx, next))

	text := make([]byte, 6)
	check(prices.Get(ctx, text, 0))
	fmt.Println(string(text))
	// Output: friday
}

func ExampleImport_PutSpans() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	segment := must(n1.Export(ctx, "fields", 8))
	copy(segment.Bytes(), "........")

	done, err := must(n2.Import(ctx, "n1/fields", nil)).PutSpans(ctx, []weft.Span{
		{Offset: 0, Data: []byte("ab")},
		{Offset: 4, Data: []byte("cd")},
		{Offset: 7, Data: []byte("too long")},
		{Offset: 2, Data: []byte("ef")},
	})
	fmt.Println(done, errors.Is(err, weft.ErrOutOfRange), string(segment.Bytes()))
	// Output: 2 true ab..cd..
}

// Two gets are under way at once, straight into a buffer.
func ExampleImport_StartGet() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	const half = 1 << 20
	segment := must(n1.Export(ctx, "tensor", 2*half))
	segment.Bytes()[0], segment.Bytes()[half] = 1, 2

	tensor := must(n2.Import(ctx, "n1/tensor", nil))
	buffer := must(tensor.Alloc(2 * half))
	defer buffer.Close()
	low, high := buffer.Bytes()[:half], buffer.Bytes()[half:]
	first, second := tensor.StartGet(ctx, low, 0), tensor.StartGet(ctx, high, half)
	check(errors.Join(first.Wait(ctx), second.Wait(ctx)))

	fmt.Println(low[0], high[0])
	// Output: 1 2
}

// The owner and an importer draw tickets from one counter.
func ExampleAtomic() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	own := must(must(n1.Export(ctx, "tickets", 8)).Uint64(0))
	remote := must(n2.Import(ctx, "n1/tickets", nil)).Uint64(0)

	fmt.Println(own.Add(1), must(remote.Add(ctx, 1)), own.Add(1))
	fmt.Println(must(remote.CompareAndSwap(ctx, 3, 0)), own.Load())
	// Output:
	// 1 2 3
	// 3 0
}

func ExampleImport_PutAndSignal() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	segment := must(n1.Export(ctx, "slot", 4))

	go func() {
		check(segment.WaitSignal(ctx)) // the data has landed
		fmt.Println("n1 has", string(segment.Bytes()))
		check(segment.Signal())
	}()

	slot := must(n2.Import(ctx, "n1/slot", nil))
	check(slot.PutAndSignal(ctx, []byte("work"), 0))
	check(slot.WaitSignal(ctx))
	fmt.Println("n2 may use the slot again")
	// Output:
	// n1 has work
	// n2 may use the slot again
}

// The owner's writer also watches for an admin's revocation, so that nothing
// writes while Unpublish moves the memory.
func ExampleSegment_Revoked() {
	ctx := context.Background()
	n1 := attachTo("n1")
	defer n1.Close()
	segment := must(n1.Export(ctx, "counter", 1, "read:*"))

	for range 3 {
		select {
		case <-segment.Revoked():
			check(segment.Unpublish(ctx))
		default:
			segment.Bytes()[0]++
		}
	}
	fmt.Println(segment.Bytes()[0])
	// Output: 3
}

// An import is an io.ReaderAt and an io.WriterAt, so code for files works on it.
func ExampleImport_ReadAt() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	copy(must(n1.Export(ctx, "notice", 7)).Bytes(), "to let\n")

	notice := must(n2.Import(ctx, "n1/notice", nil))
	must(io.Copy(os.Stdout, io.NewSectionReader(notice, 0, notice.Size())))
	// Output: to let
}
