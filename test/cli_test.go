package test

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

func writeFile(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "a file")
	must.OK(t, os.WriteFile(path, data, 0o600))
	return path
}

func export(t *testing.T, node *fabrictest.Node, args ...string) {
	node.Start(t, append([]string{"segment", "export"}, args...)...).Stdout.Expect(t, "ready")
}

func TestSegmentCommandsMoveAFile(t *testing.T) {
	n1, n2 := fabrictest.Shared().Node(1), fabrictest.Shared().Node(2)
	data := wefttest.Noise(1, 5<<20+7)
	export(t, n1, "file", "--file", writeFile(t, data))
	for _, node := range []*fabrictest.Node{n1, n2} {
		if got := node.Run(t, "segment", "get", "file"); got != string(data) {
			t.Errorf("%s read %d other bytes", node.Name(), len(got))
		}
	}
	n2.Run(t, "segment", "put", "n1/file", "--offset", "1k", writeFile(t, []byte("patch")))
	if got := n1.Run(t, "segment", "get", "n1/file", "--offset", "1023", "--length", "7"); got != string(data[1023:1024])+"patch"+string(data[1029:1030]) {
		t.Errorf("around the put there is %q", got)
	}
	if !slices.Contains(list(t, n2, "segment", "list"), row{Node: "n1", Name: "file", Size: int64(len(data))}) {
		t.Error("the segment is not listed")
	}
}

func TestSendReachesRecv(t *testing.T) {
	n1, n2 := fabrictest.Shared().Node(1), fabrictest.Shared().Node(2)
	receiver := n1.Start(t, "recv", "inbox", "--count", "3", "--event", "7", "--type", "0x3")
	receiver.Stderr.Expect(t, "ready")
	bodies := [][]byte{[]byte("short"), nil, wefttest.Noise(2, 20<<20)}
	for i, body := range bodies {
		[]*fabrictest.Node{n1, n2, n2}[i].Run(t, "send", "n1/inbox", "--event", "7", "--type", "1", writeFile(t, body))
	}
	if got := receiver.Succeed(t); got != string(bytes.Join(bodies, nil)) {
		t.Errorf("recv wrote %d other bytes", len(got))
	}
}

func TestPingGetsReplies(t *testing.T) {
	if replies := list(t, fabrictest.Shared().Node(1), "ping", "n2", "--count", "2"); len(replies) != 2 || replies[1].Node != "n2" {
		t.Errorf("got %+v", replies)
	}
}

func TestBadInputGetsOneLineThatNamesTheCause(t *testing.T) {
	n1, n2 := fabrictest.Shared().Node(1), fabrictest.Shared().Node(2)
	export(t, n1, "small", "--size", "16", "--allow", "read:node=n2")
	existing := writeFile(t, []byte("precious"))
	for _, c := range []struct {
		node       *fabrictest.Node
		args, want string
	}{
		{n1, "ping n2 --agent /nonexistent/agent.sock", "no agent"},
		{n1, "ping n9", "n9"},
		{n1, "segment get n9/small FILE", "n9"},
		{n2, "segment get n1/none FILE", `no segment "none"`},
		{n2, "segment get none FILE", `no node has the segment "none"`},
		{n2, "send n1/none FILE", `no endpoint "none"`},
		{n1, "segment export small --size 1", "is taken"},
		{n1, "segment export ../up --size 1", "not a valid segment name"},
		{n1, "segment export huge --size 900GiB", "900 GiB"},
		{n1, "segment export odd --size lots", "lots"},
		{n1, "segment export odd --size 1 --allow everyone", "access rule"},
		{n2, "segment get n1/small --offset 10 --length 7 FILE", "16"},
		{n2, "segment put n1/small FILE", "read-only"},
		{n1, "segment get n1/small FILE", "does not admit"},
	} {
		args := strings.Fields(c.args)
		if i := slices.Index(args, "FILE"); i >= 0 {
			args[i] = existing
		}
		process := c.node.Start(t, args...)
		code, line := process.ExitCode(t), process.Stderr.String()
		if code == 0 || strings.Count(line, "\n") != 1 || !strings.Contains(line, c.want) {
			t.Errorf("weft %s: exit %d and %q, want one line with %q", c.args, code, line, c.want)
		}
	}
	if kept, _ := os.ReadFile(existing); string(kept) != "precious" {
		t.Errorf("a failed get left %q in its file", kept)
	}
	if got := n2.Run(t, "segment", "get", "n1/small"); got != string(make([]byte, 16)) {
		t.Errorf("after all that the segment holds %q", got)
	}
}

func TestLongTransferShowsProgressOnlyAtATerminal(t *testing.T) {
	n1, n2 := fabrictest.Shared().Node(1), fabrictest.Shared().Node(2)
	export(t, n1, "long", "--size", "64M")
	args := []string{"segment", "get", "n1/long", filepath.Join(t.TempDir(), "copy")}

	piped := n2.Start(t, args...)
	if piped.Succeed(t); piped.Stderr.String() != "" {
		t.Errorf("a pipe got %q", piped.Stderr.String())
	}
	cmd := n2.Command(t, args...)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 100})
	must.OK(t, err)
	defer terminal.Close()
	shown, _ := io.ReadAll(terminal) // ends with EIO
	must.OK(t, cmd.Wait())
	if !bytes.Contains(shown, []byte("%")) {
		t.Errorf("the terminal got %q", shown)
	}
}

func TestLibraryLinksNoServerCode(t *testing.T) {
	cmd := exec.Command("go", "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}} {{.CgoFiles}}{{end}}", "github.com/weftfabric/weft")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=1")
	out, err := cmd.Output()
	must.OK(t, err)
	for line := range strings.Lines(string(out)) {
		if strings.Contains(line, "etcd") || strings.Contains(line, "k8s.io") || strings.Contains(line, "grpc") || !strings.HasSuffix(line, " []\n") {
			t.Errorf("package weft links %s", line)
		}
	}
	if !strings.Contains(string(out), "dataplane/ring") {
		t.Errorf("go list printed %q", out)
	}
}
