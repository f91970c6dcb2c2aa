package doctor

import (
	"context"

	"github.com/dustin/go-humanize"

	"github.com/weftfabric/weft/dataplane/shm"
)

// Rings of up to leastRoomBytes are allocated unchecked, so with less than that
// the kernel may kill the process.
const (
	leastRoomBytes  = 4 << 20
	enoughRoomBytes = 64 << 20
)

func (*patient) checkMemory(context.Context) Finding { return judgeRoom(shm.Room()) }

func judgeRoom(bytes int64) Finding {
	room := humanize.IBytes(uint64(bytes))
	if bytes >= enoughRoomBytes {
		return okf("there is room for %s of segments", room)
	}
	finding := warning("memory-low", "this machine and this process's cgroups have only "+room+" left for segments and channels",
		"free some memory, or raise the container's limit or systemd's MemoryMax; the size of /dev/shm does not matter")
	if bytes < leastRoomBytes {
		finding.Result = Failed
	}
	return finding
}
