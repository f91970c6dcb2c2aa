package routes_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

func TestNoRelayAndNeighbours(t *testing.T) {
	t.Parallel()
	f, ctx := start(t, fabrictest.Options{Nodes: 3, Proxied: true}, "n3"), fabrictest.Context(t)
	client, _ := f.export()
	_, err := f.attach(2).Listen(ctx, "inbox", nil)
	must.OK(t, err)
	picks := func(selector weft.Selector, want ...string) {
		t.Helper()
		if got, err := client.Nodes(ctx, selector); err != nil || !slices.Equal(got, want) {
			t.Errorf("%+v picks %v, %v; want %v", selector, got, err, want)
		}
	}
	f.setDirect(fabrictest.Refuse)
	picks(weft.Selector{Is: weft.TraitNeighbour}, "n3") // with no session
	f.setDirect(fabrictest.Pass)

	ordinary, err := client.Import(ctx, "n2/data", nil)
	must.OK(t, err)
	segment, err := client.Import(ctx, "n2/data", &weft.ImportOptions{NoRelay: true, Wait: true})
	must.OK(t, err)
	channel, err := client.Dial(ctx, "n2/inbox", &weft.DialOptions{NoRelay: true, Wait: true})
	must.OK(t, err)
	picks(weft.Selector{Is: weft.TraitNeighbour}, "n2", "n3")

	f.setDirect(fabrictest.Refuse)
	await(t, segment.Done())
	await(t, channel.Done())
	must.OK(t, ordinary.Put(ctx, []byte("relayed"), 0))
	picks(weft.Selector{Is: weft.TraitNeighbour}, "n3")
	picks(weft.Selector{Not: weft.TraitNeighbour}, "n1", "n2")
	_, importErr := client.Import(ctx, "n2/data", &weft.ImportOptions{NoRelay: true})
	_, dialErr := client.Dial(ctx, "n2/inbox", &weft.DialOptions{NoRelay: true})
	for i, err := range []error{segment.Err(), channel.Err(), importErr, dialErr} {
		if !errors.Is(err, weft.ErrUnreachable) {
			t.Errorf("error %d is %v", i, err)
		}
	}

	f.setDirect(fabrictest.Pass)
	again, err := client.Import(ctx, "n2/data", &weft.ImportOptions{NoRelay: true, Wait: true})
	must.OK(t, err)
	if again.Epoch() != ordinary.Epoch() {
		t.Errorf("the epoch went from %d to %d", ordinary.Epoch(), again.Epoch())
	}
}
