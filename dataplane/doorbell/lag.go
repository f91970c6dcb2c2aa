package doorbell

import "github.com/weftfabric/weft/dataplane/shm"

// A lag is counted in parts of one pause of the CPU.
const (
	lagParts = 32
	// mostLag is about a round trip between distant CPUs.
	mostLag = 24 * lagParts
	// Each look shortens the lag by one part, and one that comes too early adds
	// earlyParts. So about one in earlyParts does.
	earlyParts = 4
)

// Lag holds a reader back from the next cell until an answer is likely to be in it. An
// earlier look takes the cache line from the writer, who must then fetch it back. It
// belongs to one goroutine at a time, and the zero value is ready to use.
type Lag struct{ parts int }

// Pass passes the time before a look.
func (l *Lag) Pass() {
	if l.parts > 0 {
		l.pass()
	}
}

func (l *Lag) pass() {
	l.parts--
	for range l.parts / lagParts {
		shm.Pause()
	}
}

// Lengthen follows a look that came too early.
func (l *Lag) Lengthen() { l.parts = min(l.parts+earlyParts, mostLag) }

// Drop starts again from no lag.
func (l *Lag) Drop() { l.parts = 0 }
