//go:build lab

package quotas_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
	pb "github.com/weftfabric/weft/proto/weft/v1"
)

// guestOf returns a dialer whose connections to n1 have another uid.
func guestOf(t *testing.T, f *fabrictest.Fabric) local.Dialer {
	const guestUID = 4242
	if os.Geteuid() != 0 {
		t.Fatal("this test needs root")
	}
	socket := f.Node(1).Socket
	must.OK(t, os.Chmod(string(f.Dir), 0o711))
	must.OK(t, os.Chmod(filepath.Dir(socket), 0o711))
	return func(context.Context) (conn *net.UnixConn, err error) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			runtime.LockOSThread() // the thread ends with the goroutine, and its uid too
			if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, guestUID, guestUID, guestUID); errno != 0 {
				err = errno
				return
			}
			conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: socket, Net: "unix"})
		}()
		<-done
		return conn, err
	}
}

func TestLabAnotherUserIsServedBesideAGlutton(t *testing.T) {
	for name := range appetites {
		t.Run(name, func(t *testing.T) {
			f := start(t, flagOf(name))
			gorge(t, f, name)
			ctx := fabrictest.Context(t)
			guest, err := weft.Attach(local.WithDialer(ctx, guestOf(t, f)), nil)
			must.OK(t, err)
			defer guest.Close()
			awaitOnlyAttached(t, guest)
			must.OK(t, exporting(1<<20)(ctx, guest))
			must.OK(t, importing(ctx, guest))
			must.OK(t, dialling(ctx, guest))
		})
	}
}

func TestLabEachUserHasItsOwnShareOfTheGateway(t *testing.T) {
	for _, flag := range []string{"--quota-connections=4", "--grpc-export-limit=3MiB"} {
		t.Run(flag, func(t *testing.T) {
			f := start(t, flag)
			gorgeByGRPC(t, f.Node(1), flag, exportByGRPC)
			dial := guestOf(t, f)
			guest := connectGRPC(t, f.Node(1), grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }))
			must.OK(t, exportByGRPC(fabrictest.Context(t), pb.NewAgentServiceClient(guest)))
		})
	}
}

func TestLabWaitingConnectsLeaveTheSessionOpenToAnotherUser(t *testing.T) {
	const waiters = 2 * mux.MaxOpening
	f := start(t)
	ctx, greedy := fabrictest.Context(t), wefttest.Attach(t, f.Node(1))
	for range waiters {
		go func() { _, _ = greedy.Import(ctx, "n2/never", &weft.ImportOptions{Wait: true}) }()
	}
	fabrictest.Eventually(t, "all to wait", func() bool {
		quotas := quotasOf(t, greedy)
		return quotas["requests"].Used == waiters && quotas["channels"].Used >= mux.MaxOpening*3/4
	})
	guest, err := weft.Attach(local.WithDialer(ctx, guestOf(t, f)), nil)
	must.OK(t, err)
	defer guest.Close()
	must.OK(t, dialling(ctx, guest))
}
