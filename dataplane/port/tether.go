package port

import (
	"encoding/binary"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
)

// Tether is a socket with no rings. It joins a segment's exporter to one
// importer on its host, or to the agent, and carries signals and the news that
// either has gone. It is safe for concurrent use.
type Tether struct {
	socket socket
	reason atomic.Pointer[fault.Error]

	mu sync.Mutex
	// total counts all signals. Packets carry the total, so one that finds the
	// socket full can wait and then stand for all that came meanwhile.
	total    uint64
	flushing bool
}

// NewTether takes over one end of a SocketPair.
func NewTether(sock *os.File) (*Tether, error) {
	s, err := newSocket(sock)
	if err != nil {
		return nil, err
	}
	return &Tether{socket: s}, nil
}

// Run passes the peer's signals to signal, which must not block, until either
// side closes or dies. It returns the reason.
func (t *Tether) Run(signal func(n uint64)) *fault.Error {
	var in inbox
	var seen uint64
	reason := errPeerGone
	_ = t.socket.raw.Read(func(fd uintptr) bool {
		for {
			packet, file, err := in.receive(fd)
			CloseFiles([]*os.File{file})
			switch {
			case err != nil:
				return !errors.Is(err, unix.EAGAIN)
			case packet[0] == packetClose:
				reason = fault.Parse(packet[1:])
				return true
			case packet[0] == packetSignal && len(packet) == 9:
				if total := binary.LittleEndian.Uint64(packet[1:]); total > seen {
					signal(total - seen)
					seen = total
				}
			}
		}
	})
	t.Close(reason)
	return t.reason.Load()
}

// Signal sends n signals. It never blocks.
func (t *Tether) Signal(n uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.total += n
	if !t.flushing && errors.Is(t.socket.trySend(signalPacket(t.total), nil), unix.EAGAIN) {
		t.flushing = true
		go t.flush()
	}
}

func (t *Tether) flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.flushing {
		total := t.total
		t.mu.Unlock()
		err := t.socket.send(signalPacket(total), nil, time.Time{})
		t.mu.Lock()
		t.flushing = err == nil && total != t.total
	}
}

func signalPacket(total uint64) []byte {
	return binary.LittleEndian.AppendUint64([]byte{packetSignal}, total)
}

// Close ends the tether for the reason, which Run returns on both sides. The
// peer gets every signal first, even if it is not reading now.
func (t *Tether) Close(reason *fault.Error) {
	if t.reason.CompareAndSwap(nil, reason) {
		t.makeRoom()
		t.mu.Lock()
		if t.flushing {
			_ = t.socket.trySend(signalPacket(t.total), nil)
		}
		t.mu.Unlock()
		t.socket.sendClose(reason)
	}
}

// makeRoom lets the last packets into a socket that is full. The kernel doubles
// the size that it is given.
func (t *Tether) makeRoom() {
	_ = t.socket.raw.Control(func(fd uintptr) {
		if size, err := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF); err == nil {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUF, size)
		}
	})
}
