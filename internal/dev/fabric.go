// Package dev runs a whole fabric on one host. Run is the body of "weft dev";
// Start runs that command for a benchmark, a demo or a test.
package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/weftfabric/weft/internal/dev/child"
)

// stopGrace is how long a daemon has to end after SIGTERM.
const stopGrace = 5 * time.Second

// Options describe a development fabric.
type Options struct {
	// Binary is the path of the weft program.
	Binary string
	// Dir holds the fabric's state. For Start, empty means a temporary folder
	// that Stop removes.
	Dir string
	// Nodes is the number of agents, named n1 to nN. For Start, 0 means 3.
	Nodes int
	// Plaintext leaves links unencrypted after their handshake.
	Plaintext bool
	// BusyPoll makes the agents poll in place of sleeping.
	BusyPoll bool
	// RDMA sets links.rdma to require, so the start fails unless Binary has RDMA
	// built in and the host has a device.
	RDMA bool
	// Stderr receives notices, such as that a child was restarted. For Start,
	// nil means os.Stderr.
	Stderr io.Writer
}

// Fabric is a running "weft dev". Its Dir gives each node's Socket and Pid.
// Every process of it ends when the caller's process does.
type Fabric struct {
	Dir
	process   *child.Process
	temporary bool
}

// Start runs "weft dev" and returns once every node is up. ctx bounds only the
// start.
func Start(ctx context.Context, o Options) (*Fabric, error) {
	f := &Fabric{Dir: Dir(o.Dir), temporary: o.Dir == ""}
	if f.temporary {
		dir, err := os.MkdirTemp("", "weft-")
		if err != nil {
			return nil, err
		}
		f.Dir = Dir(dir)
	}
	cmd := exec.Command(o.Binary, "dev", "--dir="+string(f.Dir), "--rdma="+strconv.FormatBool(o.RDMA),
		"--plaintext="+strconv.FormatBool(o.Plaintext), "--busy-poll="+strconv.FormatBool(o.BusyPoll))
	if o.Nodes != 0 {
		cmd.Args = append(cmd.Args, "--nodes="+strconv.Itoa(o.Nodes))
	}
	cmd.Env, cmd.Stderr = child.Environ(), o.Stderr
	if o.Stderr == nil {
		cmd.Stderr = os.Stderr
	}
	var err error
	if f.process, _, err = child.StartReady(ctx, cmd); err != nil {
		return nil, errors.Join(fmt.Errorf("weft dev: %w", err), f.removeTemporary())
	}
	return f, nil
}

// Stop ends the fabric and returns once none of its processes is left.
func (f *Fabric) Stop() error {
	err := f.process.Stop(3 * stopGrace) // the agents' grace, the controller's, and some over
	if err != nil {
		err = fmt.Errorf("weft dev: %w", err)
	}
	return errors.Join(err, f.removeTemporary())
}

func (f *Fabric) removeTemporary() error {
	if !f.temporary {
		return nil
	}
	return os.RemoveAll(string(f.Dir))
}
