//go:build rdma

package rdma_test

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/must"
)

// The suite's peers send each other far more than this.
const conformanceBytes = 64 << 20

// Peers on one host use no link, and what the library allocates does not depend on
// one, so only those are left out. The property tests draw fewer cases, since the
// guest is slow.
func TestConformanceOverRDMA(t *testing.T) {
	suite := exec.CommandContext(t.Context(), os.Getenv("RDMA_LAB_CONFORMANCE"), "-test.v", "-test.skip=/same-host|AllocatesNothing", "-test.parallel=1", "-rapid.checks=20", "-test.timeout=20m")
	suite.Env = append(os.Environ(), "CONFORMANCE_RDMA=require")
	firstDevice(t).carries(conformanceBytes, func() {
		var out strings.Builder
		suite.Stdout = io.MultiWriter(&out, t.Output())
		suite.Stderr = suite.Stdout
		must.OK(t, suite.Run())
		if text := out.String(); !strings.Contains(text, "/cross-host") || strings.Contains(text, "--- SKIP") {
			t.Fatal("the suite left tests out")
		}
	})
}
