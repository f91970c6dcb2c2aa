//go:build !rdma

package rdma_test

import (
	"testing"

	"github.com/weftfabric/weft/internal/fabricconfig"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

const remedy = "-tags rdma"

func TestDefaultBuildRefusesRequireAndExplainsPrefer(t *testing.T) {
	t.Parallel()
	f := start(t, fabrictest.Options{})
	f.refusesRequire(remedy)
	_, imported := f.share(4096)
	f.setPolicy(fabricconfig.RDMAPrefer)
	f.awaitExcuse(remedy)
	must.OK(t, imported.Put(fabrictest.Context(t), []byte("still here"), 0))
}

func TestDefaultBuildSaysHowToGetRDMA(t *testing.T) {
	t.Parallel()
	dev := fabrictest.Spawn(t, fabrictest.Command(t, "dev", "--rdma", "--nodes=1", "--dir="+fabrictest.TempDir(t)))
	if dev.ExitCode(t) == 0 {
		t.Error("weft dev --rdma succeeded")
	}
	says(t, dev.Stderr.String(), "--rdma", remedy)
}
