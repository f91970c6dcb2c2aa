package host

import (
	"context"
	"os"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

const (
	// maxNotices is how many connects may queue for an owner that is not reading.
	maxNotices = 1024
	// noticePatience is how long an import waits for room in the owner's socket.
	noticePatience = 500 * time.Millisecond
)

// awaitNotice returns once a notice is in the client's socket, where its descriptors
// outlive this agent. It gives up on a client whose socket is full, since an import
// must not depend on the owner's running.
func (c *client) awaitNotice(ctx context.Context, gone <-chan struct{}) {
	if c.deaf.Load() {
		return
	}
	select {
	case <-gone:
	case <-ctx.Done():
	case <-time.After(noticePatience):
		c.deaf.Store(true)
	}
}

// notify tells the client of a connect, and takes over the files. It returns what
// awaitNotice waits for. The registry is locked.
func (c *client) notify(notice *local.Notice, files ...*os.File) (gone <-chan struct{}, err error) {
	hold, err := c.account.Take(quota.Amounts{quota.Descriptors: int64(len(files))})
	if err != nil {
		port.CloseFiles(files)
		return nil, err
	}
	if len(c.out) < maxNotices {
		frame := &outgoing{local.Reply{Notice: notice}, files, hold, make(chan struct{})}
		select {
		case c.out <- frame:
			return frame.gone, nil
		default:
		}
	}
	port.CloseFiles(files)
	hold.Release()
	return nil, fault.New(fault.Limit, "the owner has left %d connects unanswered: check that it is running", maxNotices).At(c.identity.Node)
}

// notifyWithSocket sends one end of a new socket pair ahead of the files, which
// it takes over, and returns the other end.
func (c *client) notifyWithSocket(notice *local.Notice, files ...*os.File) (socket *os.File, gone <-chan struct{}, err error) {
	mine, theirs, err := port.SocketPair()
	if err != nil {
		port.CloseFiles(files)
		return nil, nil, err
	}
	if gone, err = c.notify(notice, append([]*os.File{theirs}, files...)...); err != nil {
		_ = mine.Close()
		return nil, nil, err
	}
	return mine, gone, nil
}
