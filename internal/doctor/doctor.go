// Package doctor finds out why Weft does not work from this host or pod. Each
// check has a file, and gives one finding.
package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/weftfabric/weft/internal/pki"
)

// Result is how a check came out.
type Result string

// The results. Only Failed means that something does not work.
const (
	OK      Result = "ok"
	Skipped Result = "skipped"
	Warning Result = "warning"
	Failed  Result = "failed"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string `json:"check"`
	Result Result `json:"result"`
	// Cause is a fixed word for programs. A warning or a failure has one, and a Remedy.
	Cause   string `json:"cause,omitempty"`
	Summary string `json:"summary"`
	Remedy  string `json:"remedy,omitempty"`
}

func okf(format string, args ...any) Finding {
	return Finding{Result: OK, Summary: fmt.Sprintf(format, args...)}
}

func skipped(why string) Finding { return Finding{Result: Skipped, Summary: why} }

func warning(cause, summary, remedy string) Finding {
	return Finding{Result: Warning, Cause: cause, Summary: summary, Remedy: remedy}
}

func failure(cause, summary, remedy string) Finding {
	return Finding{Result: Failed, Cause: cause, Summary: summary, Remedy: remedy}
}

// Options say what there is to examine.
type Options struct {
	Socket string
	// AgentOptional says that nothing need be at Socket, as on an operator's laptop.
	AgentOptional bool
	// Controllers are the replicas' addresses, if any is known.
	Controllers []string
	// Credentials loads what is shown to the controller. It is nil if there are none.
	Credentials func() (*pki.Credentials, error)
	// Role is whom they must be for. Empty stands for an admin or a viewer.
	Role pki.Role
	// Timeout bounds each wait for an answer.
	Timeout time.Duration
}

var checks = []struct {
	name string
	run  func(*patient, context.Context) Finding
}{
	{"socket", (*patient).checkSocket},
	{"descriptors", (*patient).checkDescriptors},
	{"memory", (*patient).checkMemory},
	{"locked-memory", (*patient).checkLockedMemory},
	{"quotas", (*patient).checkQuotas},
	{"certificate", (*patient).checkCertificate},
	{"clock", (*patient).checkClock},
	{"rdma", (*patient).checkRDMA},
	{"controller", (*patient).checkController},
	{"nodes", (*patient).checkNodes},
}

// mostWaits is the most waits that a check makes one after another.
const mostWaits = 3

// Run makes all the checks at once, and returns their findings in a fixed order.
// It gives up on any that takes over four times the Timeout.
func Run(ctx context.Context, o Options) []Finding {
	limit := (mostWaits + 1) * o.Timeout
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel() // which closes the patient's connections
	p := newPatient(ctx, o)
	type outcome struct {
		index   int
		finding Finding
	}
	outcomes := make(chan outcome, len(checks))
	findings := make([]Finding, len(checks))
	for i, check := range checks {
		findings[i] = failure("check-stuck", fmt.Sprintf("the check did not finish within %v", limit),
			"look for a file system or a device that hangs, or raise --timeout")
		go func() { outcomes <- outcome{i, check.run(p, ctx)} }()
	}
	for range checks {
		select {
		case done := <-outcomes:
			findings[done.index] = done.finding
		case <-ctx.Done():
		}
	}
	for i, check := range checks {
		findings[i].Check = check.name
	}
	return findings
}
