package groups_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/wefttest"
)

func TestSelectorsAndACastWithANodeDown(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 4, AgentFlags: map[string][]string{
		"n1": {"--label=zone=a"},
		"n2": {"--label=zone=a", "--label=weft/role=relay"},
		"n3": {"--label=zone=b", "--label=weft/role=spare"},
		"n4": {"--label=zone=b", "--label=weft/role=other"},
	}})
	ctx, client := fabrictest.Context(t), wefttest.Attach(t, f.Node(2))
	// Ids follow the order of admission, which need not be that of the names.
	byID, err := client.Nodes(ctx, weft.Selector{})
	if err != nil {
		t.Fatal(err)
	}
	picks := func(selector weft.Selector, want string) {
		t.Helper()
		nodes, err := client.Nodes(ctx, selector)
		count, countErr := client.CountNodes(ctx, selector)
		slices.Sort(nodes)
		if err != nil || countErr != nil || strings.Join(nodes, " ") != want || count != len(nodes) {
			t.Errorf("%+v picks %v (%v) and counts %d (%v), want %q", selector, nodes, err, count, countErr, want)
		}
	}
	picks(weft.Selector{}, "n1 n2 n3 n4")
	picks(weft.Selector{Is: weft.TraitSelf}, "n2")
	picks(weft.Selector{Is: weft.TraitNeighbour}, "n1 n3 n4")
	picks(weft.Selector{Is: weft.TraitOrigin}, byID[0])
	picks(weft.Selector{Is: weft.TraitCompute}, "n1 n4")
	picks(weft.Selector{Not: weft.TraitCompute | weft.TraitSelf}, "n3")
	picks(weft.Selector{Labels: map[string]string{"zone": "b"}, Is: weft.TraitCompute}, "n4")
	picks(weft.Selector{Labels: map[string]string{"zone": "a", "weft/role": "relay"}}, "n2")
	picks(weft.Selector{Labels: map[string]string{"absent": ""}}, "")

	f.Node(4).Kill()
	fabrictest.Eventually(t, "n4 to be marked down", func() bool {
		down, _ := client.CountNodes(ctx, weft.Selector{Not: weft.TraitUp})
		return down == 1
	})
	picks(weft.Selector{Is: weft.TraitNeighbour}, "n1 n3")
	if _, err := wefttest.Attach(t, f.Node(1)).Listen(ctx, "news", nil); err != nil {
		t.Fatal(err)
	}
	sent, err := client.Cast(ctx, weft.Selector{Is: weft.TraitCompute}, "news", &weft.Message{}, nil)
	cast, typed := errors.AsType[*weft.CastError](err)
	if !slices.Equal(sent, []string{"n1"}) || !typed || len(cast.Failed) != 1 || !errors.Is(cast.Failed["n4"], weft.ErrUnreachable) {
		t.Fatalf("the cast went to %v with error %v", sent, err)
	}
}
