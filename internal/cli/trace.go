package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/names"
)

// traceTimeout is well above the sum of a trace's own time-outs.
const traceTimeout = 30 * time.Second

func traceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace NODE",
		Short: "Probe every path to a node, and show the route that a session takes",
		Long: `Probe every path from this node to another, hop by hop through relays, and have that
node probe back. A * marks the route that their session takes or would take. It starts
no session, and needs a controller only for a node whose addresses the agent does not
know. It exits non-zero, after printing, if no path leads there.`,
		Example: `  weft trace n2
  weft trace n2 -o json | jq '.paths[] | select(.route)'`,
		Args: arguments(1, 1),
	}
	socket := agentFlag(cmd)
	output := formatFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := names.Check("node", args[0]); err != nil {
			return err
		}
		trace, err := askTrace(cmd.Context(), cmp.Or(*socket, local.DefaultSocket()), args[0])
		if err != nil {
			return err
		}
		if *output == formatJSON {
			err = printIndented(trace)
		} else {
			err = printTrace(trace)
		}
		if err == nil && !slices.ContainsFunc(trace.Paths, func(p local.TracePath) bool { return p.Up || p.Route }) {
			err = fmt.Errorf("no path leads from %s to %s: check that its agent runs and that its advertised addresses are reachable", trace.From, trace.To)
		}
		return err
	}
	return cmd
}

// askTrace speaks to the agent itself, since a trace is no part of package weft.
func askTrace(ctx context.Context, socket, node string) (*local.Trace, error) {
	conn, err := new(net.Dialer).DialUnix(ctx, "unix", nil, &net.UnixAddr{Name: socket, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("no agent answers (%w): start one with weft dev or weft agent, or set WEFT_AGENT to its socket", err)
	}
	defer conn.Close()
	_, err = io.WriteString(conn, local.Preface)
	err = errors.Join(err, conn.SetDeadline(time.Now().Add(traceTimeout)))
	var reply *local.Reply
	for _, request := range []local.Request{
		{ID: 1, Op: local.OpHello, Hello: &local.Hello{Version: local.Version, Secret: rand.Text()}},
		{ID: 2, Op: local.OpTrace, Target: local.Target{Node: node}},
	} {
		var files []*os.File
		if err = cmp.Or(err, local.Write(conn, &request)); err == nil {
			reply, files, err = local.Read[local.Reply](conn)
		}
		if port.CloseFiles(files); err != nil {
			return nil, fmt.Errorf("the agent on %s did not answer (%w): check that it runs", socket, err)
		}
		if reply.Error != nil {
			return nil, reply.Error
		}
	}
	trace := &local.Trace{}
	return trace, json.Unmarshal(reply.Trace, trace)
}

type hopRow struct {
	local.TraceHop
	mark, via string
}

func (r hopRow) cells() []string {
	return []string{r.mark + r.From + " -> " + r.To, pathText(r.Address, r.via), upOrDown(r.Up), roundTripText(r.RoundTrip), r.Error}
}

type textRow string

func (r textRow) cells() []string { return []string{string(r)} }

func printTrace(trace *local.Trace) error {
	var rows []hopRow
	for _, path := range trace.Paths {
		mark := "  "
		if path.Route {
			mark = "* "
		}
		rows = append(rows, hopRow{path.TraceHop, mark, path.Via})
		for _, hop := range path.Hops {
			rows = append(rows, hopRow{TraceHop: hop, mark: "    "})
		}
	}
	for _, hop := range trace.Back {
		rows = append(rows, hopRow{TraceHop: hop, mark: "  "})
	}
	err := printList(os.Stdout, formatText, []string{"  HOP", "PATH", "STATE", "RTT", "ERROR"}, rows)
	fmt.Println()
	lines := []string{sessionText(trace.Session)}
	if p := trace.Peer; p != nil {
		lines = append(lines, fmt.Sprintf("%s: version %s, up %v, configuration %d, attached to a controller: %t, sessions: %d, clients: %d",
			trace.To, p.Version, p.Uptime, p.ConfigRevision, p.Attached, p.Sessions, p.Clients))
	}
	for _, line := range append(lines, trace.Notes...) {
		err = errors.Join(err, printLine(os.Stdout, formatText, textRow(line)))
	}
	return err
}

func sessionText(s *local.TraceSession) string {
	switch {
	case s == nil:
		return "session: none"
	case s.Link == "":
		return fmt.Sprintf("session: epoch %d, between links", s.Epoch)
	}
	text := fmt.Sprintf("session: epoch %d, %s link, %s, sent %s, received %s, moves: %d",
		s.Epoch, s.Link, pathText(s.Address, s.Via), humanize.IBytes(s.BytesSent), humanize.IBytes(s.BytesReceived), s.Resumes)
	if s.HardwareBytes > 0 {
		text += ", one-sided in hardware: " + humanize.IBytes(s.HardwareBytes)
	}
	return text
}
