package host

import (
	"math"
	"sync"
	"time"

	"github.com/weftfabric/weft/internal/local"
)

// maxBytesPerMicrosecond, 256 GB/s, is more than a process can write to rings.
const maxBytesPerMicrosecond = 256_000

// localTraffic is the sum of what clients have counted.
type localTraffic struct {
	mu    sync.Mutex
	bytes uint64
}

// add stops at the highest number, so that the sum never falls.
func (t *localTraffic) add(bytes uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bytes += min(bytes, math.MaxUint64-t.bytes)
}

// LocalTraffic returns the bytes of the ring cells that this host's clients say
// they have written to each other, over channels and circuits. It never falls.
func (h *Host) LocalTraffic() uint64 {
	h.traffic.mu.Lock()
	defer h.traffic.mu.Unlock()
	return h.traffic.bytes
}

// tally is what one connection has counted. The reader of its requests owns it.
type tally struct {
	opened, latest time.Time
	bytes          uint64
}

// believe returns as much of a count as can have been written since the
// connection opened.
func (t *tally) believe(bytes uint64, now time.Time) uint64 {
	possible := min(uint64(now.Sub(t.opened).Microseconds()), math.MaxUint64/maxBytesPerMicrosecond) * maxBytesPerMicrosecond
	bytes = min(bytes, possible-t.bytes)
	t.bytes, t.latest = t.bytes+bytes, now
	return bytes
}

// due reports whether a count comes at the library's own pace. The program did not
// ask for such a one, so its quota of requests is not charged.
func (t *tally) due(now time.Time) bool { return now.Sub(t.latest) >= local.CountInterval/2 }
