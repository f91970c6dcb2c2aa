// Package segments_test shows what segments promise between separate processes.
package segments_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

var roles = map[string]fabrictest.Role{
	"victim": victim, "cramped": cramped, "intruder": intruder, "recorder": recorder, "adder": adder,
}

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Roles: roles, Shared: &fabrictest.Options{Nodes: 3}})
}

func node(k int) *fabrictest.Node { return fabrictest.Shared().Node(k) }

func export(t *testing.T, n *fabrictest.Node, size int64, allow ...weft.Rule) *weft.Segment {
	t.Helper()
	segment, err := wefttest.Attach(t, n).Export(fabrictest.Context(t), wefttest.UniqueName(), size, allow...)
	must.OK(t, err)
	return segment
}

func importOn(t *testing.T, n *fabrictest.Node, name string) *weft.Import {
	t.Helper()
	imported, err := wefttest.Attach(t, n).Import(fabrictest.Context(t), name, nil)
	must.OK(t, err)
	return imported
}

// importAsRole is a role's import, which lasts as long as its process.
func importAsRole(name string) (*weft.Import, error) {
	client, err := weft.Attach(context.Background(), nil)
	if err != nil {
		return nil, err
	}
	return client.Import(context.Background(), name, nil)
}

var stdin = bufio.NewReader(os.Stdin)

// pause has a role print a line, and wait for the test's proceed.
func pause(line ...any) {
	fmt.Println(line...)
	_, _ = stdin.ReadString('\n')
}

func proceed(t *testing.T, p *fabrictest.Process) {
	t.Helper()
	_, err := fmt.Fprintln(p.Stdin)
	must.OK(t, err)
}

func fill(p []byte, b byte) {
	for i := range p {
		p[i] = b
	}
}

// inodeAt returns the inode of the file whose mapping starts at memory.
func inodeAt(t *testing.T, memory []byte) string {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	must.OK(t, err)
	start := strings.TrimPrefix(fmt.Sprintf("%p-", memory), "0x")
	for line := range strings.Lines(string(maps)) {
		if strings.HasPrefix(line, start) {
			return strings.Fields(line)[4]
		}
	}
	t.Fatalf("no mapping starts at %p", memory)
	return ""
}
