package host

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/internal/local"
)

// keeper remembers who has which name, so that nobody else can take it while
// the agent restarts. Each client has a folder:
//
//	HASH/lock                  a FIFO, locked by a descriptor that the client holds
//	HASH/KIND/NAMESPACE/NAME   a record for each name, as JSON
//
// The kernel drops the lock when the client dies, so a new agent can tell a
// client that is slow or stopped from one that is gone. Nothing is synced: a
// crash of the host ends the clients too.
type keeper struct{ dir string }

// record is what an agent must know of a name that the one before it served.
type record struct {
	// ID is the publication's, or zero if it is not known.
	ID      uint64 `json:"id"`
	Revoked *Entry `json:"revoked,omitempty"`
}

func (r record) isOf(publication uint64) bool { return r.ID == publication || r.ID == 0 }

// clientID is the hash of a client's secret.
type clientID string

func idOf(secret string) clientID {
	return clientID(fmt.Sprintf("%x", sha256.Sum256([]byte(secret))))
}

// openKeeper returns the names of the clients that are still alive.
func openKeeper(dir string) (keeper, map[key]clientID, error) {
	k, kept := keeper{dir}, make(map[key]clientID)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return k, nil, fmt.Errorf("make the folder for clients' names: %w", err)
	}
	clients, err := os.ReadDir(dir)
	if err != nil {
		return k, nil, fmt.Errorf("read clients' names: %w", err)
	}
	for _, entry := range clients {
		id := clientID(entry.Name())
		if !k.alive(id) {
			k.forget(id)
			continue
		}
		folder := os.DirFS(k.folder(id))
		paths, _ := fs.Glob(folder, "*/*/*")
		for _, path := range paths {
			parts := strings.Split(path, "/")
			kept[key{local.Kind(parts[0]), parts[1], parts[2]}] = id
		}
	}
	return k, kept, nil
}

func (k keeper) folder(id clientID) string { return filepath.Join(k.dir, string(id)) }

func (k keeper) path(id clientID, name key) string {
	return filepath.Join(k.folder(id), string(name.kind), name.namespace, name.name)
}

func (k keeper) lockPath(id clientID) string { return filepath.Join(k.folder(id), "lock") }

// openLock does not wait for the FIFO to have a writer.
func (k keeper) openLock(id clientID) (*os.File, error) {
	return os.OpenFile(k.lockPath(id), os.O_RDONLY|unix.O_NONBLOCK, 0)
}

// lock returns the descriptor by which the client shows that it lives. The lock
// is shared, because a returning client still holds its last one. A client can
// reopen the descriptor for writing, and so could fill the disk if it were a file's.
func (k keeper) lock(id clientID) (*os.File, error) {
	if err := os.MkdirAll(k.folder(id), 0o700); err != nil {
		return nil, err
	}
	if err := unix.Mkfifo(k.lockPath(id), 0o400); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, &fs.PathError{Op: "mkfifo", Path: k.lockPath(id), Err: err}
	}
	file, err := k.openLock(id)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// alive takes a client for living if it cannot tell, as when the agent is out of
// descriptors.
func (k keeper) alive(id clientID) bool {
	file, err := k.openLock(id)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR)
	}
	defer file.Close()
	return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil
}

func (k keeper) keep(id clientID, name key, r record) error {
	path := k.path(id, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	// An agent that is killed here must not lose a revocation.
	draft := filepath.Join(k.folder(id), "draft")
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// records has an entry for each name, which is empty if its file cannot be read.
func (k keeper) records(kept map[key]clientID) map[key]record {
	records := make(map[key]record, len(kept))
	for name, id := range kept {
		var r record
		if data, err := os.ReadFile(k.path(id, name)); err != nil || json.Unmarshal(data, &r) != nil {
			r = record{}
		}
		records[name] = r
	}
	return records
}

// A file that free or forget cannot remove goes when its client is found dead.
func (k keeper) free(id clientID, name key) { _ = os.Remove(k.path(id, name)) }

func (k keeper) forget(id clientID) { _ = os.RemoveAll(k.folder(id)) }
