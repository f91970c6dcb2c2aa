package dev

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weftfabric/weft/internal/admin"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// maxNodes bounds the processes that a slip of the finger can start.
const maxNodes = 256

// signInTTL is the longest that a controller grants.
const signInTTL = 7 * 24 * time.Hour

// Running says how to reach a fabric that is up.
type Running struct {
	Dir Dir
	// Controller is the host:port of the gRPC API, and URL that of the dashboard and REST.
	Controller, URL string
	// SignIn is an admin's.
	SignIn *weftv1.CreateSignInResponse
}

// Run runs a fabric until ctx ends, and returns once its processes are gone.
// It calls ready when the controller has every node as up.
func Run(ctx context.Context, o Options, ready func(Running)) error {
	if o.Nodes < 1 || o.Nodes > maxNodes {
		return fmt.Errorf("cannot run %d nodes: give --nodes a number from 1 to %d", o.Nodes, maxNodes)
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

	running, err := start(ctx, o, dir, controllers, agents)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	ready(running)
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

func start(ctx context.Context, o Options, dir Dir, controllers, agents *supervisor) (Running, error) {
	controller, err := NewController(o.Binary, dir)
	if err != nil {
		return Running{}, err
	}
	controller.ServeDashboard()
	first, err := controllers.start(ctx, controller)
	if err != nil {
		return Running{}, err
	}
	var started []*Daemon
	for k := 1; k <= o.Nodes; k++ {
		agent, err := NewAgent(o.Binary, dir, NodeName(k), first.Address,
			"--plaintext="+strconv.FormatBool(o.Plaintext), "--busy-poll="+strconv.FormatBool(o.BusyPoll))
		if err == nil {
			agent, err = agents.start(ctx, agent)
		}
		if err != nil {
			return Running{}, err
		}
		started = append(started, agent)
	}
	client, err := admin.Dial([]string{first.Address}, dir.AdminCredentials())
	if err != nil {
		return Running{}, err
	}
	defer client.Close()
	if err := AwaitUp(ctx, client, started...); err != nil {
		return Running{}, err
	}
	if err := dir.followRDMAFlag(ctx, client, o.RDMA); err != nil {
		return Running{}, err
	}
	signIn, err := client.CreateSignIn(ctx, &weftv1.CreateSignInRequest{Ttl: durationpb.New(signInTTL)})
	if err != nil {
		return Running{}, err
	}
	running := Running{Dir: dir, Controller: first.Address, URL: first.URL, SignIn: signIn}
	return running, running.announce()
}

// announce writes the files by which the other commands find the fabric.
func (r Running) announce() error {
	var env []byte
	for _, v := range [][2]string{
		{"WEFT_AGENT", r.Dir.Socket(NodeName(1))},
		{"WEFT_CONTROLLER", r.Controller},
		{"WEFT_CREDENTIALS", r.Dir.AdminCredentials()},
		{"WEFT_API_URL", r.URL},
		{"WEFT_API_TOKEN", r.SignIn.GetToken()},
	} {
		env = fmt.Appendf(env, "export %s=%s\n", v[0], ShellWord(v[1]))
	}
	// The token is a secret, whatever an older file's mode was.
	if err := renameio.WriteFile(r.Dir.Env(), env, 0o600, renameio.WithStaticPermissions(0o600)); err != nil {
		return err
	}
	return renameio.WriteFile(r.Dir.addressFile(), []byte(r.Controller+"\n"), 0o644)
}

// ShellWord quotes text, if it needs that, as one word of a POSIX shell.
func ShellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._:-"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
