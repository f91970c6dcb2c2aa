//go:build !rdma

package rdma

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
)

func testHardware() hardware { return newModel() }

func resourcesOf(_ *testing.T, h hardware) string {
	m := h.(*model)
	m.mu.Lock()
	defer m.mu.Unlock()
	return fmt.Sprintf("%d devices, %d queue pairs, %d keys", len(m.adapters), len(m.pairs), len(m.keys))
}

func TestOpenSaysHowToGetRDMA(t *testing.T) {
	if _, err := Open(Options{}); !fault.Has(err, fault.Invalid) || !strings.Contains(err.Error(), "-tags rdma") {
		t.Fatal(err)
	}
}
