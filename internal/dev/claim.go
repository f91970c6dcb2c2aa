package dev

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/weftfabric/weft/internal/local"
)

// maxSocketBytes is what fits in sockaddr_un, less its closing zero.
const maxSocketBytes = 107

// DefaultDir returns the folder that "weft dev" uses with no --dir. Its path
// can be foreseen, so it is refused if someone else made it first. It need not
// exist.
func DefaultDir() (Dir, error) {
	dir := local.DevDir()
	if err := checkPrivate(dir, os.Getuid()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return Dir(dir), nil
}

func checkPrivate(dir string, uid int) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != uid {
		return fmt.Errorf("%s belongs to another user: have it removed, or run \"weft dev\" with --dir", dir)
	}
	if !info.IsDir() || info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("%s is not a folder that only you can write: remove it, or run \"weft dev\" with --dir", dir)
	}
	return nil
}

// claim creates the folder and locks it until the returned file is closed.
func (d Dir) claim(nodes int) (*os.File, error) {
	if socket := d.Socket(NodeName(nodes)); len(socket) > maxSocketBytes {
		return nil, fmt.Errorf("the socket path %s has %d bytes and Linux allows %d: use a shorter --dir", socket, len(socket), maxSocketBytes)
	}
	if err := os.MkdirAll(string(d), 0o755); err != nil {
		return nil, fmt.Errorf("%w: give --dir a folder that you can write", err)
	}
	if string(d) == local.DevDir() { // checked again, now that it exists
		if err := checkPrivate(string(d), os.Getuid()); err != nil {
			return nil, err
		}
	}
	lock, err := os.OpenFile(d.path("lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("%w: give --dir a folder that you can write", err)
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		lock.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("another \"weft dev\" is running in %s: stop it, or use another --dir", d)
		}
		return nil, fmt.Errorf("locking %s: %w", lock.Name(), err)
	}
	return lock, nil
}
