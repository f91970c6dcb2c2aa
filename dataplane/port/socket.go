package port

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
)

// SocketPair returns the two ends of the socket that joins two processes on a
// host. It carries small packets and descriptors, and its closing is the sign
// that the other process has let go or died.
func SocketPair() (a, b *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, fault.New(fault.Limit, "cannot make a socket pair: %v; raise the limit on open files (ulimit -n)", err)
	}
	return os.NewFile(uintptr(fds[0]), "weft-socket"), os.NewFile(uintptr(fds[1]), "weft-socket"), nil
}

// A packet is a type byte and a payload. Unknown types are ignored.
const (
	packetBell     = 1 // look at the rings
	packetAccept   = 2 // the acceptor takes the port
	packetClose    = 3 // an encoded fault.Error
	packetShare    = 4 // u32 id, and a memfd
	packetUnshare  = 5 // u32 id
	packetRing     = 6 // u8 lane, u32 depth, and a memfd
	packetSignal   = 7 // u64 count of all signals so far
	packetFollowed = 8 // u8 lane, whose reader has moved to its next ring

	maxPacketBytes = 512 + fault.MaxMessageBytes
)

// socket is one end of a SocketPair. No call on it blocks a thread.
type socket struct {
	file *os.File
	raw  syscall.RawConn
}

func newSocket(file *os.File) (socket, error) {
	raw, err := file.SyscallConn()
	if err != nil {
		return socket{}, fault.New(fault.Closed, "the socket is unusable: %v", err)
	}
	return socket{file, raw}, nil
}

func sendPacket(fd uintptr, packet []byte, file *os.File) error {
	var rights []byte
	if file != nil {
		rights = unix.UnixRights(int(file.Fd()))
	}
	return unix.Sendmsg(int(fd), packet, rights, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
}

// trySend sends a packet unless the peer has too many unread.
func (s socket) trySend(packet []byte, file *os.File) (err error) {
	if closed := s.raw.Control(func(fd uintptr) { err = sendPacket(fd, packet, file) }); closed != nil {
		return closed
	}
	return err
}

// send waits for room until the deadline; the zero deadline is never.
func (s socket) send(packet []byte, file *os.File, deadline time.Time) (err error) {
	_ = s.file.SetWriteDeadline(deadline)
	waitErr := s.raw.Write(func(fd uintptr) bool {
		err = sendPacket(fd, packet, file)
		return !errors.Is(err, unix.EAGAIN)
	})
	if waitErr != nil {
		return waitErr
	}
	return err
}

// sendClose tells the peer why, if it has room to hear it, and closes.
func (s socket) sendClose(reason *fault.Error) {
	_ = s.trySend(reason.Append([]byte{packetClose}), nil)
	_ = s.file.Close()
}

// ring sends a bell. If the peer's socket is full, it has wake-ups enough.
func (s socket) ring() { _ = s.raw.Control(sendBell) }

var bell = []byte{packetBell}

func sendBell(fd uintptr) { _ = unix.Send(int(fd), bell, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) }

// inbox is the memory that packets are received into.
type inbox struct {
	packet [maxPacketBytes]byte
	rights [3]uint64 // aligned room for one descriptor, or two by rounding
}

// recvmsg is unix.Recvmsg without its allocation.
func (in *inbox) recvmsg(fd uintptr) (packet, control []byte, err error) {
	control = unsafe.Slice((*byte)(unsafe.Pointer(&in.rights)), unsafe.Sizeof(in.rights))
	vector := unix.Iovec{Base: &in.packet[0]}
	vector.SetLen(len(in.packet))
	header := unix.Msghdr{Iov: &vector, Iovlen: 1, Control: &control[0]}
	header.SetControllen(len(control))
	n, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&header)), unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if errno != 0 {
		return nil, nil, errno
	}
	return in.packet[:n], control[:header.Controllen], nil
}

// receive returns the next packet and its descriptor, unix.EAGAIN if there is
// none yet, or io.EOF.
func (in *inbox) receive(fd uintptr) ([]byte, *os.File, error) {
	packet, control, err := in.recvmsg(fd)
	if err == nil && len(packet) == 0 && len(control) == 0 {
		// Linux looks at the queue and then for the peer's close, so it reports the
		// end ahead of a last packet that came in between.
		if packet, control, err = in.recvmsg(fd); errors.Is(err, unix.EAGAIN) {
			return nil, nil, io.EOF // it was an empty packet
		}
	}
	if errors.Is(err, unix.ECONNRESET) {
		// The peer closed with packets unread. Its own are still queued here.
		packet, control, err = in.recvmsg(fd)
	}
	if err != nil {
		return nil, nil, err
	}
	files := Files(control)
	if len(packet) == 0 || len(files) > 1 {
		CloseFiles(files)
		return nil, nil, io.EOF
	}
	if len(files) == 0 {
		return packet, nil, nil
	}
	return packet, files[0], nil
}

// Files returns the descriptors in the control data of a received message.
func Files(control []byte) []*os.File {
	var files []*os.File
	messages, _ := unix.ParseSocketControlMessage(control)
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "weft-received"))
		}
	}
	return files
}

// CloseFiles closes those of the files that are not nil.
func CloseFiles(files []*os.File) {
	for _, file := range files {
		if file != nil {
			_ = file.Close()
		}
	}
}
