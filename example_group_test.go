package weft_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"

	"github.com/weftfabric/weft"
)

// Two members each write into the other's segment, and meet at a barrier before
// they read their own. Each would usually be a process.
func ExampleClient_Join() {
	ctx := context.Background()
	var members sync.WaitGroup
	for rank, node := range []string{"n1", "n2"} {
		members.Go(func() {
			client := attachTo(node)
			defer client.Close()
			inbox := must(client.Export(ctx, "ring-inbox", 2))
			group := must(client.Join(ctx, "ring", 2, &weft.JoinOptions{Rank: &rank, Segment: inbox}))

			next := must(group.Import(ctx, (group.Rank()+1)%group.Size(), nil))
			check(next.Put(ctx, []byte(client.Node()), 0))
			check(group.Barrier(ctx))
			fmt.Printf("rank %d heard from %s\n", group.Rank(), inbox.Bytes())
		})
	}
	members.Wait()
	// Unordered output:
	// rank 0 heard from n2
	// rank 1 heard from n1
}

// joinPair returns ranks 0 and 1 of a new group.
func joinPair(ctx context.Context, n1, n2 *weft.Client) (a, b *weft.Group) {
	var joining sync.WaitGroup
	joining.Go(func() { a = must(n1.Join(ctx, "pair", 2, &weft.JoinOptions{Rank: new(0)})) })
	b = must(n2.Join(ctx, "pair", 2, nil))
	joining.Wait()
	return a, b
}

// Names catch members that are out of step, and the next barrier works.
func ExampleGroup_Notify() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	a, b := joinPair(ctx, n1, n2)

	check(a.Notify(weft.BarrierNamed(1)))
	check(b.Notify(weft.BarrierNamed(2)))
	_, errA := a.Wait(ctx, weft.BarrierNamed(1))
	_, errB := b.Wait(ctx, weft.BarrierNamed(2))
	fmt.Println("mismatch:", errors.Is(errA, weft.ErrMismatch), errors.Is(errB, weft.ErrMismatch))

	check(a.Notify(weft.BarrierNamed(77)))
	check(b.Notify(weft.BarrierAnonymous))
	// Work that does not depend on the others goes here.
	fmt.Println("agreed:", must(b.Wait(ctx, weft.BarrierAnonymous)))
	// Output:
	// mismatch: true true
	// agreed: 77
}

func ExampleGroup_Exit() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	a, b := joinPair(ctx, n1, n2)

	check(b.Exit(3))
	if gone, ok := errors.AsType[*weft.MemberError](a.Barrier(ctx)); ok {
		fmt.Printf("rank %d on %s exited with code %d\n", gone.Rank, gone.Node, gone.ExitCode)
	}
	// Output: rank 1 on n2 exited with code 3
}

func ExampleClient_Nodes() {
	ctx := context.Background()
	client := attachTo("n1")
	defer client.Close()

	fmt.Println(must(client.Nodes(ctx, weft.Selector{Is: weft.TraitCompute, Not: weft.TraitSelf})))
	fmt.Println(must(client.CountNodes(ctx, weft.Selector{Labels: map[string]string{"zone": "moon"}})))
	// Output:
	// [n2]
	// 0
}

// A cast to every node, of which only n2 listens.
func ExampleClient_Cast() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	bulletin := must(n2.Listen(ctx, "bulletin", nil))

	sent, err := n1.Cast(ctx, weft.Selector{}, "bulletin", &weft.Message{Body: []byte("reload")}, nil)
	cast, some := errors.AsType[*weft.CastError](err)
	if !some {
		log.Fatal("expected a failure for n1 alone, and got ", err)
	}
	fmt.Println("nobody listens on n1:", errors.Is(cast.Failed["n1"], weft.ErrNotFound))
	check(cast.Failed["n2"])
	fmt.Printf("%v got %s\n", sent, must(bulletin.Recv(ctx, weft.Match{})).Body)
	// Output:
	// nobody listens on n1: true
	// [n2] got reload
}
