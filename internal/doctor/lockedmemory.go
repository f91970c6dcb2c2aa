package doctor

import (
	"context"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/internal/fabricconfig"
)

// An RDMA link locks about 1 MiB, and registered segments come on top.
const (
	leastLockedBytes  = 2 << 20
	enoughLockedBytes = 64 << 20
)

func (p *patient) checkLockedMemory(context.Context) Finding {
	policy, whyNot := p.wantedRDMA()
	if whyNot != "" {
		return skipped("only RDMA locks memory, and " + whyNot)
	}
	agent, _ := p.agent()
	process, limits, visible := agent.process()
	if !visible {
		return skipped(agentHidden)
	}
	if status, err := process.NewStatus(); err == nil && status.CapEff&(1<<unix.CAP_IPC_LOCK) != 0 {
		return okf("the agent has CAP_IPC_LOCK, so no limit applies")
	}
	return judgeLockedMemory(limits.LockedMemory, policy)
}

func judgeLockedMemory(limit uint64, policy fabricconfig.RDMAPolicy) Finding {
	switch {
	case limit == unix.RLIM_INFINITY:
		return okf("the agent may lock any amount")
	case limit >= enoughLockedBytes:
		return okf("the agent may lock %s", humanize.IBytes(limit))
	}
	finding := warning("locked-memory-low",
		"the agent may lock only "+humanize.IBytes(limit)+", and RDMA needs about 1 MiB a link and all registered memory",
		"start it with ulimit -l unlimited or systemd's LimitMEMLOCK=infinity, or grant it CAP_IPC_LOCK")
	if limit < leastLockedBytes && policy == fabricconfig.RDMARequire {
		finding.Result = Failed
	}
	return finding
}
