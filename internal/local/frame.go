package local

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
)

// A frame is a little-endian u32 length and that many bytes of JSON. Its
// descriptors travel with its first byte.
const (
	lengthBytes   = 4
	maxFrameBytes = 4 << 20
	maxFiles      = 4
)

// Frame is what either side sends.
type Frame interface{ Request | Reply }

// Write sends a frame, and does not keep the files. Writes must not overlap.
func Write[F Frame](conn *net.UnixConn, frame *F, files ...*os.File) error {
	text, err := json.Marshal(frame)
	if err != nil {
		return err
	}
	data := append(binary.LittleEndian.AppendUint32(nil, uint32(len(text))), text...)
	rights, err := rightsOf(files)
	if err != nil {
		return err
	}
	n, _, err := conn.WriteMsgUnix(data, rights, nil)
	runtime.KeepAlive(files)
	if err == nil && n < len(data) {
		_, err = conn.Write(data[n:])
	}
	return err
}

// rightsOf avoids File.Fd, which would make a socket block for its receiver.
func rightsOf(files []*os.File) ([]byte, error) {
	if len(files) == 0 {
		return nil, nil
	}
	fds := make([]int, len(files))
	for i, file := range files {
		raw, err := file.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { fds[i] = int(fd) })
		}
		if err != nil {
			return nil, err
		}
	}
	return unix.UnixRights(fds...), nil
}

// Read receives a frame. The caller closes the files.
func Read[F Frame](conn *net.UnixConn) (*F, []*os.File, error) {
	return ReadWithin[F](conn, func(int) error { return nil })
}

// ReadWithin is Read that first asks admit, with the frame's length. After an
// error the connection is of no more use.
func ReadWithin[F Frame](conn *net.UnixConn, admit func(bytes int) error) (*F, []*os.File, error) {
	var length [lengthBytes]byte
	rights := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, rightsLen, _, _, err := conn.ReadMsgUnix(length[:], rights)
	if err != nil {
		return nil, nil, err
	}
	files := port.Files(rights[:rightsLen])
	var frame *F
	_, err = io.ReadFull(conn, length[n:])
	bytes := binary.LittleEndian.Uint32(length[:])
	if err == nil && bytes <= maxFrameBytes { // decode refuses the others
		err = admit(int(bytes))
	}
	if err == nil {
		frame, err = decode[F](conn, bytes)
	}
	if err != nil {
		port.CloseFiles(files)
		return nil, nil, err
	}
	return frame, files, nil
}

func decode[F Frame](r io.Reader, length uint32) (*F, error) {
	if length > maxFrameBytes {
		return nil, fault.New(fault.Corrupt, "a frame of %d bytes is over the limit of %d", length, maxFrameBytes)
	}
	text, err := io.ReadAll(io.LimitReader(r, int64(length)))
	if err != nil {
		return nil, err
	}
	if len(text) < int(length) {
		return nil, io.ErrUnexpectedEOF
	}
	frame := new(F)
	if err := json.Unmarshal(text, frame); err != nil {
		return nil, fault.New(fault.Corrupt, "a frame is malformed: %v", err)
	}
	return frame, nil
}
