package mux

import "time"

const (
	// vigilTime covers the round trip of a fast network.
	vigilTime = 50 * time.Microsecond
	// mostSkipped bounds the writes between two vigils, when answers do not come in time.
	mostSkipped = 1023
)

// A vigil is a polling pump's wait for the answer to a short write. It keeps the CPU,
// since after a yield the answer would wait for the CPU to come back. That holds up
// an application on the same CPU, so vigils that run out become ever rarer.
type vigil struct {
	since time.Time // zero unless one is kept
	// After a vigil has run out, skip writes go without one.
	skip, skipped int
}

// begin reports whether this write has a vigil.
func (v *vigil) begin(now time.Time) bool {
	if v.skipped < v.skip {
		v.skipped++
		return false
	}
	v.since = now
	return true
}

func (v *vigil) kept() bool { return !v.since.IsZero() }

// check ends a vigil that has run out.
func (v *vigil) check(now time.Time) {
	if now.Sub(v.since) >= vigilTime {
		*v = vigil{skip: min(2*v.skip+1, mostSkipped)}
	}
}

// answered ends a vigil, if one is kept.
func (v *vigil) answered() {
	if v.kept() {
		*v = vigil{}
	}
}
