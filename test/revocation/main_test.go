// Package revocation_test shows an admin's revocation of a segment, between
// separate processes.
package revocation_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/local"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	none      = weftv1.Revocation_REVOCATION_UNSPECIFIED
	requested = weftv1.Revocation_REVOCATION_REQUESTED
	pending   = weftv1.Revocation_REVOCATION_PENDING
	done      = weftv1.Revocation_REVOCATION_DONE
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Roles: map[string]fabrictest.Role{"owner": owner}, Shared: &fabrictest.Options{Controllers: 2}})
}

// owner exports "old". Once it is revoked and the test has sent a line, it
// unpublishes, prints what it holds, and writes "new".
func owner(args []string) error {
	ctx := context.Background()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	segment, err := client.Export(ctx, args[0], 3)
	if err != nil {
		return err
	}
	copy(segment.Bytes(), "old")
	fmt.Println("ready")
	<-segment.Revoked()
	fmt.Println("told")
	stdin := bufio.NewScanner(os.Stdin)
	stdin.Scan()
	if err := segment.Unpublish(ctx); err != nil {
		return err
	}
	held := string(segment.Bytes())
	copy(segment.Bytes(), "new")
	fmt.Println("kept", held)
	stdin.Scan()
	return nil
}

type world struct {
	*testing.T
	*fabrictest.Fabric
	ctx context.Context
	// name is a segment's, for this test alone.
	name string
}

// newWorld uses the shared fabric unless the test harms a daemon.
func newWorld(t *testing.T, own *fabrictest.Options) *world {
	t.Parallel()
	w := &world{T: t, Fabric: fabrictest.Shared(), ctx: fabrictest.Context(t), name: strings.ReplaceAll(t.Name(), "/", ".")}
	if own != nil {
		w.Fabric = fabrictest.Start(t, *own)
	}
	return w
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) revoked(err error) {
	w.Helper()
	if !errors.Is(err, weft.ErrRevoked) {
		w.Fatalf("got %v, want ErrRevoked", err)
	}
}

func (w *world) contains(text, part string) {
	w.Helper()
	if !strings.Contains(text, part) {
		w.Fatalf("%q lacks %q", text, part)
	}
}

func (w *world) attach(k int) *weft.Client {
	w.Helper()
	client, err := weft.Attach(w.ctx, &weft.AttachOptions{Socket: w.Node(k).Socket})
	w.ok(err)
	w.Cleanup(func() { _ = client.Close() })
	return client
}

func (w *world) export(k int, allow ...weft.Rule) *weft.Segment {
	w.Helper()
	segment, err := w.attach(k).Export(w.ctx, w.name, 3, allow...)
	w.ok(err)
	return segment
}

func (w *world) startOwner() *fabrictest.Process {
	w.Helper()
	p := w.Node(1).StartRole(w.T, "owner", w.name)
	p.Stdout.Expect(w.T, "ready")
	return p
}

func (w *world) importOn(k int) *weft.Import {
	w.Helper()
	imported, err := w.attach(k).Import(w.ctx, "n1/"+w.name, nil)
	w.ok(err)
	return imported
}

// descriptor imports on n1 without the library, which would let go when told to.
func (w *world) descriptor() *os.File {
	w.Helper()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: w.Node(1).Socket})
	w.ok(err)
	w.Cleanup(func() { _ = conn.Close() })
	_, err = conn.Write([]byte(local.Preface))
	w.ok(err)
	ask := func(request *local.Request) []*os.File {
		w.ok(local.Write(conn, request))
		reply, files, err := local.Read[local.Reply](conn)
		w.Cleanup(func() { port.CloseFiles(files) })
		if err != nil || reply.Error != nil {
			w.Fatal(request.Op, err, reply)
		}
		return files
	}
	ask(&local.Request{ID: 1, Op: local.OpHello, Hello: &local.Hello{Version: local.Version, Secret: w.name}})
	return ask(&local.Request{ID: 2, Op: local.OpImport, Target: local.Target{Node: "n1", Name: w.name}})[0]
}

func (w *world) get(m *weft.Import) error { return m.Get(w.ctx, make([]byte, 3), 0) }

// refusedEverywhere tries again while a session with a former agent is ending.
func (w *world) refusedEverywhere() {
	w.Helper()
	for k := range w.Nodes {
		client := w.attach(k + 1)
		var err error
		fabrictest.Eventually(w.T, "an answer to an import", func() bool {
			_, err = client.Import(w.ctx, "n1/"+w.name, nil)
			return !errors.Is(err, weft.ErrSessionEnded) && !errors.Is(err, weft.ErrUnreachable)
		})
		w.revoked(err)
	}
}

// entry returns what the directory lists for the name on a node, or nil.
func (w *world) entry(node string) *weftv1.Entry {
	w.Helper()
	entries, err := w.Admin.Entries(w.ctx, weftv1.EntryKind_ENTRY_KIND_SEGMENT)
	w.ok(err)
	for _, e := range entries {
		if e.GetNode() == node && e.GetName() == w.name {
			return e
		}
	}
	return nil
}

func (w *world) listedAs(state weftv1.Revocation) (e *weftv1.Entry) {
	w.Helper()
	fabrictest.Eventually(w.T, "an entry with "+state.String(), func() bool { e = w.entry("n1"); return e != nil && e.GetRevocation() == state })
	return e
}

func (w *world) unlisted() {
	w.Helper()
	fabrictest.Eventually(w.T, "the entry to go", func() bool { return w.entry("n1") == nil })
}

func (w *world) revoke(e *weftv1.Entry, want weftv1.Revocation) {
	w.Helper()
	if got, err := w.Admin.RevokeSegment(w.ctx, e); got != want || err != nil && want != requested {
		w.Fatalf("the revocation is %v (%v), want %v", got, err, want)
	}
}

func (w *world) restartAgent() {
	w.Helper()
	w.Node(1).Restart(w.T)
	w.AwaitUp(w.T)
}

// fails runs a command that must fail, and returns what it said.
func (w *world) fails(args ...string) string {
	w.Helper()
	out, err := w.Node(1).Command(w.T, args...).CombinedOutput()
	if err == nil {
		w.Fatalf("weft %v succeeded: %s", args, out)
	}
	return string(out)
}
