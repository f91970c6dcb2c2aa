package port

import (
	"encoding/binary"
	"os"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
)

// Lane is one of a port's three rings.
type Lane uint8

const (
	// Requests runs from the dialer to the acceptor, who may stop reading it.
	Requests Lane = iota
	// Control runs the same way, and is read even while Requests is not.
	Control
	// Replies runs from the acceptor to the dialer.
	Replies
	// Lanes is the number of lanes.
	Lanes
)

// Side is one end of a port.
type Side uint8

// The two ends.
const (
	Dialer Side = iota
	Acceptor
)

// Writes reports whether the side is the lane's writer. Otherwise it reads it.
func (s Side) Writes(lane Lane) bool { return (s == Acceptor) == (lane == Replies) }

// Geometry is each lane's depth in cells.
type Geometry [Lanes]int

// Check returns a fault.Invalid error unless rings can have those depths.
func (g Geometry) Check() error {
	for _, cells := range g {
		if err := ring.CheckDepth(cells); err != nil {
			return err
		}
	}
	return nil
}

// Bytes returns the memory that a port of this geometry takes.
func (g Geometry) Bytes() int64 {
	size := headerBytes
	for _, cells := range g {
		size += ring.Bytes(cells)
	}
	return int64(size)
}

// The layout of a port's memory. Numbers are little-endian.
//
//	  0  magic    "WEFT"
//	  4  version  u32
//	  8  depths   u32 for each lane
//	512  the lanes' rings, in order
const (
	magic         = "WEFT"
	version       = 1
	versionOffset = 4
	depthsOffset  = 8
	headerBytes   = 512
)

// NewMemory allocates the memory of a port. Both sides pass it to Open.
func NewMemory(g Geometry) (*os.File, error) {
	if err := g.Check(); err != nil {
		return nil, err
	}
	file, err := shm.Allocate("port", g.Bytes())
	if err != nil {
		return nil, err
	}
	header := binary.LittleEndian.AppendUint32([]byte(magic), version)
	for _, cells := range g {
		header = binary.LittleEndian.AppendUint32(header, uint32(cells))
	}
	if _, err := file.WriteAt(header, 0); err != nil {
		_ = file.Close()
		return nil, fault.New(fault.NoMemory, "cannot write to shared memory: %v", err)
	}
	return file, nil
}

// readGeometry reads the header of memory that a peer may have made.
func readGeometry(mem []byte) (Geometry, error) {
	var g Geometry
	if len(mem) < headerBytes || string(mem[:len(magic)]) != magic {
		return g, fault.New(fault.Corrupt, "the shared memory holds no rings")
	}
	if theirs := binary.LittleEndian.Uint32(mem[versionOffset:]); theirs != version {
		return g, fault.New(fault.Version, "the peer's rings have version %d and this program's have version %d: upgrade the older one", theirs, version)
	}
	for lane := range g {
		g[lane] = int(binary.LittleEndian.Uint32(mem[depthsOffset+4*lane:]))
	}
	if g.Check() != nil || g.Bytes() != int64(len(mem)) {
		return g, fault.New(fault.Corrupt, "rings of %v cells do not match their %d bytes of memory", g, len(mem))
	}
	return g, nil
}
