//go:build lab

package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

func init() { roles["cramped"], roles["pod"] = crampedRole, podRole }

// startConfined starts a role in namespaces of its own, which needs root.
func startConfined(t *testing.T, node *fabrictest.Node, role string, args ...string) *fabrictest.Process {
	t.Helper()
	cmd := node.RoleCommand(t, role, args...)
	// Go makes the mounts private when it unshares them.
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET, Unshareflags: unix.CLONE_NEWNS}
	p := fabrictest.Spawn(t, cmd)
	p.Stdout.Expect(t, "ready")
	return p
}

const bigBytes = 256 << 20

// crampedRole exports bigBytes of wefttest.Noise(4) beside a small /dev/shm, until its input ends.
func crampedRole([]string) error {
	if err := unix.Mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=64m"); err != nil {
		return err
	}
	file, err := os.Create("/dev/shm/probe")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.Fallocate(int(file.Fd()), 0, 0, bigBytes); !errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("/dev/shm is not small: %v", err)
	}
	ctx := context.Background()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	segment, err := client.Export(ctx, "big", bigBytes)
	if err != nil {
		return err
	}
	for piece, rest := wefttest.Noise(4, segmentBytes), segment.Bytes(); len(rest) > 0; {
		rest = rest[copy(rest, piece):]
	}
	fmt.Println("ready")
	_, _ = os.Stdin.Read(make([]byte, 1))
	return client.Close()
}

func TestLabExportOf256MiBWorksWithA64MiBDevShm(t *testing.T) {
	ctx, fabric := fabrictest.Context(t), fabrictest.Shared()
	exporter := startConfined(t, fabric.Node(1), "cramped")
	want, got := string(wefttest.Noise(4, segmentBytes)), make([]byte, segmentBytes)
	for _, node := range fabric.Nodes {
		imported, err := wefttest.Attach(t, node).Import(ctx, "n1/big", nil)
		must.OK(t, err)
		for offset := int64(0); offset < bigBytes; offset += segmentBytes {
			if must.OK(t, imported.Get(ctx, got, offset)); string(got) != want {
				t.Fatalf("%s read other bytes at %d", node.Name(), offset)
			}
		}
	}
	must.OK(t, exporter.Stdin.Close())
	exporter.Succeed(t)
}

// podRole is serverRole as PID 1, with its own /proc and the uid args[0].
func podRole(args []string) error {
	if os.Getpid() != 1 {
		return errors.New("the process is not PID 1")
	}
	id, err := strconv.Atoi(args[0])
	if err == nil {
		err = errors.Join(unix.Mount("proc", "/proc", "proc", 0, ""), syscall.Setgroups(nil), syscall.Setgid(id), syscall.Setuid(id))
	}
	if err != nil {
		return err
	}
	return serverRole(args[1:])
}

func TestLabTwoClientsEachPID1WithDifferentUIDsShareMemoryAndNoticeDeath(t *testing.T) {
	fabric := fabrictest.Start(t, fabrictest.Options{Nodes: 1})
	node := fabric.Node(1)
	must.OK(t, os.Chmod(string(fabric.Dir), 0o711))
	must.OK(t, os.Chmod(filepath.Dir(node.Socket), 0o711))
	for victim := range 2 {
		uids := [2]string{"61001", "61002"}
		var pods [2]server
		for i, uid := range uids {
			pods[i] = server{startConfined(t, node, "pod", uid, fmt.Sprint("pod", victim, "-", i), "rw:uid="+uids[1-i])}
		}
		for i, pod := range pods {
			if answer := pod.ask(t, fmt.Sprint("outlive pod", victim, "-", 1-i)); answer != "connected" {
				t.Fatal(answer)
			}
			pods[1-i].holds(t, wefttest.Noise(1, segmentBytes))
		}
		_, err := wefttest.Attach(t, node).Import(fabrictest.Context(t), fmt.Sprint("pod", victim, "-0"), nil)
		wefttest.Fails(t, err, weft.ErrPermission) // so it is the uids that let them in
		pods[victim].Kill()
		pods[1-victim].Stdout.Expect(t, "<nil>")
	}
}
