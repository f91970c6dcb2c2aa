package commands

import (
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
)

type item struct {
	Name, Type, Node string
	Peer             string `json:"node_b"`
}

func TestFiltersNarrowTheLists(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 2, AgentFlags: map[string][]string{"n2": {"--label", "zone=b"}}})
	n1, n2 := f.Node(1), f.Node(2)
	list := func(args string) (names []string) {
		for _, i := range decode[[]item](t, n1.Run(t, append(strings.Fields(args), "-o", "json")...)) {
			names = append(names, i.Name+i.Peer)
		}
		return names
	}
	for i, name := range []string{"a1", "a2", "b1"} {
		export(t, []*fabrictest.Node{n1, n2, n2}[i], name)
		fabrictest.Eventually(t, "the event", func() bool { return len(list("events --type publish")) == i+1 })
	}
	n1.Run(t, "segment", "get", "n2/a2", "--length", "1")
	fabrictest.Eventually(t, "the session", func() bool { return len(list("session list --state up")) == 1 })
	for args, want := range map[string]string{
		"node list -l zone=b":                   "n2",
		"node list --prefix n1 --state up":      "n1",
		"node list --state down":                "",
		"session list --node n1":                "n2",
		"session list --node n3":                "",
		"session list --state down":             "",
		"segment list --prefix a":               "a1 a2",
		"segment list --node n2":                "a2 b1",
		"segment list -n other":                 "",
		"events --type publish --node n1":       "a1",
		"events --type publish --last 2":        "a2 b1",
		"events --type publish,revoke --last 9": "a1 a2 b1",
	} {
		if got := list(args); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("weft %s lists %q, want %q", args, got, want)
		}
	}

	follow := n1.Start(t, "events", "--follow", "--type", "publish", "--node", "n2", "--last", "1", "-o", "json")
	first := decode[item](t, follow.Stdout.Line(t))
	export(t, n1, "elsewhere")
	export(t, n2, "later")
	if second := decode[item](t, follow.Stdout.Line(t)); first.Name != "b1" || second.Name != "later" {
		t.Errorf("followed %+v and %+v", first, second)
	}
}

func TestStatusNamesADeadNodeAndTheRemedy(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 2})
	type problem struct{ Kind, Node, Summary, Remedy string }
	type report struct {
		Health   string
		Counts   map[string]int
		Problems []problem
	}
	var status report
	await := func(health string) {
		fabrictest.Eventually(t, "the fabric to be "+health, func() bool {
			status = decode[report](t, f.Node(1).Run(t, "status", "-o", "json"))
			return status.Health == health && (health == "ok" || status.Counts["nodes_down"] == 1)
		})
	}
	if await("ok"); status.Counts["nodes_up"] != 2 || status.Problems == nil || len(status.Problems) > 0 {
		t.Errorf("got %+v", status)
	}
	f.Node(2).Kill()
	await("critical")
	i := slices.IndexFunc(status.Problems, func(p problem) bool { return p.Kind == "node-down" && p.Node == "n2" })
	text := f.Node(1).Run(t, "status")
	if down := decode[[]struct{ Name, Reason string }](t, f.Node(1).Run(t, "node", "list", "--state", "down", "-o", "json")); len(down) != 1 || down[0].Reason == "" {
		t.Errorf("the nodes that are down are %+v", down)
	}
	if i < 0 || !strings.Contains(text, "1 up, 1 down") || !strings.Contains(text, "remedy: "+status.Problems[i].Remedy) {
		t.Errorf("got %+v and\n%s", status, text)
	}
}
