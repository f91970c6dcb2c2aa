package tcp

import (
	"time"

	"golang.org/x/sys/unix"
)

// The kernel holds about backlogTime's worth of unsent bytes. More would delay what
// is written next, and less would leave all the work of sending to the writer's CPU.
const (
	backlogTime       = 2 * time.Millisecond
	leastBacklogBytes = 128 << 10
	mostBacklogBytes  = 4 << 20
	// sampleBytes is how much is written between two looks at the rate.
	sampleBytes = 4 * mostBacklogBytes
)

// A backlog fits a TCP socket's limit on unsent bytes to its rate.
type backlog struct {
	written int
	since   time.Time
}

func newBacklog(fd int) *backlog {
	limitUnsent(fd, leastBacklogBytes)
	return &backlog{since: time.Now()}
}

func (b *backlog) wrote(fd, bytes int) {
	if b.written += bytes; b.written >= sampleBytes {
		perBacklogTime := int64(b.written) * int64(backlogTime) / max(1, int64(time.Since(b.since)))
		limitUnsent(fd, int(min(max(perBacklogTime, leastBacklogBytes), mostBacklogBytes)))
		*b = backlog{since: time.Now()}
	}
}

// limitUnsent only tunes latency: a kernel that lacks the option still carries the link.
func limitUnsent(fd, bytes int) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, bytes)
}
