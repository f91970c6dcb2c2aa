package host

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

// island is a Fabric with no other node and no controller.
type island struct{}

var errIsland = fault.New(fault.Unreachable, "there is nobody else")

func (island) Session(context.Context, string) (*mux.Mux, uint64, error) { return nil, 0, errIsland }
func (island) Ping(context.Context, string) (time.Duration, error)       { return 0, errIsland }
func (island) Trace(context.Context, string) (json.RawMessage, error)    { return nil, errIsland }
func (island) Nodes(context.Context, map[string]string) ([]Node, error)  { return nil, errIsland }
func (island) Labels() map[string]string                                 { return nil }
func (island) Report(Event)                                              {}

func (island) Neighbour(context.Context, string) bool { return false }

func (island) Direct(context.Context, string, uint64) (<-chan struct{}, error) { return nil, errIsland }

func (island) Locate(context.Context, local.Kind, string, string) ([]string, error) {
	return nil, errIsland
}

func (island) JoinGroup(context.Context, string, string, *local.Join) (*local.Roster, error) {
	return nil, errIsland
}

func connectedPair(t *testing.T) (conns [2]*net.UnixConn) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), "test")
		conn, err := net.FileConn(file)
		if _ = file.Close(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		conns[i] = conn.(*net.UnixConn)
	}
	return conns
}

// FuzzRequests sends each line as a frame. Its first byte says how many
// descriptors go with it.
func FuzzRequests(f *testing.F) {
	const hello = `0{"id":1,"op":"hello","hello":{"version":1,"secret":"s"}}` + "\n"
	f.Add(hello + `2{"id":2,"op":"publish","kind":"segment","name":"a","publication":{"id":1,"allow":["read:*"]}}
0{"id":3,"op":"import","name":"a"}
0{"id":4,"op":"freeze","kind":"segment","name":"a","publication":{"id":1}}
0{"id":5,"op":"import","node":"n1","name":"a","follow":1}
0{"id":6,"op":"release","publication":{"id":1}}
0{"id":7,"op":"unpublish","kind":"segment","name":"a","publication":{"id":1}}`)
	f.Add(hello + `0{"id":2,"op":"publish","kind":"endpoint","name":"e","publication":{"id":1}}
1{"id":3,"op":"dial","name":"e"}
1{"id":4,"op":"dial","node":"n2","name":"e","wait":true}
0{"id":4,"op":"cancel"}
3{"id":5,"op":"restored"}`)
	f.Add(hello + `0{"id":2,"op":"join"}` + "\n" + `0{"id":3,"op":"select"}` + "\n" + `0{"id":4,"op":"ping"}` + "\n0null\n0{")
	memory, err := shm.Allocate("test", local.StatusBytes)
	if err == nil {
		err = shm.SealWrites(memory)
	}
	if err != nil {
		f.Fatal(err)
	}
	defer memory.Close()
	f.Fuzz(func(t *testing.T, script string) {
		config, k := Config{Node: "n1", Fabric: island{}, Log: slog.New(slog.DiscardHandler)}, keeper{t.TempDir()}
		h, conns := &Host{config: config, registry: newRegistry(config, newLedger(config, quota.Machine{OpenFiles: 1024, Mappings: 1024}), k, map[key]clientID{})}, connectedPair(t)
		served := make(chan struct{})
		go func() {
			defer close(served)
			defer conns[1].Close()
			h.serve(t.Context(), conns[1], access.Identity{Node: "n1", Namespace: "default"})
		}()
		go func() { _, _ = io.Copy(io.Discard, conns[0]) }()
		for line := range strings.Lines(script) {
			var rights []byte
			if fd := int(memory.Fd()); line[0]%4 != 0 {
				rights = unix.UnixRights([]int{fd, fd, fd}[:line[0]%4]...)
			}
			// The agent may have hung up.
			_, _, _ = conns[0].WriteMsgUnix(append(binary.LittleEndian.AppendUint32(nil, uint32(len(line)-1)), line[1:]...), rights, nil)
		}
		_ = conns[0].CloseWrite()
		select {
		case <-served:
		case <-time.After(time.Minute):
			t.Fatal("the agent still serves a client that has gone")
		}
		if left, _ := os.ReadDir(k.dir); len(left)+len(h.Directory())+len(h.registry.clients) != 0 {
			t.Errorf("the client left %v on disk and %v published", left, h.Directory())
		}
		if held := h.Usage(); len(held) != 0 {
			t.Errorf("the client is still charged %v", held)
		}
	})
}
