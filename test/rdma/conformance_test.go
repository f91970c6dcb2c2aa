//go:build rdma

package rdma_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// The suite's peers send each other far more than this.
const conformanceBytes = 64 << 20

var slow = regexp.MustCompile(`(?m)^--- PASS: \w+ \([1-9].*`)

// Peers on one host use no link, so only that placement is left out.
func TestConformanceOverRDMA(t *testing.T) {
	suite := exec.CommandContext(t.Context(), os.Getenv("RDMA_LAB_CONFORMANCE"), "-test.v", "-test.skip=/same-host", "-test.parallel=1", "-test.timeout=5m")
	suite.Env = append(os.Environ(), "CONFORMANCE_RDMA=require")
	firstDevice(t).carries(conformanceBytes, func() {
		out, err := suite.CombinedOutput()
		passed := strings.Count(string(out), "\n--- PASS")
		if err != nil || passed == 0 || strings.Contains(string(out), "--- SKIP") {
			t.Fatalf("the suite: %v\n%s", err, out)
		}
		t.Logf("%d tests passed; these took a second or more:\n%s", passed, strings.Join(slow.FindAllString(string(out), -1), "\n"))
	})
}
