//go:build rdma

package verbs

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
)

// ErrClosed is the error of a wait whose object was closed.
var ErrClosed error = fault.New(fault.Closed, "the RDMA device or completion channel is closed")

// readiness lets goroutines sleep in Go's poller on a descriptor of libibverbs.
type readiness struct {
	file *os.File // a duplicate, so that each side closes its own
	raw  syscall.RawConn
}

func watch(fd int) (r readiness, err error) {
	if err = unix.SetNonblock(fd, true); err == nil {
		fd, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return r, failure("watch for events", err)
	}
	r.file = os.NewFile(uintptr(fd), "verbs events")
	r.raw, _ = r.file.SyscallConn() // fails only for a nil file
	return r, nil
}

// await calls take whenever there may be an event, until it returns other than EAGAIN.
func (r readiness) await(take func() error) error {
	var cause error
	err := r.raw.Read(func(uintptr) bool {
		cause = take()
		return !errors.Is(cause, unix.EAGAIN)
	})
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return os.ErrDeadlineExceeded
	case err != nil:
		return ErrClosed
	case cause != nil:
		return failure("read an event", cause)
	}
	return nil
}

// close returns once no take runs.
func (r readiness) close() { _ = r.file.Close() }
