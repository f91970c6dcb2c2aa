package fabrictest_test

import (
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

func TestACutBetweenTwoNodesSparesTheThird(t *testing.T) {
	f := fabrictest.Start(t, fabrictest.Options{Proxied: true, Controllers: 2, Etcd: 3})
	n1, n2, n3 := f.Node(1), f.Node(2), f.AddNode(t)
	f.AwaitUp(t)
	for _, passage := range []fabrictest.Passage{fabrictest.Refuse, fabrictest.BlackHole} {
		f.Between(n1, n2, passage)
		if n1.Start(t, "ping", "n2", "--count=1").ExitCode(t) == 0 {
			t.Errorf("a ping crossed passage %d", passage)
		}
		n3.Run(t, "ping", "n2", "--count=1")
		f.Between(n1, n2, fabrictest.Pass)
		fabrictest.Eventually(t, "a ping to cross", func() bool { return n1.Start(t, "ping", "n2", "--count=1").ExitCode(t) == 0 })
	}
}
