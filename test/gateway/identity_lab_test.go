//go:build lab

package gateway_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/wefttest"
	pb "github.com/weftfabric/weft/proto/weft/v1"
)

const guestUID = 4242

// dialAsGuest connects from a thread that alone has guestUID, and ends with it.
func dialAsGuest(socket string) (conn net.Conn, err error) {
	err = background(func() (err error) {
		runtime.LockOSThread()
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, guestUID, guestUID, guestUID); errno != 0 {
			return errno
		}
		conn, err = net.Dial("unix", socket)
		return err
	})()
	return conn, err
}

func TestLabACallerHasItsOwnIdentityAndNotTheAgents(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root")
	}
	f := fabrictest.Start(t, fabrictest.Options{})
	socket := f.Node(1).Socket
	for _, folder := range []string{string(f.Dir), filepath.Dir(socket)} {
		if err := os.Chmod(folder, 0o711); err != nil {
			t.Fatal(err)
		}
	}
	for _, node := range f.Nodes {
		w := newWorld(t, f.Node(1), node, grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return dialAsGuest(socket) }))
		w.fails(w.add(to(w.segment(64).Name())), codes.PermissionDenied, "PERMISSION")
		w.ok(w.add(to(w.segment(64, "rw:uid=4242").Name())))
		readable := to(w.segment(64, "rw:uid=0", "read:uid=4242").Name())
		w.ok(errOf(w.get(&pb.GetRequest{Target: readable})))
		w.fails(w.add(readable), codes.PermissionDenied, "PERMISSION")

		_, name := w.export(wefttest.UniqueName())
		w.ok(w.add(to(name)))
		w.is(errOf(w.library.Import(w.ctx, name, nil)), weft.ErrPermission)

		endpoint, err := w.library.Listen(w.ctx, wefttest.UniqueName(), &weft.ListenOptions{Allow: []weft.Rule{"rw:*"}})
		w.ok(err)
		w.ok(errOf(w.api.Send(w.ctx, &pb.SendRequest{Target: to(endpoint.Name()), Message: &pb.Message{}})))
		m, err := endpoint.Recv(w.ctx, weft.Match{})
		w.ok(err)
		equal(w, "the sender's uid", m.From.UID, guestUID)
	}
}
