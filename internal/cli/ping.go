package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft"
)

type pingRow struct {
	Node  string `json:"node"`
	Seq   uint   `json:"seq"`
	RTTNs int64  `json:"rtt_ns"`
}

func (r pingRow) cells() []string {
	return []string{"reply from " + r.Node, fmt.Sprint("seq=", r.Seq), fmt.Sprintf("time=%.1f µs", float64(r.RTTNs)/1e3)}
}

func pingCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ping NODE",
		Short: "Measure the round trip from this node's agent to another's",
		Example: `  weft ping n2
  weft ping n3 --count 100 --interval 0 -o json`,
		Args: arguments(1, 1),
	}
	count := cmd.Flags().Uint("count", 3, "send `N` pings")
	interval := cmd.Flags().Duration("interval", 100*time.Millisecond, "the pause between pings")
	output := formatFlag(cmd)
	return withAgent(cmd, func(ctx context.Context, client *weft.Client, args []string) error {
		if *count == 0 {
			return usageError(cmd, errors.New("--count must be at least 1"))
		}
		var rows []pingRow
		for i := range *count {
			if i > 0 {
				time.Sleep(*interval)
			}
			rtt, err := client.Ping(ctx, args[0])
			if err != nil {
				return err
			}
			r := pingRow{Node: args[0], Seq: i + 1, RTTNs: rtt.Nanoseconds()}
			if *output == formatJSON {
				rows = append(rows, r)
			} else if err := printLine(os.Stdout, formatText, r); err != nil {
				return err
			}
		}
		if *output == formatJSON {
			return printList(os.Stdout, formatJSON, nil, rows)
		}
		return nil
	})
}
