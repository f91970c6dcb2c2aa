package host

import (
	"encoding/binary"
	"os"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
)

// memory is what an exporter hands over with a segment.
type memory struct {
	file, status *os.File
	// readOnly is nil unless the segment has both readers and writers.
	readOnly   *os.File
	sealed     bool
	region     *shm.Region
	generation uint64
}

// openMemory takes over the files if it succeeds.
func openMemory(files []*os.File, generation uint64, list access.List) (*memory, error) {
	if len(files) != 2 && len(files) != 3 {
		return nil, fault.New(fault.Invalid, "a segment came with %d descriptors, not 2 or 3: check the agent's limit on open files", len(files))
	}
	m := &memory{file: files[0], status: files[1], sealed: shm.WritesSealed(files[0]), generation: generation}
	if len(files) == 3 {
		m.readOnly = files[2]
	}
	if m.sealed && list.Has(access.Write) || !shm.WritesSealed(m.status) {
		return nil, fault.New(fault.Invalid, "seal a segment's status page against writes, and its memory only if no rule grants them")
	}
	var err error
	if m.region, err = shm.Map(m.file, !m.sealed); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *memory) close() {
	m.region.Release()
	port.CloseFiles([]*os.File{m.file, m.status, m.readOnly})
}

// sameAs takes two memories for one if it cannot tell.
func (m *memory) sameAs(other *memory) bool {
	a, errA := m.file.Stat()
	b, errB := other.file.Stat()
	return errA != nil || errB != nil || os.SameFile(a, b)
}

// descriptorFor returns the descriptor that gives an importer on this host its
// right and no more, or nil if there is none and the agent must serve it. The
// owner's uid and root could reopen a read-only descriptor for writing, and so
// could the agent's uid if it made the memory on the owner's behalf. A pod's
// uid proves nothing: its author picks that of each container, and they can pass
// descriptors to each other.
func (m *memory) descriptorFor(right access.Right, importer, owner access.Identity) *os.File {
	switch {
	case right == access.Write || m.sealed:
		return m.file
	case !importer.InPod() && importer.UID != owner.UID && importer.UID != 0 && importer.UID != uint32(os.Geteuid()):
		return m.readOnly
	default:
		return nil
	}
}

// signals returns how many signals the exporter has sent.
func (m *memory) signals() uint64 {
	var count [8]byte
	_, _ = m.status.ReadAt(count[:], local.StatusSignalsOffset) // a short page counts as none
	return binary.LittleEndian.Uint64(count[:])
}
