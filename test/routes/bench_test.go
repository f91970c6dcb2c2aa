package routes_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

// BenchmarkCutLink measures from the cut of a direct link to the completion of a
// put through a relay. The link has just carried a put, which is the worst case
// for noticing silence.
func BenchmarkCutLink(b *testing.B) {
	for name, cut := range map[string]fabrictest.Passage{"silent": fabrictest.BlackHole, "reset": fabrictest.Refuse} {
		b.Run(name, func(b *testing.B) {
			// A path that fails sooner is held, which would spare the relay its wait.
			const proven = 5100 * time.Millisecond
			f := start(b, fabrictest.Options{Nodes: 3, Proxied: true}, "n3")
			client, _ := f.export()
			segment, err := client.Import(b.Context(), "n2/data", nil)
			must.OK(b, err)
			var took []time.Duration
			for b.Loop() {
				f.awaitRoute(direct)
				time.Sleep(proven)
				must.OK(b, segment.Put(b.Context(), []byte{1}, 0))
				cutAt := time.Now()
				f.setDirect(cut)
				must.OK(b, segment.Put(b.Context(), []byte{2}, 0))
				took = append(took, time.Since(cutAt))
				f.awaitRoute("n3")
				f.setDirect(fabrictest.Pass)
			}
			slices.Sort(took)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
			b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
		})
	}
}
