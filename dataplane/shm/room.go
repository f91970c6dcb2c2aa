package shm

import (
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weftfabric/weft/dataplane/fault"
)

// checkRoom refuses a size that does not fit. The kernel would not: it answers
// an oversized memfd by killing a process.
func checkRoom(size int64) error {
	const uncheckedBytes = 4 << 20 // rings and small buffers are not worth the file reads
	if size <= uncheckedBytes {
		return nil
	}
	if room := Room(); size > room {
		return fault.New(fault.NoMemory, "cannot allocate %s of shared memory: only %s is available; ask for less, free some or raise the memory limit",
			humanize.IBytes(uint64(size)), humanize.IBytes(uint64(room)))
	}
	return nil
}

// Room estimates how many bytes this process can allocate now: the least of
// what the machine and each of its memory cgroups have left.
func Room() int64 { return roomUnder("/") }

// cgroupFiles names the memory controller's files in one cgroup version.
type cgroupFiles struct{ mount, limit, usage, activeCache, inactiveCache string }

var cgroupVersions = map[string]cgroupFiles{ // by the controller field of /proc/self/cgroup
	"":       {"sys/fs/cgroup", "memory.max", "memory.current", "active_file", "inactive_file"},
	"memory": {"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file", "total_inactive_file"},
}

func roomUnder(root string) int64 {
	room := MaxBytes
	if kib, ok := number(filepath.Join(root, "proc/meminfo"), "MemAvailable:"); ok {
		room = min(room, kib<<10)
	}
	memberships, _ := os.ReadFile(filepath.Join(root, "proc/self/cgroup"))
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		files, known := cgroupVersions[fields[1]]
		for group := filepath.Join("/", fields[2]); known; group = filepath.Dir(group) {
			room = min(room, files.room(filepath.Join(root, files.mount, group)))
			known = group != "/"
		}
	}
	return room
}

func (f cgroupFiles) room(dir string) int64 {
	limit, limited := number(filepath.Join(dir, f.limit), "")
	if !limited || limit > MaxBytes {
		return math.MaxInt64
	}
	usage, _ := number(filepath.Join(dir, f.usage), "")
	active, _ := number(filepath.Join(dir, "memory.stat"), f.activeCache)
	inactive, _ := number(filepath.Join(dir, "memory.stat"), f.inactiveCache)
	return max(0, limit-usage+active+inactive) // the kernel can drop the page cache
}

// number returns the number after key at the start of one of the file's lines.
func number(path, key string) (int64, bool) {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if rest, found := strings.CutPrefix(line, key); found {
			digits, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, err := strconv.ParseInt(digits, 10, 64)
			return n, err == nil
		}
	}
	return 0, false
}
