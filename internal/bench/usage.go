package bench

import (
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// usage is what some processes hold together.
type usage struct {
	residentBytes, privateBytes, programBytes float64
	// sharedBytes counts each piece of shared memory once and whole, because it is
	// allocated whether or not a process has touched it.
	sharedBytes float64
	descriptors float64
}

func (u usage) bytes() float64 { return u.privateBytes + u.programBytes + u.sharedBytes }

func usageOf(pids ...int) (usage, error) {
	var u usage
	counted := map[uint64]bool{}
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return u, err
		}
		status, err := process.NewStatus()
		if err != nil {
			return u, err
		}
		descriptors, err := process.FileDescriptorsLen()
		if err != nil {
			return u, err
		}
		mappings, err := process.ProcMaps()
		if err != nil {
			return u, err
		}
		u.residentBytes += float64(status.VmRSS)
		u.privateBytes += float64(status.RssAnon)
		u.programBytes += float64(status.RssFile)
		u.descriptors += float64(descriptors)
		for _, m := range mappings {
			if strings.HasPrefix(m.Pathname, "/memfd:") && !counted[m.Inode] {
				counted[m.Inode] = true
				u.sharedBytes += float64(m.EndAddr - m.StartAddr)
			}
		}
	}
	return u, nil
}

// cpuTime reads the clock that clock_getcpuclockid(3) names. The times in /proc
// advance in ticks of 10 ms, which is 1% of a second.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var t unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &t)
	return time.Duration(t.Nano()), err
}
