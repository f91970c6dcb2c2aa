package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/weftfabric/weft/agent/simulated"
	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/dev/child"
	"github.com/weftfabric/weft/internal/pki"
)

// fabric is etcd, a controller, and the agents.
type fabric struct {
	dir              dev.Dir
	etcd, controller *dev.Daemon
	// etcdRun and controllerRun are their present processes.
	etcdRun, controllerRun *child.Process
	// peakMemory is the most that an ended run of the controller had resident.
	peakMemory uint64
	operator   *grpc.ClientConn

	network simulated.Network
	agents  []*simulated.Agent
	running sync.WaitGroup
	// wire carries the first agent's connection.
	wire *wire
}

func (f *fabric) startServers(ctx context.Context, programs string) (err error) {
	if f.etcd, err = dev.NewProgram(filepath.Join(programs, "etcd"), f.dir, "etcd"); err != nil {
		return err
	}
	var addresses [2]string
	for i := range addresses {
		if addresses[i], err = freeAddress(ctx); err != nil {
			return err
		}
	}
	f.etcd.Address = addresses[0]
	f.etcd.AddFlags("--name=etcd", "--data-dir="+filepath.Join(string(f.dir), "etcd", "state"),
		"--peer-listen="+addresses[1], "--cluster=etcd=http://"+addresses[1])
	if f.etcdRun, err = f.etcd.Start(ctx); err != nil {
		return err
	}
	if f.controller, err = dev.NewController(filepath.Join(programs, "weft"), f.dir); err != nil {
		return err
	}
	f.controller.AddFlags("--etcd=http://" + f.etcd.Address)
	if f.controllerRun, err = f.controller.Start(ctx); err != nil {
		return err
	}
	admin, err := pki.Load(f.dir.AdminCredentials())
	if err != nil {
		return err
	}
	f.operator, err = grpc.NewClient(f.controller.Address, grpc.WithNoProxy(), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithTransportCredentials(credentials.NewTLS(admin.ClientTLS(pki.HasRole(pki.RoleController)))))
	return err
}

func freeAddress(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (f *fabric) makeAgents(ctx context.Context, size int) (err error) {
	authority, err := pki.OpenAuthority(filepath.Join(string(f.dir), "ca"), "dev")
	if err != nil {
		return err
	}
	if f.wire, err = newWire(ctx, f.controller.Address); err != nil {
		return err
	}
	f.agents = make([]*simulated.Agent, size)
	var group errgroup.Group
	group.SetLimit(16)
	for i := range size {
		group.Go(func() error {
			name, address := dev.NodeName(i+1), f.controller.Address
			if i == 0 {
				address = f.wire.address()
			}
			folder := filepath.Join(string(f.dir), "agents", name)
			if err := authority.Issue(folder, pki.RoleNode, name); err != nil {
				return err
			}
			issued, err := pki.Load(folder)
			if err == nil {
				f.agents[i], err = f.network.NewAgent(issued, address)
			}
			return err
		})
	}
	return group.Wait()
}

// stop must follow the end of the agents' context.
func (f *fabric) stop() {
	f.running.Wait()
	if f.operator != nil {
		_ = f.operator.Close()
	}
	for _, process := range []*child.Process{f.controllerRun, f.etcdRun} {
		if process != nil {
			process.Kill()
		}
	}
}

func (f *fabric) notePeakMemory() error {
	process, err := procfs.NewProc(f.controllerRun.Pid())
	if err != nil {
		return err
	}
	status, err := process.NewStatus()
	f.peakMemory = max(f.peakMemory, status.VmHWM)
	return err
}

// cpu is seconds of processor time.
type cpu struct{ controller, etcd, agents float64 }

func (f *fabric) cpu() (used cpu, err error) {
	for pid, seconds := range map[int]*float64{f.controllerRun.Pid(): &used.controller, f.etcdRun.Pid(): &used.etcd, os.Getpid(): &used.agents} {
		process, missing := procfs.NewProc(pid)
		stat, unread := process.Stat()
		*seconds, err = stat.CPUTime(), errors.Join(err, missing, unread)
	}
	return used, err
}

func (c cpu) since(before cpu) cpu {
	return cpu{c.controller - before.controller, c.etcd - before.etcd, c.agents - before.agents}
}

func (c cpu) String() string {
	return fmt.Sprintf("CPU s: controller %.2f, etcd %.2f, agents %.2f", c.controller, c.etcd, c.agents)
}

// etcdRevision rises by one with each write.
func (f *fabric) etcdRevision(ctx context.Context) (int64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+f.etcd.Address+"/v3/maintenance/status", strings.NewReader("{}"))
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var status struct {
		Header struct {
			Revision int64 `json:"revision,string"`
		} `json:"header"`
	}
	if err := json.NewDecoder(response.Body).Decode(&status); err != nil || status.Header.Revision == 0 {
		return 0, errors.Join(fmt.Errorf("etcd gave no revision: %s", response.Status), err)
	}
	return status.Header.Revision, nil
}
