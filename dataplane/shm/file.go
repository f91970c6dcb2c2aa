// Package shm is shared memory: sealed memfds, their mappings, and atomic
// access to words in them. It is not API.
package shm

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
)

// MaxBytes is the largest memory that can be allocated or mapped.
const MaxBytes int64 = 1 << 40

// Allocate returns a memfd of the size with all its pages in place, so that a
// shortage shows here and not at a later touch. Its size is sealed. The label
// appears in /proc/PID/maps after "memfd:weft-".
func Allocate(label string, size int64) (*os.File, error) {
	if size <= 0 {
		return nil, fault.New(fault.Invalid, "cannot allocate %d bytes: the size must be at least 1", size)
	}
	if err := checkRoom(size); err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate("weft-"+label, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fault.New(fault.Limit, "cannot create shared memory: %v; raise the limit on open files (ulimit -n)", err)
	}
	file := os.NewFile(uintptr(fd), "weft-"+label)
	err = fill(fd, size)
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	}
	if err != nil {
		_ = file.Close()
		return nil, fault.New(fault.NoMemory, "cannot allocate %d bytes of shared memory: %v; free some or ask for less", size, err)
	}
	return file, nil
}

// fill allocates in steps, because a signal undoes the whole of a fallocate.
func fill(fd int, size int64) error {
	const stepBytes = 4 << 20
	for done := int64(0); done < size; {
		step := min(stepBytes, size-done)
		switch err := unix.Fallocate(fd, 0, done, step); {
		case err == nil:
			done += step
		case !errors.Is(err, unix.EINTR):
			return err
		}
	}
	return nil
}

// SealWrites forbids every later write and writable mapping of the file,
// through any descriptor. Mappings that exist stay as they are.
func SealWrites(file *os.File) error {
	if _, err := unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_FUTURE_WRITE); err != nil {
		return fmt.Errorf("seal shared memory against writes: %w", err)
	}
	return nil
}

// WritesSealed reports whether SealWrites has been applied to the file.
func WritesSealed(file *os.File) bool {
	seals, err := unix.FcntlInt(file.Fd(), unix.F_GET_SEALS, 0)
	return err == nil && seals&unix.F_SEAL_FUTURE_WRITE != 0
}

// ReadOnly returns a second descriptor of the file that cannot write, and sets
// the file's mode so that only its owner's uid and root can reopen it.
func ReadOnly(file *os.File) (*os.File, error) {
	if err := file.Chmod(0o400); err != nil {
		return nil, fmt.Errorf("restrict shared memory: %w", err)
	}
	reader, err := os.Open(fmt.Sprintf("/proc/self/fd/%d", file.Fd()))
	if err != nil {
		return nil, fmt.Errorf("reopen shared memory for reading (is /proc mounted?): %w", err)
	}
	return reader, nil
}

// Dup returns a second descriptor of the same open file.
func Dup(file *os.File) (*os.File, error) {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, fault.New(fault.Limit, "cannot duplicate a descriptor: %v; raise the limit on open files (ulimit -n)", err)
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

// checkedSize returns the size of a file that a peer may have made, if no
// access to a mapping of it can raise SIGBUS or make this process pay for its
// pages. Hugetlb files are refused: a hole punched in one can.
func checkedSize(file *os.File) (int64, error) {
	fd := file.Fd()
	seals, err := unix.FcntlInt(fd, unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return 0, fault.New(fault.Corrupt, "the shared memory is not a memfd sealed against shrinking")
	}
	var fs unix.Statfs_t
	var stat unix.Stat_t
	if unix.Fstatfs(int(fd), &fs) != nil || fs.Type != unix.TMPFS_MAGIC || unix.Fstat(int(fd), &stat) != nil {
		return 0, fault.New(fault.Corrupt, "the shared memory is not an ordinary memfd")
	}
	if stat.Size <= 0 || stat.Size > MaxBytes || stat.Blocks*512 < stat.Size {
		return 0, fault.New(fault.Corrupt, "the shared memory of %d bytes is empty, too large or not allocated up front", stat.Size)
	}
	return stat.Size, nil
}
