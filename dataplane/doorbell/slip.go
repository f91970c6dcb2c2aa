package doorbell

import (
	"time"

	"github.com/weftfabric/weft/dataplane/shm"
)

const (
	// slipTime lets a writer at full speed get a few hundred cells ahead.
	slipTime = 6 * time.Microsecond
	// A run of streamRun records suggests a stream, and one of worthwhileRun
	// after a slip confirms it.
	streamRun     = 8
	worthwhileRun = 96
	// slipsSkipped is how many chances pass after a slip that did not pay.
	slipsSkipped = 128
)

// Slip keeps the reader of a fast stream away from its writer. A reader that has
// caught up polls the cache line that is being written, which slows both to a
// third. It belongs to one goroutine at a time, and the zero value is ready to use.
type Slip struct {
	// run counts the records since the reader last caught up.
	run     int
	slipped bool
	skip    int
}

// Took notes that n records were read in a row, and whether the ring then ran
// dry. If so, and they were part of a stream, it lets the writer get ahead.
func (s *Slip) Took(n int, dry bool) {
	if s.run += n; !dry {
		return
	}
	if s.run >= streamRun || s.slipped {
		s.caughtUp()
	}
	s.run = 0
}

func (s *Slip) caughtUp() {
	if s.slipped && s.run < worthwhileRun {
		s.skip = slipsSkipped
	}
	if s.slipped = s.skip == 0; !s.slipped {
		s.skip = max(0, s.skip-1)
		return
	}
	for end := now() + slipTime; now() < end; {
		shm.Pause()
	}
}
