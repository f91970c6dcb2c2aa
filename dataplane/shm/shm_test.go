package shm

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
)

func create(t *testing.T, size int64) (*Region, *os.File) {
	region, file, err := Create("test", size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return region, file
}

func TestTooMuchIsAnErrorWithBothSizes(t *testing.T) {
	_, err := Allocate("test", MaxBytes)
	if !fault.Has(err, fault.NoMemory) || !strings.Contains(err.Error(), "1.0 TiB") || !strings.Contains(err.Error(), "is available") {
		t.Errorf("got %v", err)
	}
}

func TestRoomIsTheLeastOfMachineAndCgroups(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		9 << 10: {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"},
		730: {
			"proc/self/cgroup": "0::/pod/app\n", "sys/fs/cgroup/pod/app/memory.max": "5000\n",
			"sys/fs/cgroup/pod/memory.max": "1000\n", "sys/fs/cgroup/pod/memory.current": "300\n",
			"sys/fs/cgroup/pod/memory.stat": "anon 5\ninactive_file 10\nactive_file 20\n",
		},
		600: { // a container that sees only its own group
			"proc/self/cgroup":                           "4:cpu:/x\n3:memory:/docker/x\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "700\n", "sys/fs/cgroup/memory/memory.usage_in_bytes": "100\n",
		},
	} {
		tree := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal: 99 kB\nMemAvailable:    9 kB\n")}}
		for path, text := range files {
			tree[path] = &fstest.MapFile{Data: []byte(text)}
		}
		root := t.TempDir()
		if err := os.CopyFS(root, tree); err != nil {
			t.Fatal(err)
		}
		if got := roomUnder(root); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	}
}

func TestMemoryThatCouldFaultIsRefused(t *testing.T) {
	for name, seals := range map[string]int{"unsealed": 0, "sparse": unix.F_SEAL_SHRINK} {
		fd, err := unix.MemfdCreate(name, unix.MFD_ALLOW_SEALING)
		if err != nil {
			t.Fatal(err)
		}
		file := os.NewFile(uintptr(fd), name)
		_ = file.Truncate(1 << 20)
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals)
		if _, err := Map(file, true); !fault.Has(err, fault.Corrupt) {
			t.Errorf("%s: got %v", name, err)
		}
		_ = file.Close()
	}
}

func TestSealedMemoryCannotBeReopenedForWriting(t *testing.T) {
	region, file := create(t, 4096)
	if err := SealWrites(file); err != nil {
		t.Fatal(err)
	}
	reopened, err := os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", file.Fd()), os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer reopened.Close()
	_, mapErr := Map(reopened, true)
	if _, writeErr := reopened.Write([]byte{1}); mapErr == nil || writeErr == nil {
		t.Errorf("mapping gave %v and writing %v", mapErr, writeErr)
	}
	region.Bytes()[0] = 7 // the owner's mapping still writes
	if reader, err := Map(reopened, false); err != nil || reader.Bytes()[0] != 7 {
		t.Errorf("a reader does not see the owner's write: %v", err)
	}
}

func TestReleasedMemoryIsPrivateAndSafeToTouch(t *testing.T) {
	region, file := create(t, 4096)
	other, _ := Map(file, true)
	copy(region.Bytes(), "shared")
	other.Retain()
	other.Release()
	if !bytes.HasPrefix(other.Bytes(), []byte("shared")) {
		t.Error("memory went while it had a holder")
	}
	other.Release()
	other.Bytes()[1] = 'x'
	if other.Bytes()[0] != 0 || region.Bytes()[1] != 'h' || other.Retain() {
		t.Error("released memory is still shared")
	}
}

func TestHugePagesBackALargeRegion(t *testing.T) {
	if setting, err := os.ReadFile("/sys/kernel/mm/transparent_hugepage/shmem_enabled"); err != nil || bytes.Contains(setting, []byte("[deny]")) {
		t.Skip("this kernel has no huge pages for shared memory")
	}
	region, _ := create(t, 4<<20+4096)
	if uintptr(region.base())%(2<<20) != 0 {
		t.Fatalf("the region is at %p", region.base())
	}
	if err := region.Collapse(); err != nil {
		t.Skipf("none to be had now: %v", err)
	}
	smaps, _ := os.ReadFile("/proc/self/smaps")
	_, mine, _ := strings.Cut(string(smaps), fmt.Sprintf("%x-", region.base()))
	_, field, _ := strings.Cut(mine, "ShmemPmdMapped:")
	if kib := strings.Fields(field)[0]; kib != "4096" {
		t.Errorf("%s kB are in huge pages", kib)
	}
}
