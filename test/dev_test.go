package test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/weftfabric/weft/internal/dev"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

func running(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestDevRestartsChildrenKeepsStateAndLeavesNothing(t *testing.T) {
	dir := dev.Dir(fabrictest.TempDir(t))
	shell := func(args string) (string, error) {
		out, err := exec.Command("sh", "-c", `. "$1" && "$2" `+args, "sh", dir.Env(), fabrictest.Binary(t)).CombinedOutput()
		return string(out), err
	}
	for run, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGINT} {
		process := fabrictest.Spawn(t, fabrictest.Command(t, "dev", "--nodes", "2", "--dir", string(dir)))
		process.Stdout.Expect(t, "ready")
		if second := fabrictest.Spawn(t, fabrictest.Command(t, "dev", "--dir", string(dir))); second.ExitCode(t) == 0 {
			t.Error("a second weft dev took the same folder")
		}

		killed, err := dir.Pid("n2")
		must.OK(t, err)
		must.OK(t, syscall.Kill(killed, syscall.SIGKILL))
		fabrictest.Eventually(t, "n2 to be restarted and answer", func() bool {
			pid, _ := dir.Pid("n2")
			_, err := shell("ping n2 --count 1")
			return pid != killed && err == nil
		})
		fabrictest.Eventually(t, "the history of every run", func() bool {
			events, _ := shell("events")
			return strings.Count(events, "node_up") >= 3*(run+1)
		})

		var children []int
		for _, name := range []string{dev.Controller, "n1", "n2"} {
			pid, err := dir.Pid(name)
			must.OK(t, err)
			children = append(children, pid)
		}
		must.OK(t, syscall.Kill(process.Pid(), signal))
		if code := process.ExitCode(t); signal != syscall.SIGKILL && code != 0 {
			t.Errorf("weft dev exited %d on %v", code, signal)
		}
		for _, pid := range children {
			if signal == syscall.SIGKILL {
				fabrictest.Eventually(t, "an orphan to end", func() bool { return !running(pid) })
			} else if running(pid) {
				t.Errorf("process %d outlived weft dev", pid)
			}
		}
	}
}
