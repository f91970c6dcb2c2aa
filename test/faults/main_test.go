// Package faults does to a real fabric what goes wrong in the field: processes
// die, stop, restart and break the protocol.
package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Shared: &fabrictest.Options{Nodes: 2}, Roles: roles})
}

func await(t *testing.T, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(fabrictest.Timeout):
		t.Fatal("timed out waiting for", what)
	}
}

// eachPlace runs test for a user on n1 of the shared fabric, with its peer on the
// same host and on another. The name is the run's own.
func eachPlace(t *testing.T, test func(t *testing.T, user, owner *fabrictest.Node, name string)) {
	t.Parallel()
	for k, place := range []string{"same host", "across hosts"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			test(t, fabrictest.Shared().Node(1), fabrictest.Shared().Node(k+1), fmt.Sprint("name", rand.Uint64()))
		})
	}
}

// call fails unless the server at the other end echoes a request.
func call(ctx context.Context, channel *weft.Channel) error {
	var reply weft.Message
	want := strconv.Itoa(rand.Int())
	if err := channel.Call(ctx, &weft.Message{Type: echoType, Body: []byte(want)}, &reply); err != nil {
		return err
	}
	if string(reply.Body) != want {
		return fmt.Errorf("the echo of %q is %q", want, reply.Body)
	}
	return nil
}

// holdings are what a process could leak.
type holdings struct{ descriptors, mappings int }

func holdingsOf(t *testing.T, pids ...int) (all []holdings) {
	t.Helper()
	for _, pid := range pids {
		maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
		must.OK(t, err)
		all = append(all, holdings{localDescriptors(t, pid), strings.Count(string(maps), "memfd:")})
	}
	return all
}

// localDescriptors leaves out TCP sockets, which agents open and close for their
// sweeps at any time.
func localDescriptors(t *testing.T, pid int) (n int) {
	t.Helper()
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	must.OK(t, err)
	for _, path := range descriptors {
		var protocol [32]byte
		length, err := unix.Getxattr(path, "system.sockprotoname", protocol[:])
		if !errors.Is(err, unix.ENOENT) && (err != nil || !bytes.Contains(protocol[:length], []byte("TCP"))) {
			n++
		}
	}
	return n
}

func residentBytes(t *testing.T, pids ...int) (total int) {
	t.Helper()
	for _, pid := range pids {
		statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
		must.OK(t, err)
		pages, err := strconv.Atoi(strings.Fields(string(statm))[1])
		must.OK(t, err)
		total += pages * os.Getpagesize()
	}
	return total
}

func cpuTime(t *testing.T, pids ...int) (total time.Duration) {
	t.Helper()
	for _, pid := range pids {
		var used unix.Timespec
		must.OK(t, unix.ClockGettime(^int32(pid)<<3|2, &used)) // what clock_getcpuclockid returns
		total += time.Duration(used.Nano())
	}
	return total
}
