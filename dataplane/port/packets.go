package port

import (
	"encoding/binary"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
)

const (
	// MaxShared is how many regions one side may have shared at a time.
	MaxShared = 256
	// maxOffered is how many resizes of a lane may be ahead of its reader.
	maxOffered = 8
	// shareTimeout is how long a peer may leave its socket full.
	shareTimeout = 5 * time.Second
	// maxQueuedPackets is more than a socket holds, so one drain sees all that
	// was sent before it began.
	maxQueuedPackets = 4096
)

type offeredRing struct {
	region *shm.Region
	cells  int
}

// Share lets the peer map file, and find it by Region under id.
func (p *Port) Share(id uint32, file *os.File) error {
	return p.sendSoon(binary.LittleEndian.AppendUint32([]byte{packetShare}, id), file)
}

// Unshare tells the peer to let go of what was shared under id.
func (p *Port) Unshare(id uint32) error {
	return p.sendSoon(binary.LittleEndian.AppendUint32([]byte{packetUnshare}, id), nil)
}

func (p *Port) sendSoon(packet []byte, file *os.File) error {
	err := p.socket.send(packet, file, time.Now().Add(shareTimeout))
	if err == nil {
		return nil
	}
	p.drain()
	if ended := p.Err(); ended != nil {
		return ended
	}
	return fault.New(fault.Limit, "the peer takes no more shared memory: %v; check that it is running", err)
}

// Region returns the memory that the peer shared under id, or nil. It stays
// shared until the peer unshares it or the port is released, unless retained.
func (p *Port) Region(id uint32) *shm.Region {
	if region := p.lookUp(id); region != nil {
		return region
	}
	// The packet was sent before the record that names it, but may be unread.
	p.drain()
	return p.lookUp(id)
}

func (p *Port) lookUp(id uint32) *shm.Region {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shared[id]
}

// listen takes packets until the port ends, and then closes the socket.
func (p *Port) listen() {
	_ = p.socket.raw.Read(func(fd uintptr) bool {
		for p.takePackets(fd) {
		}
		return p.Err() != nil
	})
	p.Close(errPeerGone)
	<-p.told
	_ = p.socket.file.Close()
}

var errPeerGone = fault.New(fault.PeerGone, "the process at the other end has exited")

func (p *Port) drain() {
	_ = p.socket.raw.Control(func(fd uintptr) { p.takePackets(fd) })
}

// takePackets acts on queued packets, and reports whether more may be queued.
// It never closes the socket: that would wait for the read that it runs in.
func (p *Port) takePackets(fd uintptr) (more bool) {
	p.receiving.Lock()
	defer p.receiving.Unlock()
	for range maxQueuedPackets {
		packet, file, err := p.inbox.receive(fd)
		if errors.Is(err, unix.EAGAIN) {
			return false
		}
		reason := errPeerGone
		if err == nil {
			reason = p.take(packet, file)
		}
		if file != nil {
			_ = file.Close()
		}
		if reason != nil {
			if p.end(reason) {
				_ = sendPacket(fd, reason.Append([]byte{packetClose}), nil)
				close(p.told)
			}
			_ = unix.Shutdown(int(fd), unix.SHUT_RDWR) // wakes listen
			return false
		}
		p.wake()
	}
	return true
}

// take acts on one packet, and returns a reason if it ends the port.
func (p *Port) take(packet []byte, file *os.File) *fault.Error {
	kind, payload := packet[0], packet[1:]
	switch {
	case kind == packetAccept && !p.isAccepted:
		p.isAccepted = true
		close(p.accepted)
	case kind == packetClose:
		return fault.Parse(payload)
	case kind == packetShare && len(payload) == 4 && file != nil:
		return p.takeShared(binary.LittleEndian.Uint32(payload), file)
	case kind == packetUnshare && len(payload) == 4:
		p.dropShared(binary.LittleEndian.Uint32(payload))
	case kind == packetRing && len(payload) == 5 && file != nil:
		return p.takeRing(Lane(payload[0]), int(binary.LittleEndian.Uint32(payload[1:])), file)
	case kind == packetFollowed && len(payload) == 1 && Lane(payload[0]) < Lanes:
		p.takeFollowed(Lane(payload[0]))
	case kind == packetShare, kind == packetUnshare, kind == packetRing:
		return fault.New(fault.Corrupt, "a packet was malformed, or its descriptor did not arrive; check the limit on open files (ulimit -n)")
	}
	return nil
}

func (p *Port) takeShared(id uint32, file *os.File) *fault.Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.released || p.shared[id] != nil || len(p.shared) >= MaxShared {
		return fault.New(fault.Corrupt, "a buffer was shared twice, or more than %d were", MaxShared)
	}
	region, err := p.mapTheirs(file)
	if err != nil {
		return fault.From(err)
	}
	if p.shared == nil {
		p.shared = make(map[uint32]*shm.Region)
	}
	p.shared[id] = region
	return nil
}

func (p *Port) dropShared(id uint32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if region := p.shared[id]; region != nil {
		region.Release()
		p.budget.Give(mappedCost(region.Size()))
		delete(p.shared, id)
	}
}

func (p *Port) takeRing(lane Lane, cells int, file *os.File) *fault.Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.released || lane >= Lanes || p.side.Writes(lane) || ring.CheckDepth(cells) != nil || len(p.offered[lane]) >= maxOffered {
		return fault.New(fault.Corrupt, "lane %d cannot be resized to %d cells now", lane, cells)
	}
	region, err := p.mapTheirs(file)
	if err != nil {
		return fault.From(err)
	}
	if region.Size() != int64(ring.Bytes(cells)) {
		region.Release()
		return fault.New(fault.Corrupt, "a ring of %d cells does not match its %d bytes of memory", cells, region.Size())
	}
	p.offered[lane] = append(p.offered[lane], offeredRing{region, cells})
	return nil
}

// takeFollowed stops counting the ring that the lane's reader has left.
func (p *Port) takeFollowed(lane Lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if rings := p.written[lane]; p.followed[lane] && len(rings) > 1 {
		p.budget.Give(rings[0])
		p.written[lane] = rings[1:]
	}
	p.followed[lane] = true
}

// mapTheirs maps memory that the peer sent, if the budget has room. A failure
// ends the port, so Release gives back what it took.
func (p *Port) mapTheirs(file *os.File) (*shm.Region, error) {
	region, err := shm.Map(file, true)
	if err != nil {
		return nil, err
	}
	if err := p.budget.Take(mappedCost(region.Size())); err != nil {
		region.Release()
		return nil, err
	}
	return region, nil
}
