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

const (
	perftestBytes = 1 << 20
	// probeTransfers is a run that ends soon even on a device in software.
	probeTransfers = 32
)

// perftestPeer runs one of perftest's bandwidth programs against itself on this
// host, for at least about a second. It counts transfers, because a timed run on
// a slow device can end between two bursts of completions and report nothing.
func perftestPeer(program string) peer {
	return peer{name: program, measure: func(ctx context.Context, p programs, _ string) (float64, error) {
		rate, err := runPerftest(ctx, program, p.perftestFlags, probeTransfers)
		if perSecond := int(rate / perftestBytes); err == nil && perSecond > probeTransfers {
			return runPerftest(ctx, program, p.perftestFlags, perSecond)
		}
		return rate, err
	}}
}

// runPerftest returns bytes per second.
func runPerftest(ctx context.Context, program, flags string, transfers int) (float64, error) {
	port, err := freePort()
	if err != nil {
		return 0, err
	}
	args := append(strings.Fields(flags), "--size="+strconv.Itoa(perftestBytes), "--iters="+strconv.Itoa(transfers),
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
	text := strings.TrimSpace(string(out))
	gigabits, err := strconv.ParseFloat(strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:]), 64)
	if err != nil || gigabits <= 0 {
		return 0, fmt.Errorf("%s printed %q, not a figure", program, out)
	}
	return gigabits * 1e9 / 8, nil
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
