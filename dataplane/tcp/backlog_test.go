package tcp

import (
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/internal/must"
)

func TestTheLimitOnUnsentBytesFollowsTheRate(t *testing.T) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must.OK(t, err)
	defer unix.Close(fd)
	b := newBacklog(fd)
	for _, step := range []struct {
		bytes int
		in    time.Duration
		want  int
	}{
		{sampleBytes - 1, 0, leastBacklogBytes}, // too little to tell
		{1 << 42, time.Minute, mostBacklogBytes},
		{sampleBytes, time.Minute, leastBacklogBytes},
	} {
		b.since = time.Now().Add(-step.in)
		b.wrote(fd, step.bytes)
		if got, err := unix.GetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT); got != step.want {
			t.Errorf("after %d bytes in %v the limit is %d (%v), want %d", step.bytes, step.in, got, err, step.want)
		}
	}
}
