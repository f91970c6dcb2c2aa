//go:build rdma

package verbs

import "C"

import (
	"errors"
	"syscall"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
)

func failure(action string, cause error) error {
	code, remedy := fault.Internal, ""
	switch errno, _ := errors.AsType[syscall.Errno](cause); errno {
	case unix.ENOMEM:
		code, remedy = fault.NoMemory, lockedMemoryRemedy()
	case unix.EACCES, unix.EPERM:
		code, remedy = fault.Permission, ": give the agent access to /dev/infiniband, and a locked-memory limit (ulimit -l) above 0"
	case unix.EIO, unix.ENODEV:
		code, remedy = fault.Unreachable, ": the device failed or was removed"
	case unix.ETIMEDOUT, unix.ENETUNREACH, unix.EHOSTUNREACH:
		code, remedy = fault.Unreachable, ": check that the chosen GID has a route to the peer's"
	case unix.EINVAL, unix.EDESTADDRREQ, unix.EFAULT:
		code = fault.Invalid
	case unix.EOPNOTSUPP, unix.ENOSYS:
		code = fault.Refused
	}
	return fault.New(code, "RDMA cannot %s: %v%s", action, cause, remedy)
}

// lockedMemoryRemedy explains ENOMEM. Registered memory counts as locked, and on
// most devices so do the queues.
func lockedMemoryRemedy() string {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return ": the host or the device has run out"
	}
	return ": the locked-memory limit (RLIMIT_MEMLOCK) is " + humanize.IBytes(limit.Cur) +
		"; raise it for the agent with `ulimit -l unlimited` or systemd's LimitMEMLOCK=infinity, or grant it CAP_IPC_LOCK"
}

// check takes the result of a call that returns 0, or else an errno or -1.
func check(action string, status C.int, errno error) error {
	switch {
	case status == 0:
		return nil
	case status > 0 || errno == nil:
		errno = syscall.Errno(max(status, -status))
	}
	return failure(action, errno)
}
