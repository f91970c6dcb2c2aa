package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/weftfabric/weft/internal/bench"
	"github.com/weftfabric/weft/internal/dev/child"
)

// A peer is what a case is compared with.
type peer struct {
	name string
	// polls is true if Weft busy-polls to match the peer.
	polls   bool
	measure func(ctx context.Context, p programs, name string) (float64, error)
}

var (
	ucx        = peer{"UCX", true, measureUCX}
	grpcUnix   = grpcPeer("gRPC/Unix", "unix")
	grpcTCP    = grpcPeer("gRPC/TCP", "tcp")
	ownLatency = peer{code("shm-latency"), true, func(ctx context.Context, p programs, _ string) (float64, error) {
		result, err := p.measureWeft(ctx, "shm-latency")
		return result.Value, err
	}}
)

// programs says what to run, how often, and on which CPUs.
type programs struct {
	weft, ucxPeer        string
	perftestFlags        string
	serverCPU, driverCPU int
	duration             time.Duration
	rounds               int
}

func (p programs) measureWeft(ctx context.Context, name string, flags ...string) (bench.Result, error) {
	out, err := output(ctx, p.weft, append([]string{"bench", name, "--duration=" + p.duration.String()}, flags...)...)
	if err != nil {
		return bench.Result{}, err
	}
	var results []bench.Result
	if err := json.Unmarshal(out, &results); err != nil || len(results) != 1 {
		return bench.Result{}, fmt.Errorf("%s printed %q, not one result", p.weft, out)
	}
	return results[0], nil
}

func measureUCX(ctx context.Context, p programs, name string) (float64, error) {
	out, err := output(ctx, p.ucxPeer, name, strconv.Itoa(p.serverCPU), strconv.Itoa(p.driverCPU))
	if err != nil {
		return 0, err
	}
	var value float64
	if _, err := fmt.Sscan(string(out), &value); err != nil || value <= 0 {
		return 0, fmt.Errorf("%s printed %q, not a figure", p.ucxPeer, out)
	}
	return value, nil
}

// output runs a program. If ctx ends, it asks its whole process group to stop.
func output(ctx context.Context, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stderr = child.Environ(), os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = 15 * time.Second
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("running %s: %w", program, err)
	}
	return out, nil
}
