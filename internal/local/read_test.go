package local

import (
	"encoding/binary"
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/port"
)

// FuzzReadReplies has a client read a stream that comes with descriptors.
func FuzzReadReplies(f *testing.F) {
	const text = `{"id":1,"error":{"code":4},"grant":{"size":-1},"notice":{"peer":{"uid":1},"holds":2}}`
	frame := append(binary.LittleEndian.AppendUint32(nil, uint32(len(text))), text...)
	f.Add(append(frame, frame...), uint8(2))
	f.Add(frame[:20], uint8(maxFiles+3))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff}, uint8(1))
	f.Fuzz(func(t *testing.T, stream []byte, descriptors uint8) {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			t.Fatal(err)
		}
		file := os.NewFile(uintptr(fds[1]), "test")
		conn, err := net.FileConn(file)
		if _ = file.Close(); err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		// The pipe's reader sees its end only once every copy of the writer is closed.
		var pipe [2]int
		if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
			t.Fatal(err)
		}
		defer unix.Close(pipe[0])
		copies := make([]int, 1+descriptors%8)
		for i := range copies {
			copies[i] = pipe[1]
		}
		_, _ = unix.SendmsgN(fds[0], stream, unix.UnixRights(copies...), nil, 0) // as much as fits
		_, _ = unix.Close(fds[0]), unix.Close(pipe[1])

		for frames := 0; ; frames++ {
			reply, files, err := Read[Reply](conn.(*net.UnixConn))
			if (reply == nil) == (err == nil) || len(files) > maxFiles || frames > len(stream) {
				t.Fatalf("frame %d gave %v, %d descriptors and %v", frames, reply, len(files), err)
			}
			if err != nil {
				break
			}
			port.CloseFiles(files)
		}
		_ = conn.Close()
		if _, err := unix.Read(pipe[0], make([]byte, 1)); err != nil {
			t.Errorf("a descriptor leaked: %v", err)
		}
	})
}
