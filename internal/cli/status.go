package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/admin"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func statusCommand() *cobra.Command {
	return withController(&cobra.Command{
		Use:   "status",
		Short: "Say how the fabric is, and what needs attention",
		Long: `Say how the fabric is, and list what needs attention, worst first, each with its
remedy. It exits 0 whatever it finds. If it gets no answer, run "weft doctor".`,
		Example: `  weft status
  weft status -o json | jq -e '.health == "ok"'`,
	}, func(ctx context.Context, client *admin.Client, output format) error {
		status, err := client.Status(ctx)
		if err != nil {
			return err
		}
		report := newStatusReport(status)
		if output == formatJSON {
			return printIndented(report)
		}
		return printText(os.Stdout, report.lines()...)
	})
}

type statusReport struct {
	Fabric          string        `json:"fabric"`
	Health          string        `json:"health"`
	Version         string        `json:"version"`
	Time            time.Time     `json:"time"`
	Caller          string        `json:"caller"`
	Role            string        `json:"role"`
	Counts          statusCounts  `json:"counts"`
	Rollout         statusRollout `json:"rollout"`
	Problems        []problemRow  `json:"problems"`
	ProblemsOmitted uint32        `json:"problems_omitted"`
}

type statusCounts struct {
	Controllers     uint32 `json:"controllers"`
	NodesUp         uint32 `json:"nodes_up"`
	NodesDown       uint32 `json:"nodes_down"`
	NodesDisabled   uint32 `json:"nodes_disabled"`
	SessionsUp      uint32 `json:"sessions_up"`
	SessionsRelayed uint32 `json:"sessions_relayed"`
	SessionsRDMA    uint32 `json:"sessions_rdma"`
	Segments        uint32 `json:"segments"`
	SegmentBytes    int64  `json:"segment_bytes"`
	Endpoints       uint32 `json:"endpoints"`
	PathsUp         uint32 `json:"paths_up"`
	PathsDown       uint32 `json:"paths_down"`
}

type statusRollout struct {
	EnabledRevision uint64 `json:"enabled_revision"`
	Revision        uint64 `json:"revision"`
	Phase           string `json:"phase,omitempty"`
	Agents          uint32 `json:"agents"`
	Lagging         uint32 `json:"lagging"`
	Reason          string `json:"reason,omitempty"`
}

type problemRow struct {
	Severity string    `json:"severity"`
	Kind     string    `json:"kind"`
	Node     string    `json:"node,omitempty"`
	Peer     string    `json:"peer,omitempty"`
	Summary  string    `json:"summary"`
	Remedy   string    `json:"remedy"`
	Since    time.Time `json:"since,omitzero"`
}

func newStatusReport(s *weftv1.GetStatusResponse) statusReport {
	c, rollout := s.GetCounts(), s.GetRollout()
	r := statusReport{
		Fabric: s.GetFabric(), Health: enumWord(s.GetHealth()), Version: s.GetVersion(), Time: s.GetTime().AsTime(), Caller: s.GetCaller(), Role: s.GetRole(),
		Counts: statusCounts{
			Controllers: c.GetControllers(), NodesUp: c.GetNodesUp(), NodesDown: c.GetNodesDown(), NodesDisabled: c.GetNodesDisabled(),
			SessionsUp: c.GetSessionsUp(), SessionsRelayed: c.GetSessionsRelayed(), SessionsRDMA: c.GetSessionsRdma(),
			Segments: c.GetSegments(), SegmentBytes: c.GetSegmentBytes(), Endpoints: c.GetEndpoints(), PathsUp: c.GetPathsUp(), PathsDown: c.GetPathsDown(),
		},
		Rollout: statusRollout{
			EnabledRevision: rollout.GetEnabledRevision(), Revision: rollout.GetRevision(), Phase: enumWord(rollout.GetPhase()),
			Agents: rollout.GetAgents(), Lagging: rollout.GetLagging(), Reason: rollout.GetReason(),
		},
		Problems: []problemRow{}, ProblemsOmitted: s.GetProblemsOmitted(),
	}
	for _, p := range s.GetProblems() {
		row := problemRow{Severity: enumWord(p.GetSeverity()), Kind: p.GetKind(), Node: p.GetNode(), Peer: p.GetPeer(), Summary: p.GetSummary(), Remedy: p.GetRemedy()}
		if p.GetSince() != nil {
			row.Since = p.GetSince().AsTime()
		}
		r.Problems = append(r.Problems, row)
	}
	return r
}

func (r statusReport) lines() []string {
	c := r.Counts
	lines := []string{
		fmt.Sprintf("fabric %s: %s", r.Fabric, r.Health),
		"",
		fmt.Sprintf("controllers    %d, version %s; you are %s (%s)", c.Controllers, r.Version, r.Caller, r.Role),
		fmt.Sprintf("nodes          %d up, %d down, %d disabled", c.NodesUp, c.NodesDown, c.NodesDisabled),
		fmt.Sprintf("sessions       %d up, %d of them relayed and %d on RDMA", c.SessionsUp, c.SessionsRelayed, c.SessionsRDMA),
		fmt.Sprintf("sampled paths  %d up, %d down", c.PathsUp, c.PathsDown),
		fmt.Sprintf("segments       %d, holding %s", c.Segments, humanize.IBytes(uint64(c.SegmentBytes))),
		fmt.Sprintf("endpoints      %d", c.Endpoints),
		"configuration  " + r.Rollout.text(),
	}
	if len(r.Problems) > 0 {
		lines = append(lines, "")
	}
	for _, p := range r.Problems {
		summary := p.Summary
		if !p.Since.IsZero() { // by the controller's clock, like Time
			summary += " (" + humanize.RelTime(p.Since, r.Time, "ago", "from now") + ")"
		}
		lines = append(lines, fmt.Sprintf("%-8s  %s", p.Severity, summary), "          remedy: "+p.Remedy)
	}
	if r.ProblemsOmitted > 0 {
		lines = append(lines, fmt.Sprintf(`... and %d more: see "weft node list --state down" and "weft path list"`, r.ProblemsOmitted))
	}
	return lines
}

func (r statusRollout) text() string {
	text := fmt.Sprintf("revision %d", r.EnabledRevision)
	if r.Revision > r.EnabledRevision {
		text += fmt.Sprintf("; revision %d: %s", r.Revision, strings.ReplaceAll(r.Phase, "_", " "))
	}
	if r.Lagging > 0 {
		text += fmt.Sprintf(", agents lagging: %d of %d", r.Lagging, r.Agents+r.Lagging)
	}
	if r.Reason != "" {
		text += " (" + r.Reason + ")"
	}
	return text
}
