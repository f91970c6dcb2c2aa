package dev

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/weftfabric/weft/internal/admin"
)

// MaxNodes bounds the processes that a slip of the finger can start.
const MaxNodes = 256

// Run runs a fabric until ctx ends, and returns once its processes are gone.
// It calls ready when the controller has every node as up.
func Run(ctx context.Context, o Options, ready func(dir Dir, controllerAddress string)) error {
	if o.Nodes < 1 || o.Nodes > MaxNodes {
		return fmt.Errorf("cannot run %d nodes: give --nodes a number from 1 to %d", o.Nodes, MaxNodes)
	}
	dir, err := resolve(o.Dir)
	if err != nil {
		return err
	}
	lock, err := dir.claim(o.Nodes)
	if err != nil {
		return err
	}
	defer lock.Close()

	// The agents stop first, while there is a controller to tell.
	controllers := newSupervisor(o.Stderr)
	defer controllers.stop()
	agents := newSupervisor(o.Stderr)
	defer agents.stop()
	defer os.Remove(dir.addressFile())

	address, err := start(ctx, o, dir, controllers, agents)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	ready(dir, address)
	<-ctx.Done()
	return nil
}

func resolve(path string) (Dir, error) {
	if path == "" {
		return DefaultDir()
	}
	path, err := filepath.Abs(path)
	return Dir(path), err
}

func start(ctx context.Context, o Options, dir Dir, controllers, agents *supervisor) (controllerAddress string, _ error) {
	controller, err := NewController(o.Binary, dir)
	if err != nil {
		return "", err
	}
	first, err := controllers.start(ctx, controller)
	if err != nil {
		return "", err
	}
	var started []*Daemon
	for k := 1; k <= o.Nodes; k++ {
		agent, err := NewAgent(o.Binary, dir, NodeName(k), first.Address,
			"--plaintext="+strconv.FormatBool(o.Plaintext), "--busy-poll="+strconv.FormatBool(o.BusyPoll))
		if err == nil {
			agent, err = agents.start(ctx, agent)
		}
		if err != nil {
			return "", err
		}
		started = append(started, agent)
	}
	client, err := admin.Dial([]string{first.Address}, dir.AdminCredentials())
	if err != nil {
		return "", err
	}
	defer client.Close()
	if err := AwaitUp(ctx, client, started...); err != nil {
		return "", err
	}
	if err := dir.followRDMAFlag(ctx, client, o.RDMA); err != nil {
		return "", err
	}
	return first.Address, dir.announce(first.Address)
}

// announce writes the files by which the other commands find the fabric.
func (d Dir) announce(controllerAddress string) error {
	env := fmt.Sprintf("export WEFT_AGENT=%s\nexport WEFT_CONTROLLER=%s\nexport WEFT_CREDENTIALS=%s\n",
		ShellWord(d.Socket(NodeName(1))), ShellWord(controllerAddress), ShellWord(d.AdminCredentials()))
	if err := renameio.WriteFile(d.Env(), []byte(env), 0o644); err != nil {
		return err
	}
	return renameio.WriteFile(d.addressFile(), []byte(controllerAddress+"\n"), 0o644)
}

// ShellWord quotes text, if it needs that, as one word of a POSIX shell.
func ShellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._:-"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
