package config_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func (f fabric) publishes(node string) bool {
	return slices.ContainsFunc(must.Get(f.Admin.Entries(f.ctx, weftv1.EntryKind_ENTRY_KIND_SEGMENT)), func(e *weftv1.Entry) bool { return e.GetNode() == node })
}

func TestDisableAndEnable(t *testing.T) {
	f := start(t, fabrictest.Options{Nodes: 3})
	n := f.exporters()
	untouched, to, from, id := f.use(n[1], "n2"), f.use(n[1], "n3"), f.use(n[3], "n2"), f.node("n3").GetId()
	fabrictest.Eventually(t, "n3's segment to be listed", func() bool { return f.publishes("n3") })

	f.refuses("node disable n9", "", `"n9" is not a member`)
	f.prints("node disable n3", "", "! shuts out node n3")
	if state := f.node("n3").GetState(); state != weftv1.NodeState_NODE_STATE_DISABLED || f.publishes("n3") {
		t.Errorf("n3 is %v, and has entries: %v", state, f.publishes("n3"))
	}
	f.ends(to)
	f.ends(from)
	f.forbids(n[1], "n3", "weft node enable n3")
	f.awaitLog(3, "n3 is disabled")
	f.forbids(n[3], "n1", "weft node enable n3")
	f.works(f.use(n[3], "n3"))
	f.prints("node disable n3", "", "no change")

	f.prints("node enable n3", "", "- member n3 disabled")
	fabrictest.Eventually(t, "n3's segment to be listed again", func() bool { return f.publishes("n3") })
	f.works(f.use(n[1], "n3"))
	f.works(untouched)
	if again := f.node("n3").GetId(); again != id {
		t.Errorf("n3's id went from %d to %d", id, again)
	}
	f.awaitAudit("node.disable", done)
	f.awaitAudit("node.enable", done)
}

func TestARemovedNodeStaysOut(t *testing.T) {
	f := start(t, fabrictest.Options{Nodes: 3})
	n := f.exporters()
	held := f.use(n[3], "n1")
	fabrictest.Eventually(t, "n3's segment to be listed", func() bool { return f.publishes("n3") })
	f.Node(2).Terminate(t) // It learns of the removal when it returns.

	f.prints("node remove n3", "", "+ removed n3")
	f.ends(held)
	f.prints(apply, "join: open\npartitions: [{name: unrelated}]", "revision 2")
	f.Node(3).Terminate(t)
	logged := len(f.Node(3).Log())
	f.Node(3).Restart(t)
	fabrictest.Eventually(t, "n3 to be refused", func() bool { return strings.Contains(f.Node(3).Log()[logged:], "remov") })
	if f.node("n3") != nil || f.publishes("n3") {
		t.Errorf("n3 is listed as %v, and has entries: %v", f.node("n3"), f.publishes("n3"))
	}
	f.awaitAudit("node.remove", done)

	f.Node(2).Restart(t)
	fabrictest.Eventually(t, "n2 to store the removal", func() bool {
		return strings.Contains(string(must.Get(os.ReadFile(filepath.Join(f.Node(2).StateDir(), "config.json")))), `"n3"`)
	})
	f.Controller.Kill()
	for node := 1; node <= 2; node++ {
		f.Node(node).Kill()
		f.Node(node).Restart(t)
		f.forbids(f.attach(node), "n3", "n3 was removed")
	}
}

func TestOnlyListedMembersJoin(t *testing.T) {
	f := start(t, fabrictest.Options{Nodes: 2})
	n := f.exporters()
	held := f.use(n[1], "n2")
	f.prints(apply, "join: listed\nmembers: [{name: n1}]", "! shuts out node n2")
	f.ends(held)
	f.forbids(n[1], "n2", "weft node add n2")

	f.AddNode(t)
	f.awaitLog(3, "only listed members may join")
	f.prints("node add n3 --id 30", "", "+ member n3: id 30")
	f.prints("node add n2", "", "+ member n2: id 31")
	f.AwaitUp(t)
	fabrictest.Eventually(t, "n2's segment to be listed again", func() bool { return f.publishes("n2") })
	f.works(f.use(n[1], "n2"))
	if id := f.node("n3").GetId(); id != 30 {
		t.Errorf("n3 joined with id %d", id)
	}
}

func TestEndingASession(t *testing.T) {
	f := start(t, fabrictest.Options{Nodes: 3})
	n := f.exporters()
	held, untouched := f.use(n[1], "n2"), f.use(n[1], "n3")
	fabrictest.Eventually(t, "both sessions to list their route", func() bool {
		return strings.Count(f.prints("session list -o json", "", ""), `"route": "tcp"`) == 2
	})
	f.refuses("session end n2 n3", "", "no live session")
	f.prints("session end n2 n1", "", "of n1 and n2")
	f.ends(held)
	f.works(untouched)
	f.works(f.use(n[1], "n2"))
	f.awaitAudit("session.end", done)
}
