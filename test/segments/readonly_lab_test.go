//go:build lab

package segments_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

// It needs root, to become another uid.
func TestLabAReaderOfAnotherUIDMapsBesideWritersAndCannotWrite(t *testing.T) {
	fabric := fabrictest.Start(t, fabrictest.Options{Nodes: 1})
	n := fabric.Node(1)
	for _, dir := range []string{string(fabric.Dir), filepath.Dir(n.Socket)} {
		must.OK(t, os.Chmod(dir, 0o711))
	}
	allow := []weft.Rule{"read:uid=65534", "rw:uid=65533"}
	intrude(t, n, export(t, n, pageBytes, allow...), allow, "mapped:", "65534")
	intrude(t, n, export(t, n, pageBytes, allow...), allow, "mapped: write mmap mprotect punch", "65533")
}
