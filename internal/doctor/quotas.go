package doctor

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weftfabric/weft/internal/quota"
)

// nearlyFull is the share of a quota from which it gets a warning.
const nearlyFull = 0.9

func (p *patient) checkQuotas(ctx context.Context) Finding {
	agent, _ := p.agent()
	if agent == nil {
		return skipped(noAgent)
	}
	ctx, cancel := p.wait(ctx)
	defer cancel()
	limits, err := agent.Limits(ctx)
	if err != nil {
		return failure("quotas-unknown", "the agent did not list the quotas: "+err.Error(), "read the agent's log, and try again")
	}
	var fullest float64
	var fullestText string
	var tight, flags []string
	for resource := range quota.Resources {
		about := resource.Describe()
		q := limits.Quotas[about.Name]
		if q.Limit == 0 || resource == quota.Rate || resource == quota.Requests { // these two pass in a moment
			continue
		}
		share := float64(q.Used) / float64(q.Limit)
		text := fmt.Sprintf("%s, %s of %s", about.Name, amount(q.Used, about.IsBytes), amount(q.Limit, about.IsBytes))
		if share >= fullest {
			fullest, fullestText = share, text
		}
		if share >= nearlyFull {
			tight, flags = append(tight, text), append(flags, "--"+q.Flag)
		}
	}
	remedy := "close what this identity's clients no longer need, or start weft agent with a higher " + strings.Join(flags, " and ")
	switch {
	case fullest >= 1:
		return failure("quota-reached", "this identity has used up a quota: "+strings.Join(tight, "; "), remedy)
	case fullest >= nearlyFull:
		return warning("quota-near", "this identity has nearly used up a quota: "+strings.Join(tight, "; "), remedy)
	}
	return okf("this identity's fullest quota is %s", fullestText)
}

func amount(n int64, isBytes bool) string {
	if isBytes {
		return humanize.IBytes(uint64(n))
	}
	return strconv.FormatInt(n, 10)
}
