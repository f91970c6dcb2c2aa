package shm

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
)

// Region is a mapping of shared memory.
//
// Its addresses stay valid for as long as the Region is reachable. Releasing it
// gives up the shared pages at once but leaves private zero pages in their
// place, so code that races with a release cannot fault and needs no lock. A
// slice of Bytes does not keep the Region reachable: hold the Region too.
type Region struct {
	mem  []byte
	refs atomic.Int32
	// remap orders Replace and the last Release, so that a released Region
	// never gets shared pages back.
	remap sync.Mutex
}

// Create allocates shared memory and maps it for writing. The caller closes the
// file once it has been passed on.
func Create(label string, size int64) (*Region, *os.File, error) {
	file, err := Allocate(label, size)
	if err != nil {
		return nil, nil, err
	}
	region, err := Map(file, true)
	if err != nil {
		_ = file.Close()
		return nil, nil, err
	}
	return region, file, nil
}

// Map maps a whole memfd, which may come from a hostile peer. It does not keep
// the file.
func Map(file *os.File, writable bool) (*Region, error) {
	size, err := checkedSize(file)
	if err != nil {
		return nil, err
	}
	prot := unix.PROT_READ
	if writable {
		prot |= unix.PROT_WRITE
	}
	base, err := mapAligned(int(file.Fd()), uintptr(size), prot)
	if err != nil {
		return nil, fault.New(fault.NoMemory, "cannot map %d bytes of shared memory: %v", size, err)
	}
	r := &Region{mem: unsafe.Slice((*byte)(base), size)}
	r.refs.Store(1)
	runtime.AddCleanup(r, func(length uintptr) { _ = unix.MunmapPtr(base, length) }, uintptr(size))
	return r, nil
}

// mapAligned puts a large mapping where huge pages can back it, which the
// kernel does by itself only if they are the default for shared memory.
func mapAligned(fd int, size uintptr, prot int) (unsafe.Pointer, error) {
	const hugePageBytes = 2 << 20
	if size < hugePageBytes {
		return unix.MmapPtr(fd, 0, nil, size, prot, unix.MAP_SHARED)
	}
	page := uintptr(os.Getpagesize())
	size = (size + page - 1) &^ (page - 1)
	space, err := unix.MmapPtr(-1, 0, nil, size+hugePageBytes, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, err
	}
	before := -uintptr(space) % hugePageBytes
	base, err := unix.MmapPtr(fd, 0, unsafe.Add(space, before), size, prot, unix.MAP_SHARED|unix.MAP_FIXED)
	if err != nil {
		_ = unix.MunmapPtr(space, size+hugePageBytes)
		return nil, err
	}
	_ = unix.MunmapPtr(space, before) // fails harmlessly if there is nothing before
	_ = unix.MunmapPtr(unsafe.Add(base, size), hugePageBytes-before)
	return base, nil
}

// Bytes returns the whole mapping.
func (r *Region) Bytes() []byte { return r.mem }

// Size returns the mapping's length in bytes.
func (r *Region) Size() int64 { return int64(len(r.mem)) }

// Slice returns length bytes from offset, or a fault.OutOfRange error.
func (r *Region) Slice(offset, length uint64) ([]byte, error) {
	if err := CheckRange(offset, length, uint64(len(r.mem))); err != nil {
		return nil, err
	}
	return r.mem[offset : offset+length : offset+length], nil
}

// CheckRange returns a fault.OutOfRange error unless length bytes from offset
// lie within size.
func CheckRange(offset, length, size uint64) error {
	if offset > size || length > size-offset {
		return fault.New(fault.OutOfRange, "%d bytes at offset %d lie outside the %d bytes that there are: keep offset plus length within the size", int64(length), int64(offset), size)
	}
	return nil
}

// Locate returns p's offset in the mapping, if p is non-empty and wholly in it.
func (r *Region) Locate(p []byte) (offset uint64, ok bool) {
	offset = uint64(uintptr(unsafe.Pointer(unsafe.SliceData(p))) - uintptr(r.base()))
	size := uint64(len(r.mem))
	return offset, len(p) > 0 && offset < size && uint64(len(p)) <= size-offset
}

// Replace maps another file of the same size at the same address, for writing.
func (r *Region) Replace(file *os.File) error {
	r.remap.Lock()
	defer r.remap.Unlock()
	if r.refs.Load() <= 0 {
		return fault.New(fault.Closed, "the memory has been released")
	}
	if size, err := checkedSize(file); err != nil || size != r.Size() {
		return fault.New(fault.Invalid, "the new memory must be shared memory of %d bytes", r.Size())
	}
	_, err := unix.MmapPtr(int(file.Fd()), 0, r.base(), uintptr(len(r.mem)), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED)
	if err != nil {
		return fault.New(fault.NoMemory, "cannot map %d bytes of shared memory: %v", len(r.mem), err)
	}
	return nil
}

// Collapse asks the kernel to back the mapping with transparent huge pages.
func (r *Region) Collapse() error {
	// The kernel may move pages only once they are mapped.
	_ = unix.Madvise(r.mem, unix.MADV_POPULATE_WRITE)
	if err := unix.Madvise(r.mem, unix.MADV_COLLAPSE); err != nil {
		return fault.New(fault.NoMemory, "the kernel gave no huge pages for %d bytes: %v; they need Linux 6.1, a size of 2 MiB or more, and free memory", len(r.mem), err)
	}
	return nil
}

// Retain adds a holder, who must call Release. It reports false, and adds none,
// if the Region is released already.
func (r *Region) Retain() bool {
	for refs := r.refs.Load(); refs > 0; refs = r.refs.Load() {
		if r.refs.CompareAndSwap(refs, refs+1) {
			return true
		}
	}
	return false
}

// Released reports whether the last holder has gone.
func (r *Region) Released() bool { return r.refs.Load() <= 0 }

// Release drops a holder. The last one gives up the shared pages.
func (r *Region) Release() {
	if r.refs.Add(-1) != 0 {
		return
	}
	r.remap.Lock()
	defer r.remap.Unlock()
	// On failure the shared pages stay until the Region is collected.
	_, _ = unix.MmapPtr(-1, 0, r.base(), uintptr(len(r.mem)), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE|unix.MAP_FIXED)
}

func (r *Region) base() unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(r.mem)) }
