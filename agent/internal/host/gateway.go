package host

import (
	"context"
	"io"
	"net"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/quota"
)

// grpcPreface starts the connection preface of HTTP/2, and is as long as
// local.Preface.
const grpcPreface = "PRI "

// replayed is a connection whose first bytes have been read, and are read again.
type replayed struct {
	net.Conn
	reader io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.reader.Read(p) }

// replay returns a connection that has sent grpcPreface as it was before.
func replay(conn net.Conn) net.Conn {
	return replayed{conn, io.MultiReader(strings.NewReader(grpcPreface), conn)}
}

// serveGateway runs a connection that has sent grpcPreface. The gateway's only
// way into the fabric is a dialer that is bound to the caller's identity, so it
// can do for a caller just what the caller could do itself.
func (h *Host) serveGateway(ctx context.Context, conn *net.UnixConn, identity access.Identity) {
	account := h.registry.ledger.Account(identity)
	hold, refusal := account.Take(quota.Amounts{quota.Descriptors: 2}) // the ends of an attachment
	defer hold.Release()
	var serving sync.WaitGroup
	defer serving.Wait()
	attachments, ended := make(chan *net.UnixConn), make(chan struct{})
	defer close(ended)
	serving.Go(func() {
		for {
			select {
			case inner := <-attachments:
				h.converse(ctx, inner, identity)
			case <-ended:
				return
			}
		}
	})
	dial := func(dialing context.Context) (*net.UnixConn, error) {
		if refusal != nil {
			return nil, refusal
		}
		mine, theirs, err := streamPair()
		if err != nil {
			return nil, fault.New(fault.Limit, "cannot make a socket pair: %v; raise the agent's limit on open files", err)
		}
		select {
		case attachments <- mine:
			return theirs, nil
		case <-ended:
		case <-dialing.Done():
		}
		_, _ = mine.Close(), theirs.Close()
		return nil, fault.New(fault.NoAgent, "the gRPC connection has ended")
	}
	h.config.Gateway(quota.WithAccount(ctx, account), replay(conn), dial)
}

func streamPair() (a, b *net.UnixConn, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	first, second := os.NewFile(uintptr(fds[0]), "weft-gateway"), os.NewFile(uintptr(fds[1]), "weft-gateway")
	defer first.Close()
	defer second.Close()
	one, err := net.FileConn(first)
	if err != nil {
		return nil, nil, err
	}
	other, err := net.FileConn(second)
	if err != nil {
		_ = one.Close()
		return nil, nil, err
	}
	return one.(*net.UnixConn), other.(*net.UnixConn), nil
}
