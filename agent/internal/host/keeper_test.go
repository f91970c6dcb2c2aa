package host

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
)

var keptName = key{local.KindSegment, "default", "kept"}

// keptOnDisk returns a keeper that has keptName for a client, and the client's lock.
func keptOnDisk(t *testing.T, id clientID) (keeper, *os.File) {
	t.Helper()
	k := keeper{t.TempDir()}
	lock, err := k.lock(id)
	if err == nil {
		err = k.keep(id, keptName, record{})
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = lock.Close() })
	return k, lock
}

func reopened(t *testing.T, k keeper) map[key]clientID {
	t.Helper()
	_, kept, err := openKeeper(k.dir)
	if err != nil {
		t.Fatal(err)
	}
	return kept
}

func TestAGreetingThatIsGivenUpCostsNoNames(t *testing.T) {
	c := &client{id: idOf("secret")}
	k, held := keptOnDisk(t, c.id)
	r := newRegistry(Config{}, nil, k, reopened(t, k))
	lock, err := r.join(c)
	if err != nil {
		t.Fatal(err)
	}
	_ = lock.Close()
	if r.leave(c, false); !r.has(keptName) || reopened(t, k)[keptName] != c.id {
		t.Error("a living client lost its name")
	}
	if _ = held.Close(); r.has(keptName) {
		t.Error("a dead client has its name")
	}
}

func TestAnAgentOutOfDescriptorsTakesNobodyForDead(t *testing.T) {
	id := idOf("secret")
	k, _ := keptOnDisk(t, id)
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		t.Fatal(err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	alive := k.alive(id)
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &limit); err != nil || !alive {
		t.Errorf("alive: %v; restoring the limit: %v", alive, err)
	}
}

func TestAClientCannotFillTheDiskThroughItsLock(t *testing.T) {
	id := idOf("secret")
	k, lock := keptOnDisk(t, id)
	if err := lock.Chmod(0o600); err != nil {
		t.Fatal(err)
	}
	fd, err := unix.Open(fmt.Sprint("/proc/self/fd/", lock.Fd()), unix.O_WRONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	const size = 4 << 20
	if n, err := unix.Write(fd, make([]byte, size)); n == size {
		t.Errorf("the lock took %d bytes: %v", n, err)
	}
	if info, err := os.Stat(k.lockPath(id)); err != nil || info.Size() != 0 {
		t.Errorf("the lock is now %+v: %v", info, err)
	}
	if reopened(t, k)[keptName] != id {
		t.Error("the client lost its name")
	}
}

// FuzzKeeper leaves a stray file in the state folder, and keeps a name of the
// client's choice.
func FuzzKeeper(f *testing.F) {
	f.Add("stray", "endpoint", "", "a.b")
	f.Add("dead/lock", "segment", "..", "../lock")
	f.Add("dead/lock/deeper", "lock", "*", "[")
	f.Add("live/segment/default/kept2/deeper", "segment", "default", "kept")
	f.Fuzz(func(t *testing.T, stray, kind, namespace, name string) {
		k, lock := keptOnDisk(t, "live")
		chosen, err := keyOf(local.Target{Kind: local.Kind(kind), Namespace: namespace, Name: name}, access.Identity{Namespace: "default"})
		if err != nil {
			chosen = keptName
		}
		if err := k.keep("live", chosen, record{}); err != nil {
			t.Fatal(err)
		}
		if path := filepath.Join(k.dir, stray); filepath.IsLocal(stray) && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
			_ = os.WriteFile(path, []byte(name), 0o600) // not every string is a path
		}
		if kept := reopened(t, k); kept[keptName] != "live" || kept[chosen] != "live" {
			t.Errorf("%v was read back as %v", chosen, kept)
		}
		_ = lock.Close()
		kept := reopened(t, k)
		if left, _ := os.ReadDir(k.dir); len(kept)+len(left) != 0 {
			t.Errorf("the dead left %v and %v", kept, left)
		}
	})
}
