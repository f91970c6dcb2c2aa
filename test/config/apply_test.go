package config_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	apply = "apply -f -"
	done  = weftv1.AuditOutcome_AUDIT_OUTCOME_DONE
)

func TestPartitionsAcrossReplicasAndARollback(t *testing.T) {
	f := start(t, fabrictest.Options{Nodes: 4, Controllers: 2})
	n := f.exporters()
	untouched, forbidden := f.use(n[2], "n1"), f.use(n[2], "n3")
	original := f.prints("config get", "", "join: open")

	const applySample = "apply -f ../../examples/fabric.yaml"
	f.prints(applySample+" --dry-run", "", "+ member n2 partition storage: limited")
	f.prints("config get", "", original)
	f.works(forbidden)

	f.prints(applySample, "", "revision 1 is enabled on 4 of 4")
	f.ends(forbidden)
	f.works(untouched)
	f.forbids(n[3], "n2", "n3 (storage=limited) and n2 (storage=limited) may not talk")
	f.works(f.use(n[3], "n1"))
	f.awaitAudit("config.apply", done)

	f.prints(applySample, "", "no change: revision 1")
	f.prints(apply, f.prints("config get", "", "n4"), "no change: revision 1")
	f.prints(apply, f.prints("config get -o json", "", `"n4"`), "no change: revision 1")
	f.refuses(apply, original, "made from revision 0, and revision 1 is enabled")
	f.refuses(apply, "members:\n  - name: n1\n    id: 77\n", fmt.Sprintf("stdin:3: members[0].id: node n1 has id %d", f.node("n1").GetId()))

	f.prints("config get --previous", "", original)
	f.prints("config rollback", "", "revision 2 is enabled")
	f.works(f.use(n[2], "n3"))
	f.works(untouched)
	f.awaitAudit("config.rollback", done)
}

func TestOnlyALiveAgentThatStaysHasAVeto(t *testing.T) {
	f := start(t, fabrictest.Options{Nodes: 3, Controllers: 2, AgentFlags: map[string][]string{"n2": {"--plaintext"}, "n3": {"--plaintext"}}})
	n := f.exporters()
	held := f.use(n[1], "n2")
	const encrypt = "links: {require_encryption: true}\n"
	f.refuses(apply, encrypt+"removed: [n2]", "rolled back, so nothing has changed: node n3: links.require_encryption is set")
	f.prints("config get", "", `revision: "0"`)
	f.works(held)

	f.Node(3).Stop(t)
	f.prints(apply, encrypt+"removed: [n2]", "revision 1 is enabled on 1 of")
	f.ends(held)
	f.Node(3).Resume()
	f.awaitLog(3, "runs with --plaintext")
	f.forbids(n[3], "n1", "runs with --plaintext")
}

func TestAControllerThatDiesInMidChangeLeavesNothingStuck(t *testing.T) {
	for name, replicas := range map[string]int{"another replica goes on": 2, "it restarts": 1} {
		t.Run(name, func(t *testing.T) {
			f := start(t, fabrictest.Options{Nodes: 2, Controllers: replicas, Etcd: 1})
			held := f.use(f.exporters()[1], "n2")
			etcd := f.etcd()
			f.Node(2).Stop(t) // The stage lasts for as long as it is waited for.
			doomed := f.spawn("node add lost --controller "+f.Controller.Address(), "")
			fabrictest.Eventually(t, "the stage to begin", func() bool { return etcd.has("/change/latest") })
			f.Controller.Kill()
			f.Node(2).Resume()
			doomed.ExitCode(t)
			if replicas == 1 {
				f.Controller.Restart(t)
			}
			f.prints("node add next", "", "is enabled")
			if etcd.has("/config/next") {
				t.Error("a staged configuration is left")
			}
			f.works(held)
		})
	}
}

func TestChangesAtOnceTakeTurns(t *testing.T) {
	f := start(t, fabrictest.Options{Nodes: 2, Controllers: 2})
	var adds []*fabrictest.Process
	for i := range 6 {
		adds = append(adds, f.spawn(fmt.Sprintf("node add x%d --controller %s", i, f.Controllers[i%2].Address()), ""))
	}
	for _, add := range adds {
		add.Succeed(t)
	}
	config := must.Get(f.Admin.Config(f.ctx, false))
	var ids []uint32
	for _, member := range config.GetMembers() {
		ids = append(ids, member.GetId())
	}
	if slices.Sort(ids); config.GetRevision() != 6 || !slices.Equal(ids, []uint32{3, 4, 5, 6, 7, 8}) {
		t.Errorf("the configuration is %v", config)
	}
}

func TestListedLabelsOverrideAnAgentsOwn(t *testing.T) {
	f := start(t, fabrictest.Options{Nodes: 2, AgentFlags: map[string][]string{"n2": {"--label=zone=a,rack=7"}}})
	owner, other := f.attach(1), f.attach(2)
	must.Get(owner.Export(f.ctx, "data", 8, "rw:label.zone=b,label.rack=7"))
	must.Get(other.Export(f.ctx, "data", 8, "rw:label.zone=b,label.rack=7"))
	f.forbids(other, "n1", "")
	f.prints("node add n2 --set-label zone=b", "", "+ member n2 label zone: b")
	fabrictest.Eventually(t, "the session's peer to see the label", func() bool {
		_, err := other.Import(f.ctx, "n1/data", nil)
		if err != nil && !errors.Is(err, weft.ErrPermission) {
			t.Fatal(err)
		}
		return err == nil
	})
	f.works(f.use(f.attach(2), "n2"))
	f.prints("node list", "", "rack=7,zone=b")
	if nodes := must.Get(owner.Nodes(f.ctx, weft.Selector{Labels: map[string]string{"zone": "b"}})); strings.Join(nodes, " ") != "n2" {
		t.Errorf("the label selects %v", nodes)
	}
}
