package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/weftfabric/weft/internal/dev/child"
)

// perftestPeer runs one of perftest's bandwidth programs against itself on this
// host, at 1 MiB and otherwise with its defaults.
func perftestPeer(program string) peer {
	return peer{name: program, measure: func(ctx context.Context, p programs, _ string) (float64, error) {
		port, err := freePort()
		if err != nil {
			return 0, err
		}
		args := append(strings.Fields(p.perftestFlags), "--size=1048576", "--duration=4", "--margin=1",
			"--port="+strconv.Itoa(port), "--CPU-freq", "--report_gbits", "--output=bandwidth")
		cmd := exec.Command(program, args...)
		cmd.Stderr = os.Stderr
		server, err := child.Start(cmd)
		if err != nil {
			return 0, fmt.Errorf("%w: install perftest", err)
		}
		defer server.Kill()
		if err := awaitListener(ctx, port, server.Done()); err != nil {
			return 0, err
		}
		out, err := output(ctx, program, append(args, "127.0.0.1")...)
		if err != nil {
			return 0, err
		}
		gigabits, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
		if err != nil || gigabits <= 0 {
			return 0, fmt.Errorf("%s printed %q, not a figure", program, out)
		}
		return gigabits * 1e9 / 8, nil
	}}
}

func freePort() (int, error) {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return 0, err
	}
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port, nil
}

// awaitListener reads the kernel's table, because the server would take a probe
// for its one client.
func awaitListener(ctx context.Context, port int, exited <-chan struct{}) error {
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, errors.New("its server did not listen in time"))
	defer cancel()
	listening := fmt.Sprintf(":%04X 00000000:0000 0A", port)
	for {
		table, err := os.ReadFile("/proc/net/tcp")
		if err != nil || strings.Contains(string(table), listening) {
			return err
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-exited:
			return errors.New("its server exited: check that ibv_devinfo lists an active port")
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
