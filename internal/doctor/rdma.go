package doctor

import (
	"context"
	"fmt"
	"strings"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma"
	"github.com/weftfabric/weft/internal/fabricconfig"
)

func (p *patient) checkRDMA(context.Context) Finding {
	policy, whyNot := p.wantedRDMA()
	ports, problem := p.ports()
	switch {
	case whyNot != "":
		return skipped(whyNot)
	case len(ports) > 0:
		return okf("%s", strings.Join(ports, "; "))
	}
	problem.Summary = fmt.Sprintf("links.rdma is %s, but %s", policy, problem.Summary)
	if policy == fabricconfig.RDMARequire {
		problem.Remedy += `; or set links.rdma to prefer with "weft apply"`
	} else {
		problem.Result, problem.Summary = Warning, problem.Summary+", so sessions use TCP"
	}
	return problem
}

// wantedRDMA returns links.rdma, or why RDMA does not matter here. If the policy
// is unknown, and so empty, RDMA matters on a host that has a port.
func (p *patient) wantedRDMA() (policy fabricconfig.RDMAPolicy, whyNot string) {
	agent, _ := p.agent()
	if controller, _ := p.controller(); controller != nil {
		policy = controller.rdma
	}
	switch ports, problem := p.ports(); {
	case policy == fabricconfig.RDMAOff:
		return policy, "links.rdma is off"
	case agent == nil:
		return policy, "no agent answers here"
	case policy == "" && len(ports) == 0:
		return policy, problem.Summary + "; links.rdma is not known here"
	}
	return policy, ""
}

// findPorts describes the ports that an agent with no --rdma-* flags would use.
func findPorts() ([]string, Finding) {
	fabric, err := rdma.Open(rdma.Options{})
	if err != nil {
		return nil, fromFault("rdma-not-built", err)
	}
	defer fabric.Close()
	choices, err := fabric.Choices()
	if err != nil {
		return nil, fromFault("rdma-no-port", err)
	}
	var ports []string
	for _, choice := range choices {
		ports = append(ports, choice.String())
	}
	return ports, Finding{}
}

// fromFault splits a message of the form "cause: remedy". One that lists several
// ports in brackets has a remedy beside each, and stays whole.
func fromFault(cause string, err error) Finding {
	message := fault.From(err).Message
	if summary, remedy, found := strings.Cut(message, ": "); found && !strings.Contains(summary, "(") {
		return failure(cause, summary, remedy)
	}
	return failure(cause, message, "bring a port up as that says, and check it with ibv_devinfo")
}
