package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// chunkBytes is how much of a transfer is moved at a time.
const chunkBytes = 4 << 20

// input is a file to read, or standard input.
type input struct {
	*os.File
	size int64 // the bytes left, or unknownSize
}

// openInput opens path; "-" is standard input.
func openInput(path string) (*input, error) {
	in := &input{File: os.Stdin, size: unknownSize}
	var err error
	if path != "-" {
		if in.File, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("%w: name a file that you can read, or - for standard input", err)
		}
	}
	info, err := in.Stat()
	if err == nil && info.IsDir() {
		err = fmt.Errorf("%s is a folder: name a file", path)
	}
	if err != nil {
		in.Close()
		return nil, err
	}
	// Files in /proc and /sys state a size that they do not have, so the size
	// counts only if its last byte can be read.
	if position, err := in.Seek(0, io.SeekCurrent); err == nil && info.Mode().IsRegular() && info.Size() > position {
		if _, err := in.ReadAt(make([]byte, 1), info.Size()-1); err == nil {
			in.size = info.Size() - position
		}
	}
	return in, nil
}

// writeOutput calls write with the file at path; "-" is standard output. A
// regular file is replaced only once write has succeeded.
func writeOutput(path string, write func(*os.File) error) error {
	if path == "-" {
		return write(os.Stdout)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		device, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return fmt.Errorf("%w: name a file that you can write", err)
		}
		return errors.Join(write(device), device.Close())
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target // replace the file, not a link to it
	}
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)),
		renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // without the temporary name
		}
		return fmt.Errorf("cannot create %s: %w: name a file in a folder that you can write", path, err)
	}
	defer pending.Cleanup() //nolint:errcheck // the write's error matters more
	if err := write(pending.File); err != nil {
		return err
	}
	return pending.CloseAtomicallyReplace()
}
