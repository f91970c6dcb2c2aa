package dev

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weftfabric/weft/internal/dev/child"
)

// steadyRun is how long a child must live for its next restart to be prompt.
const steadyRun = 2 * time.Second

// supervisor keeps daemons running until it is stopped.
type supervisor struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	notices io.Writer
}

func newSupervisor(notices io.Writer) *supervisor {
	ctx, cancel := context.WithCancel(context.Background())
	return &supervisor{ctx: ctx, cancel: cancel, notices: notices}
}

// start takes d over and returns a copy of it as of its first run. ctx bounds
// only that run's start.
func (s *supervisor) start(ctx context.Context, d *Daemon) (*Daemon, error) {
	process, err := d.Start(ctx)
	if err != nil {
		return nil, err
	}
	first := *d
	s.running.Go(func() { s.keep(d, process) })
	return &first, nil
}

func (s *supervisor) stop() {
	s.cancel()
	s.running.Wait()
}

func (s *supervisor) keep(d *Daemon, process *child.Process) {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval = 100*time.Millisecond, 2*time.Second
	for process != nil {
		select {
		case <-process.Done():
		case <-s.ctx.Done():
			if err := process.Stop(stopGrace); err != nil {
				fmt.Fprintf(s.notices, "%s did not stop cleanly (%v): see %s\n", d.Name, err, d.dir.Log(d.Name))
			}
		}
		os.Remove(d.dir.pidFile(d.Name)) // the id may soon be another process's
		if s.ctx.Err() != nil {
			return
		}
		cause := "exit status 0"
		if err := process.Wait(); err != nil {
			cause = err.Error()
		}
		fmt.Fprintf(s.notices, "%s ended (%s); restarting it\n", d.Name, cause)
		if time.Since(d.started) > steadyRun {
			pause.Reset()
		}
		process = s.restart(d, pause)
	}
}

// restart returns nil if the supervisor is stopped first.
func (s *supervisor) restart(d *Daemon, pause backoff.BackOff) *child.Process {
	for {
		select {
		case <-time.After(pause.NextBackOff()):
		case <-s.ctx.Done():
			return nil
		}
		process, err := d.Start(s.ctx)
		if err == nil || s.ctx.Err() != nil {
			return process
		}
		fmt.Fprintln(s.notices, err)
	}
}
