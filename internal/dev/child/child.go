// Package child runs a process that cannot outlive its parent.
package child

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Process is a started child. Its methods are safe for concurrent use.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done is closed
}

// Start starts cmd in a process group of its own, so that a terminal's Ctrl-C
// reaches only the parent. The kernel kills the child if the parent dies.
func Start(cmd *exec.Cmd) (*Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL

	p := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Pdeathsig fires when the thread that forked ends, not the process, so
		// that thread is held for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// StartReady is Start, then waits for a line of standard output that starts
// with "ready" and returns the rest of that line. It sets cmd.Stdout. If it
// fails, the child is gone.
func StartReady(ctx context.Context, cmd *exec.Cmd) (*Process, string, error) {
	ready := make(chan string, 1)
	cmd.Stdout = &readyWatcher{ready: ready}
	p, err := Start(cmd)
	if err != nil {
		return nil, "", err
	}
	select {
	case rest := <-ready:
		return p, rest, nil
	case <-p.done:
		return nil, "", fmt.Errorf("it ended before it was ready (%s)", cmd.ProcessState)
	case <-ctx.Done():
		p.Kill()
		return nil, "", fmt.Errorf("it did not become ready: %w", context.Cause(ctx))
	}
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended and its output has been copied.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end and returns what exec.Cmd.Wait did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Signal sends sig, unless the process has ended.
func (p *Process) Signal(sig syscall.Signal) {
	_ = p.cmd.Process.Signal(sig) // fails only if the process has ended
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Stop asks the process to end, and kills it if it has not within grace.
func (p *Process) Stop(grace time.Duration) error {
	p.Signal(syscall.SIGTERM)
	p.Signal(syscall.SIGCONT) // a stopped process handles no signal
	select {
	case <-p.done:
		return p.err
	case <-time.After(grace):
		p.Kill()
		return fmt.Errorf("it was killed, having ignored SIGTERM for %v", grace)
	}
}

// Environ returns this process's environment without the WEFT_* variables,
// which would otherwise act as flags of a weft child.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEFT_") })
}

const maxLineBytes = 8192

// readyWatcher reports the first "ready" line written to it and discards the rest.
type readyWatcher struct {
	ready chan<- string // nil once reported
	line  []byte
}

func (w *readyWatcher) Write(p []byte) (int, error) {
	for _, b := range p {
		if w.ready == nil {
			break
		}
		if b != '\n' {
			if len(w.line) < maxLineBytes {
				w.line = append(w.line, b)
			}
			continue
		}
		if rest, ok := bytes.CutPrefix(w.line, []byte("ready")); ok {
			w.ready <- string(bytes.TrimSpace(rest))
			w.ready = nil
		}
		w.line = w.line[:0]
	}
	return len(p), nil
}
