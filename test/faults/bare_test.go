package faults

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/wire"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

var le = binary.LittleEndian

// bare is a client that speaks the local exchange and the ring format by hand,
// and so can say what the library never would.
type bare struct {
	conn *net.UnixConn
	// check does not return if there is an error.
	check func(error)
	// held are the descriptors to close with it.
	held []int
}

type bareReply struct {
	Error *fault.Error
	Grant struct{ Mapped bool }
}

func connectBare(socket string, check func(error)) *bare {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket, Net: "unix"})
	check(err)
	check(conn.SetDeadline(time.Now().Add(fabrictest.Timeout)))
	return &bare{conn: conn, check: check}
}

func attachBare(t *testing.T, node *fabrictest.Node) *bare {
	b := connectBare(node.Socket, func(err error) { t.Helper(); must.OK(t, err) })
	t.Cleanup(func() {
		_ = b.conn.Close()
		for _, fd := range b.held {
			_ = unix.Close(fd)
		}
	})
	b.write([]byte("WEFT"))
	b.must(hello())
	return b
}

func frame(format string, args ...any) []byte {
	text := fmt.Sprintf(format, args...)
	return append(le.AppendUint32(nil, uint32(len(text))), text...)
}

func hello() []byte {
	return frame(`{"id":1,"op":"hello","hello":{"version":1,"secret":"%d"}}`, rand.Uint64())
}

func request(op, node, name string) []byte {
	return frame(`{"id":%d,"op":%q,"node":%q,"name":%q}`, rand.Uint32()|1, op, node, name)
}

func (b *bare) write(data []byte, fds ...int) {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_, _, err := b.conn.WriteMsgUnix(data, rights, nil)
	b.check(err)
}

func (b *bare) read() (reply bareReply, fds []int) {
	length, rights := make([]byte, 4), make([]byte, 64)
	_, n, _, _, err := b.conn.ReadMsgUnix(length, rights)
	b.check(err)
	if messages, _ := unix.ParseSocketControlMessage(rights[:n]); len(messages) > 0 {
		fds, err = unix.ParseUnixRights(&messages[0])
		b.check(err)
	}
	b.held = append(b.held, fds...)
	text := make([]byte, le.Uint32(length))
	_, err = io.ReadFull(b.conn, text)
	b.check(err)
	b.check(json.Unmarshal(text, &reply))
	return reply, fds
}

// must makes a request that has to succeed.
func (b *bare) must(data []byte, fds ...int) (bareReply, []int) {
	b.write(data, fds...)
	reply, results := b.read()
	if reply.Error != nil {
		b.check(reply.Error)
	}
	return reply, results
}

// memfd returns allocated memory that starts with header.
func (b *bare) memfd(size int, header []byte, seals int) int {
	fd, err := unix.MemfdCreate("bare", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	b.check(err)
	b.held = append(b.held, fd)
	b.check(unix.Fallocate(fd, 0, 0, int64(size)))
	_, err = unix.Pwrite(fd, header, 0)
	b.check(err)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
	b.check(err)
	return fd
}

const sizeSeals = unix.F_SEAL_SHRINK | unix.F_SEAL_GROW

func ringBytes(cells int) int { return 512 + (cells+min(cells/4, 2048))*64 }

func (b *bare) portMemory(seals int) int {
	const cells = 512
	header := []byte("WEFT")
	for _, word := range []uint32{1, cells, cells, cells} {
		header = le.AppendUint32(header, word)
	}
	return b.memfd(512+3*ringBytes(cells), header, seals)
}

// barePort is the dialer's side of a port. It reaches the rings through the
// descriptor, and never goes round one.
type barePort struct {
	*bare
	socket, memory int
	// next is the offset of each lane's next record, and first that of its first.
	first, next [3]int
}

const requestLane, controlLane, replyLane = 0, 1, 2

func (b *bare) openPort(socket, memory int) *barePort {
	p := &barePort{bare: b, socket: socket, memory: memory}
	start := 512
	for lane := range p.first {
		p.first[lane] = start + 512
		start += ringBytes(int(le.Uint32(p.load(8+4*lane, 4))))
	}
	p.next = p.first
	return p
}

func (b *bare) dial(node, name string) *barePort {
	memory := b.portMemory(sizeSeals)
	_, fds := b.must(request("dial", node, name), memory)
	return b.openPort(fds[0], memory)
}

func (p *barePort) load(offset, length int) []byte {
	data := make([]byte, length)
	_, err := unix.Pread(p.memory, data, int64(offset))
	p.check(err)
	return data
}

func (p *barePort) store(offset int, data []byte) {
	_, err := unix.Pwrite(p.memory, data, int64(offset))
	p.check(err)
}

func (p *barePort) stamp(lane int) uint32 { return uint32(p.next[lane]-p.first[lane])/64 | 1<<31 }

// prepare writes all of a record but the stamp that publishes it.
func (p *barePort) prepare(lane int, kind ring.Kind, length int, tag uint64, body []byte) {
	p.store(p.next[lane]+4, append(le.AppendUint64(le.AppendUint32(nil, uint32(length)|uint32(kind)<<24), tag), body...))
}

func (p *barePort) publish(lane, length int) {
	p.store(p.next[lane], le.AppendUint32(nil, p.stamp(lane)))
	p.next[lane] += (16 + length + 63) / 64 * 64
	p.bell()
}

// bell may find that the peer has closed already.
func (p *barePort) bell() { _ = unix.Send(p.socket, []byte{1}, unix.MSG_NOSIGNAL) }

func (p *barePort) send(lane int, kind ring.Kind, tag uint64, body []byte) {
	p.prepare(lane, kind, len(body), tag, body)
	p.publish(lane, len(body))
}

// receive returns the next reply but an allowance, or the kind None and why the peer has closed.
func (p *barePort) receive() (ring.Kind, []byte) {
	packet := make([]byte, 2048)
	for deadline := time.Now().Add(fabrictest.Timeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if at := p.next[replyLane]; le.Uint32(p.load(at, 4)) == p.stamp(replyLane) {
			word := le.Uint32(p.load(at+4, 4))
			length := int(word & (1<<24 - 1))
			p.next[replyLane] += (16 + length + 63) / 64 * 64
			if kind := ring.Kind(word >> 24); kind != wire.Allowance {
				return kind, p.load(at+16, length)
			}
			continue
		}
		if n, _, err := unix.Recvfrom(p.socket, packet, unix.MSG_DONTWAIT); err == nil && n > 0 && packet[0] == 3 {
			return ring.None, packet[1:n]
		}
	}
	p.check(os.ErrDeadlineExceeded)
	return ring.None, nil
}
