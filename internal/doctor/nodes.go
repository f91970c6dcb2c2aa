package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weftfabric/weft"
)

const (
	// mostPinged bounds the connections that one run has the agent open.
	mostPinged = 16
	mostNamed  = 8
)

func (p *patient) checkNodes(ctx context.Context) Finding {
	agent, _ := p.agent()
	if agent == nil {
		return p.countNodes()
	}
	up, absent, err := p.listNodes(ctx, agent)
	if err != nil {
		return failure("agent-detached", fmt.Sprintf("the agent of %s gets no answer from a controller (%v), so no new session can start", agent.Node(), err),
			`check that a controller runs, and the agent's --controller and log; "weft status" shows whether the node is disabled`)
	}
	self := slices.Index(up, agent.Node())
	if self < 0 {
		return failure("agent-detached", fmt.Sprintf("the controller does not have node %s as up", agent.Node()), `run "weft status", and read the agent's log`)
	}
	// Each node takes those that follow it, so that runs on several cover the fabric.
	others := slices.Concat(up[self+1:], up[:self])
	sample := others[:min(len(others), mostPinged)]
	if silent, err := p.ping(ctx, agent, sample); len(silent) > 0 {
		return failure("node-unreachable", fmt.Sprintf("up, but not reached from %s: %s (%v)", agent.Node(), list(silent), err),
			fmt.Sprintf(`"weft trace %s" shows each path; check that agent's --advertise, and the firewalls between`, silent[0]))
	}
	if len(absent) > 0 {
		return warning("node-down", "down or disabled: "+list(absent), `"weft status" says why; start their agents, or enable or remove them`)
	}
	if len(others) == 0 {
		return okf("%s is up, and is the only node", agent.Node())
	}
	return okf("%d up; %s pinged %d of the others, and all answered", len(up), agent.Node(), len(sample))
}

// countNodes goes by the controller's word, where there is no agent.
func (p *patient) countNodes() Finding {
	controller, _ := p.controller()
	switch {
	case controller == nil:
		return skipped(noAgent)
	case controller.nodesDown > 0:
		return warning("node-down", fmt.Sprintf("the controller has %d down and %d up", controller.nodesDown, controller.nodesUp), `"weft status" says which, and why`)
	}
	return okf("the controller has %d up and none down; there is no agent here to ping them", controller.nodesUp)
}

func (p *patient) listNodes(ctx context.Context, agent *agent) (up, absent []string, err error) {
	ctx, cancel := p.wait(ctx)
	defer cancel()
	if up, err = agent.Nodes(ctx, weft.Selector{Is: weft.TraitUp}); err != nil {
		return nil, nil, err
	}
	absent, err = agent.Nodes(ctx, weft.Selector{Not: weft.TraitUp})
	return up, absent, err
}

// ping returns the nodes that do not answer, and the error of the first.
func (p *patient) ping(ctx context.Context, agent *agent, nodes []string) (silent []string, first error) {
	ctx, cancel := p.wait(ctx)
	defer cancel()
	errs := make([]error, len(nodes))
	var pings sync.WaitGroup
	for i, node := range nodes {
		pings.Go(func() { _, errs[i] = agent.Ping(ctx, node) })
	}
	pings.Wait()
	for i, err := range errs {
		if err == nil {
			continue
		}
		if silent = append(silent, nodes[i]); first == nil {
			first = err
		}
	}
	return silent, first
}

func list(nodes []string) string {
	if len(nodes) > mostNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(nodes[:mostNamed], ", "), len(nodes)-mostNamed)
	}
	return strings.Join(nodes, ", ")
}
