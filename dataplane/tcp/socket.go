package tcp

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/link"
)

// maxVectors is how many buffers one system call takes.
const maxVectors = 64

// socket is a plaintext link: a non-blocking descriptor that it owns.
type socket struct {
	kind   link.Kind
	addr   string
	poller *poller

	// mu keeps Close from freeing the descriptor's number under a system call.
	mu      sync.Mutex
	fd      int // -1 once closed
	vectors [maxVectors]unix.Iovec
	message unix.Msghdr
	armed   link.Interest // what the poller waits for; 0 once it has fired
	wake    func()
	backlog *backlog // nil unless it is TCP
}

// newSocket takes ownership of fd, even if it fails.
func newSocket(fd int, kind link.Kind, addr string) (*socket, error) {
	s := &socket{kind: kind, addr: addr, fd: fd}
	if err := watch(s); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return s, nil
}

func (s *socket) Kind() link.Kind      { return s.kind }
func (s *socket) Addr() string         { return s.addr }
func (s *socket) Flush() (bool, error) { return true, nil }

func (s *socket) Read(bufs [][]byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.transfer(unix.SYS_RECVFROM, unix.SYS_RECVMSG, bufs)
}

func (s *socket) Write(bufs [][]byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.transfer(unix.SYS_SENDTO, unix.SYS_SENDMSG, bufs)
	if n > 0 && s.backlog != nil {
		s.backlog.wrote(s.fd, n)
	}
	return n, err
}

// transfer makes one system call: single for one buffer, which is cheaper, and
// vectored for more. The call cannot block, so the scheduler is not told of it.
// s.mu is held.
func (s *socket) transfer(single, vectored uintptr, bufs [][]byte) (int, error) {
	if s.fd < 0 {
		return 0, net.ErrClosed
	}
	count := 0
	for _, b := range bufs {
		if len(b) > 0 && count < maxVectors {
			s.vectors[count].Base = &b[0]
			s.vectors[count].SetLen(len(b))
			count++
		}
	}
	const flags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	var n uintptr
	var errno unix.Errno
	switch count {
	case 0:
		return 0, nil
	case 1:
		n, _, errno = unix.RawSyscall6(single, uintptr(s.fd), uintptr(unsafe.Pointer(s.vectors[0].Base)), uintptr(s.vectors[0].Len), flags, 0, 0)
	default:
		s.message.Iov = &s.vectors[0]
		s.message.SetIovlen(count)
		n, _, errno = unix.RawSyscall(vectored, uintptr(s.fd), uintptr(unsafe.Pointer(&s.message)), flags)
	}
	clear(s.vectors[:count])
	switch {
	case errno == unix.EAGAIN || errno == unix.EINTR:
		return 0, nil
	case errno != 0:
		return 0, errno
	case n == 0:
		return 0, io.EOF
	}
	return int(n), nil
}

func (s *socket) Notify(when link.Interest, wake func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fd < 0 {
		return net.ErrClosed
	}
	s.wake = wake
	if s.armed == when {
		return nil
	}
	s.armed = when
	return s.poller.arm(s.fd, when)
}

// fire answers the last Notify.
func (s *socket) fire() {
	s.mu.Lock()
	wake := s.wake
	s.armed, s.wake = 0, nil
	s.mu.Unlock()
	if wake != nil {
		wake()
	}
}

func (s *socket) Close() error {
	s.mu.Lock()
	fd := s.fd
	s.fd = -1
	s.mu.Unlock()
	if fd < 0 {
		return nil
	}
	s.poller.forget(fd)
	s.fire()
	return os.NewSyscallError("close", unix.Close(fd))
}
