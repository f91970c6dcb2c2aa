package doctor

import (
	"context"
	"sync"

	"github.com/prometheus/procfs"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/pki"
)

// A patient is the set-up under examination. What several checks need is found
// once, by the first to ask. Each comes with the finding that says why it is
// nil, which one check reports while the others are skipped.
type patient struct {
	Options
	agent       func() (*agent, Finding)
	credentials func() (*pki.Credentials, Finding)
	controller  func() (*controller, Finding)
	ports       func() ([]string, Finding)
}

// agent is an agent that has answered.
type agent struct {
	*weft.Client
	// pid is zero if it runs in another PID namespace.
	pid int
}

func newPatient(ctx context.Context, o Options) *patient {
	p := &patient{Options: o}
	p.agent = sync.OnceValues(func() (*agent, Finding) { return p.attach(ctx) })
	p.credentials = sync.OnceValues(p.loadCredentials)
	p.controller = sync.OnceValues(func() (*controller, Finding) { return p.askController(ctx) })
	p.ports = sync.OnceValues(findPorts)
	return p
}

// wait returns the context of one wait for an answer.
func (p *patient) wait(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, p.Timeout)
}

const (
	noAgent      = "there is no agent to ask"
	agentHidden  = "the agent's process cannot be seen from here: run weft doctor beside it"
	noController = "there is no answer from a controller to go by"
)

// process returns the agent's process and its limits, if they can be seen.
func (a *agent) process() (process procfs.Proc, limits procfs.ProcLimits, visible bool) {
	if a == nil {
		return process, limits, false
	}
	process, err := procfs.NewProc(a.pid)
	if err == nil {
		limits, err = process.Limits()
	}
	return process, limits, err == nil
}
