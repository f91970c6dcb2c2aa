package doorbell

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/shm"
)

const (
	// nearSpins is how many looks, a few microseconds' worth, come before each
	// yield when the peer runs on this host.
	nearSpins = 128
	// A wait yields for between these times before it sleeps. Waking a sleeper
	// costs some 6 µs, and a reply over TCP takes some tens.
	minPatience = 5 * time.Microsecond
	maxPatience = 100 * time.Microsecond
)

var (
	manyCPUs = runtime.NumCPU() > 1
	// yielders counts the goroutines that are keeping a thread by yielding.
	// Past half of the threads, they would starve those they wait for.
	yielders    atomic.Int32
	maxYielders = int32(max(1, runtime.GOMAXPROCS(0)/2))
	origin      = time.Now()
)

// now returns monotonic time. It is never zero.
func now() time.Duration { return time.Since(origin) + 1 }

// Spinner paces a polling loop: spin briefly, yield the CPU, then sleep. It
// belongs to one goroutine at a time, and the zero value is ready to use.
type Spinner struct {
	// Busy never gives up for sleep.
	Busy bool
	// Far skips the spin, because the answer has to pass through other
	// processes that may need this CPU.
	Far bool

	spins int
	// deadline is when yielding ends; zero before the first yield.
	deadline time.Duration
	// misses counts recent waits that ended in sleep all the same. Each halves
	// the patience, so that a slow stream does not keep a CPU busy.
	misses uint8
}

// Spin passes a little time after a look that found nothing. It returns false
// when the caller should sleep instead, and then starts over.
func (s *Spinner) Spin() bool {
	if s.spins < nearSpins && !s.Far && (manyCPUs || s.Busy) {
		s.spins++
		shm.Pause()
		return true
	}
	return s.yield()
}

// Reset starts over after a look that found something.
func (s *Spinner) Reset() {
	s.spins = 0
	if s.deadline != 0 {
		s.deadline, s.misses = 0, 0
	}
}

func (s *Spinner) yield() bool {
	if s.Busy {
		s.spins = 0
		yieldCPU()
		return true
	}
	t := now()
	if s.deadline == 0 {
		s.deadline = t + s.patience()
	}
	keep := yielders.Add(1) <= maxYielders && t < s.deadline
	if keep {
		yieldCPU()
	} else {
		s.spins, s.deadline = 0, 0
		s.misses++
	}
	yielders.Add(-1)
	return keep
}

// patience is whole again at every 16th miss, in case the peer has sped up.
func (s *Spinner) patience() time.Duration {
	return max(minPatience, maxPatience>>(s.misses%16/2))
}

// yieldCPU lets other processes run. runtime.Gosched would not, and it would
// wake an idle thread each time.
func yieldCPU() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
