package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/dev/child"
)

// patience is how long a case may take beyond its measuring and its setup.
const patience = time.Minute

// A runner starts the processes of one case after another.
type runner struct {
	binary               string
	duration             time.Duration
	serverCPU, driverCPU int
	stderr               io.Writer
}

// A place is where a role runs.
type place struct {
	node string
	cpu  int
}

// run measures a case on a fabric of its own, so that no other's agents poll
// beside it.
func (r runner) run(ctx context.Context, c benchCase) (result Result, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience+c.setup+5*r.duration,
		errors.New("it did not finish in time: run it on idle CPUs"))
	defer cancel()

	server, driver := place{dev.NodeName(1), unpinned}, place{dev.NodeName(1), unpinned}
	options := dev.Options{Binary: r.binary, Nodes: 1, RDMA: c.rdma, Stderr: r.stderr}
	if c.tuned {
		server.cpu, driver.cpu = r.serverCPU, r.driverCPU
	}
	if c.remote { // on one host the agent carries nothing
		driver.node = dev.NodeName(2)
		options.Nodes, options.BusyPoll, options.Plaintext = 2, c.tuned, c.tuned
	}
	fabric, err := dev.Start(ctx, options)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, fabric.Stop()) }()

	drive := r.command("drive", c, fabric, driver)
	for _, p := range []place{server, driver}[:options.Nodes] {
		pid, err := fabric.Pid(p.node)
		if err == nil && options.BusyPoll {
			err = pin(pid, p.cpu)
		}
		if err != nil {
			return Result{}, err
		}
		drive.Args = append(drive.Args, "--agent-pid="+strconv.Itoa(pid))
	}
	return runRoles(ctx, r.command("serve", c, fabric, server), drive)
}

func (r runner) command(role string, c benchCase, fabric *dev.Fabric, p place) *exec.Cmd {
	cmd := exec.Command(r.binary, "bench", role, c.name,
		"--agent="+fabric.Socket(p.node), "--cpu="+strconv.Itoa(p.cpu), "--duration="+r.duration.String())
	cmd.Env = child.Environ()
	if p.cpu != unpinned {
		cmd.Env = append(cmd.Env, "GOMAXPROCS=2") // one more than the goroutines that poll
	}
	return cmd
}

// runRoles returns the driver's result, once both processes are gone.
func runRoles(ctx context.Context, serve, drive *exec.Cmd) (Result, error) {
	tally, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return Result{}, err
	}
	for i, cmd := range []*exec.Cmd{serve, drive} {
		end := os.NewFile(uintptr(tally[i]), "tally")
		defer end.Close()
		cmd.ExtraFiles = []*os.File{end}
	}
	var output, serverLog, driverLog bytes.Buffer
	serve.Stderr, drive.Stderr, drive.Stdout = &serverLog, &driverLog, &output

	server, _, err := child.StartReady(ctx, serve)
	if err != nil {
		return Result{}, roleFailure("server", err, &serverLog)
	}
	defer server.Kill()
	drive.Args = append(drive.Args, "--server-pid="+strconv.Itoa(server.Pid()))
	driver, err := child.Start(drive)
	if err != nil {
		return Result{}, err
	}
	defer driver.Kill()

	select {
	case <-ctx.Done():
		return Result{}, context.Cause(ctx)
	case <-server.Done():
		// A server may fail because its driver has finished.
		if driver.Kill(); output.Len() == 0 {
			return Result{}, roleFailure("server", server.Wait(), &serverLog)
		}
	case <-driver.Done():
		if err := driver.Wait(); err != nil {
			return Result{}, roleFailure("driver", err, &driverLog)
		}
	}
	var result Result
	err = json.Unmarshal(output.Bytes(), &result)
	return result, err
}

func roleFailure(role string, err error, log *bytes.Buffer) error {
	return fmt.Errorf("the %s failed (%w): %s", role, err, strings.TrimPrefix(log.String(), "weft: "))
}
