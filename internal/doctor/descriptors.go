package doctor

import (
	"context"
	"fmt"

	"github.com/weftfabric/weft/internal/quota"
)

// A client keeps a descriptor or more for each handle, and an agent five for each
// client. Below leastFiles a handful of them is too many.
const (
	leastFiles  = 128
	enoughFiles = 1024
)

func (p *patient) checkDescriptors(context.Context) Finding {
	machine, err := quota.ThisMachine()
	if err != nil {
		return warning("limits-unknown", err.Error(), "mount /proc")
	}
	who, limit := "this process", machine.OpenFiles
	summary := fmt.Sprintf("this process may open %d files", limit)
	agent, _ := p.agent()
	if _, limits, visible := agent.process(); visible {
		summary += fmt.Sprintf(", and the agent %d", limits.OpenFiles)
		if limits.OpenFiles < uint64(limit) {
			who, limit = "the agent", int64(limits.OpenFiles)
		}
	}
	if limit >= enoughFiles {
		return okf("%s", summary)
	}
	finding := warning("descriptors-low", fmt.Sprintf("%s may open only %d files", who, limit),
		fmt.Sprintf("start it with a hard limit of at least %d: ulimit -n, or systemd's LimitNOFILE", enoughFiles))
	if limit < leastFiles {
		finding.Result = Failed
	}
	return finding
}
