package csi

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// draftName is a socket's name until it has its mode. The kubelet's plugin
// watcher passes over names that start with a dot.
const draftName = ".weft.sock"

// listenIn makes a socket in dir and moves it to name, which may lie in a folder
// below. So it appears whole, and nothing that a pod has put there is followed.
// Closing the listener leaves the socket in place.
func listenIn(dir *os.Root, name string, mode fs.FileMode) (*net.UnixListener, error) {
	folder, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	_ = dir.Remove(draftName) // left by an agent that was killed
	// The folder's own path may not fit a socket address.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), draftName)})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err = dir.Chmod(draftName, mode); err == nil {
		err = dir.Rename(draftName, name)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close(), dir.Remove(draftName))
	}
	return listener, nil
}

// listenForKubelet listens for the agent's own uid only, since whoever can publish
// a volume can be any pod.
func listenForKubelet(path string) (listener *net.UnixListener, err error) {
	if limit := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > limit {
		return nil, fmt.Errorf("the kubelet could not connect to %s, which has over %d bytes: choose a shorter --csi-driver", path, limit)
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("listen for the kubelet on %s: %w: run as root, with that folder writable", path, err)
		}
	}()
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	dir, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	_ = dir.Remove(filepath.Base(path)) // so that the kubelet drops the agent that was killed
	return listenIn(dir, filepath.Base(path), 0o600)
}
