package weft_test

import (
	"context"
	"fmt"

	"github.com/weftfabric/weft"
)

// A name without its node is followed to wherever it is published next.
func ExampleReconnecting() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	segment := must(n1.Export(ctx, "prices", 100))

	prices := must(n1.ImportReconnecting(ctx, "prices", nil))
	defer prices.Close()
	var ended <-chan struct{}
	describe := func(m *weft.Import, reconnects uint64) error {
		fmt.Printf("%d bytes on %s after %d reconnects\n", m.Size(), m.Node(), reconnects)
		ended = m.Done()
		return nil
	}
	check(prices.Do(ctx, describe))

	check(segment.Close())
	<-ended
	must(n2.Export(ctx, "prices", 200))
	check(prices.Do(ctx, describe))
	// Output:
	// 100 bytes on n1 after 0 reconnects
	// 200 bytes on n2 after 1 reconnects
}
