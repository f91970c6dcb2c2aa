package bench

import (
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// CPUs returns the CPUs of a pinned server and its driver: the first two that
// this process may use, or the only one twice.
func CPUs() (server, driver int, err error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return 0, 0, fmt.Errorf("reading the allowed CPUs: %w", err)
	}
	var allowed []int
	for cpu := 0; len(allowed) < min(2, set.Count()); cpu++ {
		if set.IsSet(cpu) {
			allowed = append(allowed, cpu)
		}
	}
	return allowed[0], allowed[len(allowed)-1], nil
}

// pin confines a running process to one CPU. Affinity belongs to threads, and one
// that is not yet pinned may start another, so it goes on until none is new.
func pin(pid, cpu int) error {
	var set unix.CPUSet
	set.Set(cpu)
	pinned := map[int]bool{}
	for {
		threads, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		if err != nil {
			return err
		}
		known := len(pinned)
		for _, thread := range threads {
			id, err := strconv.Atoi(thread.Name())
			if err != nil {
				return err
			}
			if err := unix.SchedSetaffinity(id, &set); err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("pinning process %d to CPU %d: %w", pid, cpu, err)
			}
			pinned[id] = true
		}
		if len(pinned) == known {
			return nil
		}
	}
}
