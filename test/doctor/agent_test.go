package doctor

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/doctor"
	"github.com/weftfabric/weft/internal/fabricconfig"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

// unprivileged makes file modes bind cmd, even if the test runs as root.
func unprivileged(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	if os.Getuid() != 0 {
		return cmd
	}
	const nobody = 65534
	program, err := os.Open(cmd.Path) // its folder may be closed to others
	must.OK(t, err)
	t.Cleanup(func() { _ = program.Close() })
	cmd.Path, cmd.ExtraFiles = "/proc/self/fd/3", []*os.File{program}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	return cmd
}

func TestBadSockets(t *testing.T) {
	t.Parallel()
	dir := fabrictest.TempDir(t)
	must.OK(t, os.Chmod(dir, 0o755))
	listen := func(name string) net.Listener {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", filepath.Join(dir, name))
		must.OK(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		return listener
	}
	examine(t, application(t, dir+"/none")).blames(t, "socket", "socket-missing", dir+"/none")
	examine(t, application(t, dir)).blames(t, "socket", "socket-not-socket")
	examine(t, application(t, dir+"/"+strings.Repeat("x", 108))).blames(t, "socket", "socket-path", "107")

	listen("closed")
	must.OK(t, os.Chmod(dir+"/closed", 0))
	examine(t, unprivileged(t, application(t, dir+"/closed"))).blames(t, "socket", "socket-permission")

	other := listen("other")
	go func() {
		for conn, err := other.Accept(); err == nil; conn, err = other.Accept() {
			_, _ = conn.Write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n"))
			_ = conn.Close()
		}
	}()
	examine(t, application(t, dir+"/other")).blames(t, "socket", "agent-refuses")
}

func TestFewDescriptors(t *testing.T) {
	t.Parallel()
	for limit, result := range map[int]doctor.Result{64: doctor.Failed, 512: doctor.Warning} {
		cmd := application(t, fabrictest.Shared().Node(1).Socket)
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, limit), "sh"}, cmd.Args...)
		examine(t, cmd).has(t, "descriptors", result, "descriptors-low", fmt.Sprint(limit), "LimitNOFILE")
	}
}

func mayLockAnything(t *testing.T) bool {
	var sets [2]unix.CapUserData
	must.OK(t, unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]))
	return sets[0].Effective&(1<<unix.CAP_IPC_LOCK) != 0
}

// The steps share a fabric, and each leaves it worse.
func TestBrokenFabric(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 2, Proxied: true, AgentFlags: map[string][]string{"n2": {"--quota-names", "1"}}})
	n1, n2 := f.Node(1), f.Node(2)

	f.Between(n1, n2, fabrictest.Refuse)
	fabrictest.Eventually(t, "the ping to fail", func() bool { return examine(t, operator(t, n1))["nodes"].Result != doctor.OK })
	examine(t, operator(t, n1)).blames(t, "nodes", "node-unreachable", "weft trace n2")
	f.Between(n1, n2, fabrictest.Pass)

	n2.Start(t, "segment", "export", "only", "--size", "1k").Stdout.Expect(t, "ready")
	examine(t, application(t, n2.Socket)).has(t, "quotas", doctor.Failed, "quota-reached", "names, 1 of 1", "--quota-names")

	must.OK(t, dev.SetRDMA(fabrictest.Context(t), f.Admin, fabricconfig.RDMAPrefer))
	must.OK(t, unix.Prlimit(n1.Pid(), unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: 64 << 10, Max: 64 << 10}, nil))
	r := examine(t, operator(t, n1))
	r.has(t, "rdma", doctor.Warning, "rdma-not-built", "links.rdma is prefer", "-tags rdma")
	if mayLockAnything(t) { // which the agent inherits
		r.has(t, "locked-memory", doctor.OK, "", "CAP_IPC_LOCK")
	} else {
		r.has(t, "locked-memory", doctor.Warning, "locked-memory-low", "64 KiB", "LimitMEMLOCK")
	}

	n2.Stop(t)
	examine(t, application(t, n2.Socket, "--timeout", "1s")).blames(t, "socket", "agent-silent")

	n2.Kill()
	examine(t, application(t, n2.Socket)).blames(t, "socket", "socket-stale")
	fabrictest.Eventually(t, "n2 to be down", func() bool { return examine(t, operator(t, n1))["nodes"].Cause == "node-down" })

	f.Controller.Stop(t)
	examine(t, operator(t, n1, "--timeout", "1s")).has(t, "controller", doctor.Failed, "controller-silent")

	f.Controller.Kill()
	r = examine(t, operator(t, n1, "--timeout", "3s"))
	r.has(t, "controller", doctor.Failed, "controller-down", f.Controller.Address())
	r.has(t, "nodes", doctor.Failed, "agent-detached")
}
