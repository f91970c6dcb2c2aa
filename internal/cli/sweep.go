package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/internal/admin"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

var pathHeadings = []string{"FROM", "TO", "PATH", "STATE", "RTT", "SINCE", "ERROR"}

type pathRow struct {
	From    string `json:"from"`
	To      string `json:"to"`
	Address string `json:"address,omitempty"`
	Via     string `json:"via,omitempty"`
	Up      bool   `json:"up"`
	// OneWay is set if no direct path leads from From to To, and one leads back.
	OneWay    bool          `json:"one_way"`
	RoundTrip time.Duration `json:"rtt_ns,omitempty"`
	Since     time.Time     `json:"since"`
	Measured  time.Time     `json:"measured"`
	Error     string        `json:"error,omitempty"`
}

func (r pathRow) cells() []string {
	state := upOrDown(r.Up)
	if r.OneWay {
		state += " (one way)"
	}
	return []string{r.From, r.To, pathText(r.Address, r.Via), state, roundTripText(r.RoundTrip), humanize.Time(r.Since), r.Error}
}

func upOrDown(up bool) string {
	if up {
		return "up"
	}
	return "down"
}

func pathText(address, via string) string {
	if via != "" {
		return "via " + via
	}
	return address
}

func roundTripText(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return fmt.Sprintf("%.1f µs", float64(d)/float64(time.Microsecond))
}

func pathRows(paths []*weftv1.PathStatus) []pathRow {
	type direction struct{ from, to string }
	reaches := map[direction]bool{}
	for _, p := range paths {
		if p.GetUp() && p.GetVia() == "" {
			reaches[direction{p.GetFrom(), p.GetTo()}] = true
		}
	}
	rows := []pathRow{}
	for _, p := range paths {
		rows = append(rows, pathRow{
			From: p.GetFrom(), To: p.GetTo(), Address: p.GetAddress(), Via: p.GetVia(), Up: p.GetUp(),
			OneWay:    p.GetVia() == "" && !reaches[direction{p.GetFrom(), p.GetTo()}] && reaches[direction{p.GetTo(), p.GetFrom()}],
			RoundTrip: p.GetRoundTrip().AsDuration(), Since: p.GetSince().AsTime(), Measured: p.GetMeasured().AsTime(), Error: p.GetError(),
		})
	}
	return rows
}

func pathListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the sampled paths between nodes, per direction",
		Long: `List the sampled paths between nodes, per direction. States are a few seconds old
at most. A round-trip time is that of the last change or of the last "weft sweep".`,
		Example: `  weft path list --node n2
  weft path list -o json | jq 'map(select(.up | not))'`,
	}
	node := cmd.Flags().String("node", "", "list only the paths from or to `NODE`")
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		paths, err := client.Paths(ctx, *node)
		if err != nil {
			return err
		}
		return printList(os.Stdout, output, pathHeadings, pathRows(paths))
	})
}

type sweepReport struct {
	Swept       uint32    `json:"nodes_swept"`
	Silent      []string  `json:"nodes_silent"`
	Down        []string  `json:"nodes_down"`
	Probed      int       `json:"paths_probed"`
	Unreachable []pathRow `json:"unreachable"`
}

func sweepCommand() *cobra.Command {
	return withController(&cobra.Command{
		Use:   "sweep",
		Short: "Have every agent probe its sample of paths now, and print what is unreachable",
		Long: `Have every agent probe its sample of paths now, and print what is unreachable, per
direction and path. Up to nine nodes, the sample is every pair. It takes an admin's
credentials, and exits 0 whatever it finds. "weft path list" shows the rest.`,
		Example: `  weft sweep
  weft sweep -o json | jq -e '.unreachable == []'`,
	}, func(ctx context.Context, client *admin.Client, output format) error {
		swept, err := client.Sweep(ctx)
		if err != nil {
			return err
		}
		paths, err := client.Paths(ctx, "")
		if err != nil {
			return err
		}
		// What a silent node last said is not of this sweep.
		rows := pathRows(slices.DeleteFunc(paths, func(p *weftv1.PathStatus) bool {
			_, silent := slices.BinarySearch(swept.GetSilent(), p.GetFrom())
			return silent
		}))
		report := sweepReport{
			Swept: swept.GetSwept(), Silent: append([]string{}, swept.GetSilent()...), Down: append([]string{}, swept.GetDown()...),
			Probed: len(rows), Unreachable: slices.DeleteFunc(rows, func(r pathRow) bool { return r.Up }),
		}
		if output == formatJSON {
			return printIndented(report)
		}
		return report.print()
	})
}

func (r sweepReport) print() error {
	fmt.Printf("nodes swept: %d; paths probed: %d; unreachable: %d\n", r.Swept, r.Probed, len(r.Unreachable))
	if len(r.Down)+len(r.Silent) > 0 {
		fmt.Printf("nodes down: %s; up but did not report: %s\n", cmp.Or(strings.Join(r.Down, ", "), "none"), cmp.Or(strings.Join(r.Silent, ", "), "none"))
	}
	if len(r.Unreachable) == 0 {
		return nil
	}
	fmt.Println()
	return printList(os.Stdout, formatText, pathHeadings, r.Unreachable)
}
