package groups_test

import (
	"io"
	"net"
	"path/filepath"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/local"
)

func forward[F local.Frame](from, to *net.UnixConn, keep func(*F) bool) {
	defer to.Close()
	for {
		frame, files, err := local.Read[F](from)
		if err != nil {
			return
		}
		if keep(frame) {
			_ = local.Write(to, frame, files...)
		}
		port.CloseFiles(files)
	}
}

// losingRosters returns a socket that leads one client to the agent, and drops
// the answer to its join.
func losingRosters(t *testing.T, node *fabrictest.Node) string {
	socket := filepath.Join(fabrictest.TempDir(t), "agent.sock")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	if err != nil {
		t.Fatal(err)
	}
	agent, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: node.Socket})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = listener.Close(), agent.Close() })
	go func() {
		client, err := listener.AcceptUnix()
		if err != nil {
			return
		}
		_, _ = io.CopyN(agent, client, int64(len(local.Preface)))
		go forward(client, agent, func(*local.Request) bool { return true })
		forward(agent, client, func(r *local.Reply) bool { return r.Roster == nil })
	}()
	return socket
}

func TestAMemberWhoseTableIsLostGetsItFromAnother(t *testing.T) {
	t.Parallel()
	f, ctx := fabrictest.Shared(), fabrictest.Context(t)
	client, err := weft.Attach(ctx, &weft.AttachOptions{Socket: losingRosters(t, f.Node(1))})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	others := members{join(t, f.Node(2), 3, 0), join(t, f.Node(3), 3, 2)}
	g, err := client.Join(ctx, t.Name(), 3, nil)
	if err != nil {
		t.Fatal(err)
	}
	others.expect(t, "ok")
	if table := g.Members(); g.Rank() != 1 || table[0].Node != "n2" || table[2].Node != "n3" {
		t.Fatalf("got rank %d and table %v", g.Rank(), table)
	}
}
