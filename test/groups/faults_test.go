package groups_test

import (
	"errors"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/wefttest"
)

// Of eight members, 3 and 5 have no link with 0.
var eight = []int{1, 2, 3, 1, 2, 3, 1, 2}

func TestAKilledMemberIsNamedToAll(t *testing.T) {
	t.Parallel()
	all := form(t, fabrictest.Shared(), eight...)
	all.tell("barriers 3").expect(t, "ok")
	all.tell("barriers 1000000000")
	all[0].Kill()
	all.except(0).expect(t, "lost 0 on n1 with -1:")
}

func TestAnExitCodeReachesAll(t *testing.T) {
	t.Parallel()
	all := form(t, fabrictest.Shared(), eight...)
	all.tell("barriers 20")
	all[:1].tell("exit 7")
	all.expect(t, "ok") // its last barrier holds for the others too
	all.except(0).tell("barriers 1").tell("exit 1").expect(t, "lost 0 on n1 with 7:")
}

func TestClosingTheClientIsAnExitWithZero(t *testing.T) {
	t.Parallel()
	all := form(t, fabrictest.Shared(), 1, 1, 2)
	all[:1].tell("detach")
	all.except(0).tell("barriers 1").expect(t, "lost 0 on n1 with 0:")
}

func TestAKilledJoinerFreesItsRank(t *testing.T) {
	t.Parallel()
	f := fabrictest.Shared()
	first := waiting(t, f.Node(1), 3, 0)
	waiting(t, f.Node(2), 3, 1).Kill()
	// Another size is refused only while somebody waits.
	first.Kill()
	client := wefttest.Attach(t, f.Node(3))
	fabrictest.Eventually(t, "both places to be freed", func() bool {
		_, err := client.Join(fabrictest.Context(t), t.Name(), 1, nil)
		if err != nil && !errors.Is(err, weft.ErrMismatch) {
			t.Fatal(err)
		}
		return err == nil
	})
	form(t, f, 1, 2, 3).tell("barriers 1").expect(t, "ok")
}

func TestAJoinerKilledAsTheGroupFormsFailsTheOthers(t *testing.T) {
	t.Parallel()
	f := fabrictest.Shared()
	victim := waiting(t, f.Node(1), 2, 0)
	victim.Freeze(t)
	other := join(t, f.Node(2), 2, 1)
	client := wefttest.Attach(t, f.Node(3))
	fabrictest.Eventually(t, "the group to form", func() bool {
		_, err := client.Join(fabrictest.Context(t), t.Name(), 1, nil)
		return err == nil
	})
	victim.Kill()
	other.Stdout.Expect(t, "lost 0 on n1 with -1:")
}

func TestBarriersAndLossesNeedNoController(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 3})
	all := form(t, f, 1, 2, 3, 1, 2)
	f.Controller.Kill()
	all.tell("barriers 50").expect(t, "ok")

	_, err := wefttest.Attach(t, f.Node(1)).Join(fabrictest.Context(t), "late", 1, nil)
	if !errors.Is(err, weft.ErrUnreachable) {
		t.Fatalf("a join with no controller gave %v", err)
	}
	all.tell("barriers 50").expect(t, "ok")

	f.Node(3).Kill() // for good
	all.tell("barriers 1")
	all.except(2).expect(t, "lost 2 on n3 with -1:")
	all[2].Stdout.Expect(t, "lost")
}

func TestAGroupOnOneHostOutlastsItsAgent(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1})
	all := form(t, f, 1, 1, 1)
	f.Node(1).Kill()
	all.tell("barriers 50").expect(t, "ok")
	all.tell("barriers 500")
	f.Node(1).Restart(t)
	all.expect(t, "ok")
	all[1].Kill()
	all.except(1).tell("barriers 1").expect(t, "lost 1 on n1 with -1:")
}

func TestAWaitingJoinerOutlastsRestarts(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1})
	first := waiting(t, f.Node(1), 2, 0)
	f.Node(1).Restart(t)
	all := members{first, join(t, f.Node(1), 2, 1)}
	all.expect(t, "ok")

	first = waiting(t, f.Node(1), 2, 0)
	f.Controller.Restart(t)
	f.AwaitUp(t)
	all = members{first, join(t, f.Node(1), 2, 1)}
	all.expect(t, "ok")
	all.tell("barriers 1").expect(t, "ok")
}
