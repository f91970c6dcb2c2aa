package segments_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/wire"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/must"
)

const (
	pageBytes = 4096
	// everyWay is what an intruder with the right to write prints.
	everyWay = "mapped: write mmap mprotect punch reopened-write reopened-mmap reopened-mprotect reopened-punch"
)

func TestReadersCannotWrite(t *testing.T) {
	for name, c := range map[string]struct {
		node  int
		allow []weft.Rule
		want  string
	}{
		"only readers":      {1, []weft.Rule{"read:*"}, "mapped:"},
		"beside writers":    {1, []weft.Rule{"read:*", "rw:node=n3"}, "served:"},
		"on another host":   {2, []weft.Rule{"read:*", "rw:node=n3"}, "served:"},
		"but a writer can":  {1, []weft.Rule{"rw:*"}, everyWay},
		"and a distant one": {2, []weft.Rule{"rw:*"}, "served: put atomic"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			intrude(t, node(c.node), export(t, node(1), pageBytes, c.allow...), c.allow, c.want)
		})
	}
}

// intrude requires that an intruder finds just the ways to write that want lists.
func intrude(t *testing.T, from *fabrictest.Node, segment *weft.Segment, allow []weft.Rule, want string, uid ...string) {
	t.Helper()
	fill(segment.Bytes(), 'a')
	got := strings.TrimSpace(from.StartRole(t, "intruder", append([]string{segment.Name()}, uid...)...).Succeed(t))
	if got != want {
		t.Errorf("the intruder printed %q, want %q", got, want)
	}
	reader := strings.HasSuffix(want, ":")
	if intact := bytes.Count(segment.Bytes(), []byte{'a'}) == pageBytes; intact != reader {
		t.Errorf("the segment is intact: %v", intact)
	}
	if reader {
		must.OK(t, segment.Republish(fabrictest.Context(t), allow...))
	}
}

// intruder imports without the library, as the uid if one is given, and prints
// the ways of writing that worked.
func intruder(args []string) error {
	if len(args) > 1 {
		uid, _ := strconv.Atoi(args[1])
		if err := syscall.Setuid(uid); err != nil {
			return err
		}
	}
	conn, grant, files, err := rawImport(args[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	if !grant.Mapped {
		worked, err := writeThroughAgent(files[0], files[1])
		fmt.Println("served:", strings.Join(worked, " "))
		return err
	}
	if worked := writeEveryWay(files[1]); len(worked) > 0 {
		return fmt.Errorf("wrote to the status page by %v", worked)
	}
	fmt.Println("mapped:", strings.Join(writeEveryWay(files[0]), " "))
	_, _ = unix.FcntlInt(files[0].Fd(), unix.F_ADD_SEALS, unix.F_SEAL_SEAL) // must not hinder the exporter
	return nil
}

// rawImport keeps the descriptors that the library would close.
func rawImport(address string) (conn *net.UnixConn, grant *local.Grant, files []*os.File, err error) {
	if conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: os.Getenv("WEFT_AGENT")}); err != nil {
		return nil, nil, nil, err
	}
	if _, err = io.WriteString(conn, local.Preface); err != nil {
		return nil, nil, nil, err
	}
	owner, name, _ := strings.Cut(address, "/")
	var reply *local.Reply
	for _, request := range []local.Request{
		{ID: 1, Op: local.OpHello, Hello: &local.Hello{Version: local.Version, Secret: rand.Text()}},
		{ID: 2, Op: local.OpImport, Target: local.Target{Node: owner, Name: name}},
	} {
		if err = local.Write(conn, &request); err == nil {
			reply, files, err = local.Read[local.Reply](conn)
		}
		if err == nil && reply.Error != nil {
			err = reply.Error
		}
		if err != nil {
			return nil, nil, nil, err
		}
	}
	return conn, reply.Grant, files, nil
}

func writeEveryWay(file *os.File) []string {
	worked := writeThrough(int(file.Fd()), "")
	_ = file.Chmod(0o666)
	if reopened, err := os.OpenFile(fmt.Sprint("/proc/self/fd/", file.Fd()), os.O_RDWR, 0); err == nil {
		defer reopened.Close()
		worked = append(worked, writeThrough(int(reopened.Fd()), "reopened-")...)
	}
	return worked
}

func writeThrough(fd int, prefix string) (worked []string) {
	note := func(way string, err error) bool {
		if err == nil {
			worked = append(worked, prefix+way)
		}
		return err == nil
	}
	_, err := unix.Pwrite(fd, []byte{scribble}, 0)
	note("write", err)
	if memory, err := unix.Mmap(fd, 0, pageBytes, unix.PROT_WRITE, unix.MAP_SHARED); note("mmap", err) {
		memory[1] = scribble
	}
	memory, err := unix.Mmap(fd, 0, pageBytes, unix.PROT_READ, unix.MAP_SHARED)
	if err == nil && note("mprotect", unix.Mprotect(memory, unix.PROT_WRITE)) {
		memory[2] = scribble
	}
	note("punch", unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, pageBytes))
	note("truncate", unix.Ftruncate(fd, 0))
	return worked
}

func writeThroughAgent(socket, memory *os.File) (worked []string, err error) {
	p, err := port.Open(port.Dialer, socket, memory)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), fabrictest.Timeout)
	defer cancel()
	answers := p.Rx(port.Replies)
	for i, op := range []wire.Op{
		{Kind: wire.Put, Data: []byte{scribble}},
		{Kind: wire.Atomic, Offset: 8, Atomic: shm.Atomic{Op: shm.Add, Width: 8, Operand: 1}},
	} {
		op.TryWrite(p.Tx(port.Requests))
		answers.Wait(ctx.Done())
		switch kind, _, body := answers.Peek(); {
		case kind == wire.Done:
			worked = append(worked, []string{"put", "atomic"}[i])
		case kind == ring.None || fault.Parse(body).Code != fault.Permission:
			return nil, fmt.Errorf("the answer is %d %q, and the port's error %w", kind, body, p.Err())
		}
		answers.Advance()
	}
	return worked, nil
}
