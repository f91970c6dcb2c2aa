package dev

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/dev/child"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	fabricName   = "dev"
	anyPort      = "127.0.0.1:0"
	startTimeout = time.Minute
	pollInterval = 10 * time.Millisecond
)

// Daemon is the controller or an agent of a development fabric, through all
// its runs. It is not safe for concurrent use.
type Daemon struct {
	// Name is a node's, or Controller.
	Name string
	// Address is where it listens. The first Start picks a free loopback port
	// and later ones keep it.
	Address string
	// URL is a controller's dashboard, after ServeDashboard and Start. Later runs keep it.
	URL string
	// Env is added to its environment.
	Env []string

	binary  string
	dir     Dir
	args    []string
	started time.Time // of the latest run
}

// NewController issues the credentials of a controller and of an operator.
func NewController(binary string, dir Dir) (*Daemon, error) {
	if err := dir.issue(dir.AdminCredentials(), pki.RoleAdmin, "dev"); err != nil {
		return nil, err
	}
	return newDaemon(binary, dir, pki.RoleController, Controller, "controller", "--ca="+dir.path("ca"))
}

// NewAgent issues a node's credentials. The flags are passed to "weft agent".
func NewAgent(binary string, dir Dir, node, controllerAddress string, flags ...string) (*Daemon, error) {
	args := append([]string{"agent", "--socket=" + dir.Socket(node), "--controller=" + controllerAddress}, flags...)
	return newDaemon(binary, dir, pki.RoleNode, node, args...)
}

func newDaemon(binary string, dir Dir, role pki.Role, name string, args ...string) (*Daemon, error) {
	if err := os.MkdirAll(dir.path(name), 0o755); err != nil {
		return nil, err
	}
	credentials := dir.path(name, "credentials")
	if err := dir.issue(credentials, role, name); err != nil {
		return nil, err
	}
	args = append(args, "--credentials="+credentials, "--state-dir="+dir.path(name, "state"))
	return &Daemon{Name: name, Address: anyPort, binary: binary, dir: dir, args: args}, nil
}

func (d Dir) issue(into string, role pki.Role, name string) error {
	authority, err := pki.OpenAuthority(d.path("ca"), fabricName)
	if err != nil {
		return err
	}
	if role == pki.RoleController {
		return authority.Issue(into, role, name, "localhost", "127.0.0.1") // for grpcurl
	}
	return authority.Issue(into, role, name)
}

// ServeDashboard makes a controller serve plain HTTP on a free loopback port.
func (d *Daemon) ServeDashboard() {
	d.URL = "http://" + anyPort
	d.AddFlags("--http-plaintext")
}

// Start runs the daemon, and returns once it serves and its pid file is written.
func (d *Daemon) Start(ctx context.Context) (*child.Process, error) {
	log, err := os.OpenFile(d.dir.Log(d.Name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(d.binary, slices.Concat(d.args, []string{"--listen=" + d.Address})...)
	if _, address, ok := strings.Cut(d.URL, "://"); ok {
		cmd.Args = append(cmd.Args, "--http-listen="+address)
	}
	cmd.Env, cmd.Stderr = append(child.Environ(), d.Env...), log

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	d.started = time.Now()
	process, address, err := child.StartReady(ctx, cmd)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; %s ends with %q", d.Name, err, log.Name(), lastLine(log.Name()))
	}
	d.Address, d.URL, _ = strings.Cut(address, " ")
	if err := renameio.WriteFile(d.dir.pidFile(d.Name), []byte(strconv.Itoa(process.Pid())+"\n"), 0o644); err != nil {
		process.Kill()
		return nil, err
	}
	return process, nil
}

func lastLine(path string) []byte {
	text, _ := os.ReadFile(path) // an unreadable log has no last line
	text = bytes.TrimSpace(text)
	return text[bytes.LastIndexByte(text, '\n')+1:]
}

// AwaitUp waits until the controller has the latest run of each agent as up.
func AwaitUp(ctx context.Context, controller *admin.Client, agents ...*Daemon) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for _, agent := range agents {
		up := func(n *weftv1.Node) bool {
			// What is stored may still be of the run before.
			return n.GetName() == agent.Name && n.GetState() == weftv1.NodeState_NODE_STATE_UP &&
				n.GetConnected() && !n.GetSince().AsTime().Before(agent.started)
		}
		for {
			// An error may pass: the controller could be starting again.
			if nodes, _ := controller.Nodes(ctx); slices.ContainsFunc(nodes, up) {
				break
			}
			select {
			case <-time.After(pollInterval):
			case <-ctx.Done():
				return fmt.Errorf("%s did not come up at the controller (%w): see %s", agent.Name, ctx.Err(), agent.dir.Log(agent.Name))
			}
		}
	}
	return nil
}
