package tcp

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/link"
)

// poller is an epoll instance in which sockets are armed one shot at a time, so
// that traffic on a link whose user is awake wakes nobody. Its goroutine waits
// for it through Go's own poller, and so holds no thread.
type poller struct {
	fd      int
	file    *os.File        // owns fd
	sockets map[int]*socket // by descriptor; guarded by shared.mu
}

// shared holds the process's poller, which exists while any socket does.
var shared struct {
	mu     sync.Mutex
	poller *poller
}

// watch adds s, unarmed, to the process's poller.
func watch(s *socket) error {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if shared.poller == nil {
		p, err := startPoller()
		if err != nil {
			return fmt.Errorf("start polling links: %w", err)
		}
		shared.poller = p
	}
	p := shared.poller
	if err := p.control(unix.EPOLL_CTL_ADD, s.fd, 0); err != nil {
		p.stopIfUnused()
		return err
	}
	s.poller, p.sockets[s.fd] = p, s
	return nil
}

func startPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	p := &poller{fd: fd, file: os.NewFile(uintptr(fd), "epoll"), sockets: make(map[int]*socket)}
	raw, err := p.file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, p.file.Close())
	}
	go p.run(raw)
	return p, nil
}

// run fires sockets until the file is closed.
func (p *poller) run(raw syscall.RawConn) {
	var events [64]unix.EpollEvent
	var ready int
	collect := func(fd uintptr) bool {
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, fd, uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
		if errno != 0 {
			n = 0
		}
		ready = int(n)
		return ready > 0 || errno == unix.EINTR
	}
	for raw.Read(collect) == nil {
		for _, event := range events[:ready] {
			shared.mu.Lock()
			s := p.sockets[int(event.Fd)]
			shared.mu.Unlock()
			if s != nil {
				s.fire()
			}
		}
	}
}

func (p *poller) arm(fd int, when link.Interest) error {
	var events uint32
	if when&link.Readable != 0 {
		events |= unix.EPOLLIN
	}
	if when&link.Writable != 0 {
		events |= unix.EPOLLOUT
	}
	return p.control(unix.EPOLL_CTL_MOD, fd, events)
}

func (p *poller) control(op, fd int, events uint32) error {
	event := unix.EpollEvent{Events: events | unix.EPOLLONESHOT, Fd: int32(fd)}
	return os.NewSyscallError("epoll_ctl", unix.EpollCtl(p.fd, op, fd, &event))
}

// forget removes a descriptor that is about to be closed.
func (p *poller) forget(fd int) {
	shared.mu.Lock()
	defer shared.mu.Unlock()
	_ = p.control(unix.EPOLL_CTL_DEL, fd, 0) // cannot fail: watch added it
	delete(p.sockets, fd)
	p.stopIfUnused()
}

func (p *poller) stopIfUnused() {
	if len(p.sockets) == 0 {
		shared.poller = nil
		_ = p.file.Close() // nothing was written to it
	}
}
