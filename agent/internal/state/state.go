// Package state keeps what an agent must remember across restarts.
//
// The folder holds "lock", which the running agent keeps locked; "agent.json",
// which has the format's version and the highest epoch seen; and "config.json",
// the agent's part of the fabric's configuration.
package state

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"
)

const (
	formatVersion = 1
	lockName      = "lock"
	recordName    = "agent.json"
)

type record struct {
	Version      int    `json:"version"`
	HighestEpoch uint64 `json:"highest_epoch,string"`
}

// Folder is an open state folder. It is safe for concurrent use.
type Folder struct {
	dir         string
	lock        *os.File
	incarnation uint64

	writing sync.Mutex
	// highest rises only once the record that holds it is on disk.
	highest atomic.Uint64
}

// Open creates the folder if need be, locks it, and begins a new incarnation.
func Open(dir string) (*Folder, error) {
	if dir == "" {
		return nil, errors.New("the agent has no state folder: give one")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w: give --state-dir a folder that this user can write", err)
	}
	lock, err := os.OpenFile(filepath.Join(dir, lockName), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, fmt.Errorf("%w: give --state-dir a folder that this user can write", err)
	}
	f := &Folder{dir: dir, lock: lock, incarnation: newIncarnation()}
	if err := f.load(); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return f, nil
}

func (f *Folder) load() error {
	switch err := unix.Flock(int(f.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return fmt.Errorf("another agent is using the state folder %s: stop it, or give this one a folder of its own", f.dir)
	case err != nil:
		return fmt.Errorf("lock the state folder %s: %w", f.dir, err)
	}
	path := filepath.Join(f.dir, recordName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return f.write(0)
	}
	if err != nil {
		return err
	}
	var r record
	err = json.Unmarshal(data, &r)
	if r.Version != 0 && r.Version != formatVersion {
		return fmt.Errorf("%s has format version %d and this agent reads version %d: run the release that wrote it", path, r.Version, formatVersion)
	}
	if err != nil || r.Version == 0 {
		return fmt.Errorf("%s is damaged: restore it, or remove it while the controller's store is intact", path)
	}
	f.highest.Store(r.HighestEpoch)
	return nil
}

// Incarnation returns the random, non-zero id of this run of the agent.
func (f *Folder) Incarnation() uint64 { return f.incarnation }

// HighestEpoch returns the highest epoch stored. It never waits for the disk.
func (f *Folder) HighestEpoch() uint64 { return f.highest.Load() }

// StoreEpoch returns once epoch, or a higher one, would survive a power cut.
func (f *Folder) StoreEpoch(epoch uint64) error {
	f.writing.Lock()
	defer f.writing.Unlock()
	if epoch <= f.highest.Load() {
		return nil
	}
	if err := f.write(epoch); err != nil {
		return err
	}
	f.highest.Store(epoch)
	return nil
}

func (f *Folder) write(epoch uint64) error {
	data, err := json.Marshal(record{Version: formatVersion, HighestEpoch: epoch})
	if err != nil {
		return err
	}
	return f.replace(recordName, data)
}

func (f *Folder) replace(name string, data []byte) error {
	err := renameio.WriteFile(filepath.Join(f.dir, name), append(data, '\n'), 0o600, renameio.WithTempDir(f.dir))
	if err == nil {
		err = syncDir(f.dir)
	}
	return f.unwritable(err)
}

func (f *Folder) unwritable(err error) error {
	if err != nil {
		return fmt.Errorf("%w: make room in the state folder %s, or make it writable", err, f.dir)
	}
	return nil
}

// syncDir makes a rename durable: renameio syncs only the file's contents.
func syncDir(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// Close lets another agent use the folder.
func (f *Folder) Close() error { return f.lock.Close() }

func newIncarnation() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return max(binary.LittleEndian.Uint64(b[:]), 1)
}
