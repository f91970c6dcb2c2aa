package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
)

// Command returns "weft bench". It runs the present program again for each
// process of a case, so it must be mounted at the root.
func Command() *cobra.Command {
	var (
		r        runner
		defaults bool
	)
	cmd := &cobra.Command{
		Use:     "bench [CASE]...",
		Short:   "Measure latency, message rate and bandwidth on this host",
		Long:    description(),
		Example: "  weft bench\n  weft bench --defaults shm-latency tcp-put\n  weft bench tcp-stream:4KiB tcp-stream:1MiB",
		Args:    cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, names []string) error {
			chosen, err := choose(names, defaults)
			if err != nil {
				return err
			}
			return r.report(cmd, chosen)
		},
	}
	cmd.Flags().BoolVar(&defaults, "defaults", false, "measure every case with Weft's defaults: sleeping waits, TLS and no pinning")
	cmd.Flags().DurationVar(&r.duration, "duration", time.Second, "how long to measure each case")
	cmd.AddCommand(roleCommand("serve", (*role).runServer), roleCommand("drive", (*role).runDriver))
	return cmd
}

func description() string {
	var text strings.Builder
	text.WriteString(`Measure the named cases, or the main ones, each between two processes on a fabric
of its own, and print a JSON list of {case, value, unit}. A latency is a mean,
and has p50, p99 and p99.9 from a second pass that times each operation. Some
cases add allocs_per_op, or details: more figures, by name.

A case marked * busy-polls over plaintext links, with each process pinned to a
CPU, which in the tcp cases its agent shares. The others use Weft's defaults.
What follows a colon can be changed or left out. The rdma cases need a device and
a build with RDMA.`)
	list := func(heading string, cases []benchCase) {
		text.WriteString("\n\n" + heading)
		for _, c := range cases {
			if c.scale != nil {
				c.name += ":" + c.scale.usual
			}
			if c.tuned {
				c.name += " *"
			}
			fmt.Fprintf(&text, "\n  %-21s%s", c.name, c.summary)
		}
	}
	list("Main cases:", mainCases)
	list("Cases that run only when named:", namedCases)
	return text.String()
}

func choose(names []string, defaults bool) ([]benchCase, error) {
	var chosen []benchCase
	for _, name := range names {
		c, err := findCase(name)
		if err != nil {
			return nil, err
		}
		chosen = append(chosen, c)
	}
	if len(names) == 0 {
		chosen = slices.Clone(mainCases)
	}
	if defaults {
		for i := range chosen {
			chosen[i].tuned = false
		}
	}
	return chosen, nil
}

func (r runner) report(cmd *cobra.Command, chosen []benchCase) (err error) {
	if r.duration <= 0 {
		return fmt.Errorf("--duration is %v: give a positive one, such as 1s", r.duration)
	}
	if r.binary, err = os.Executable(); err != nil {
		return err
	}
	if r.serverCPU, r.driverCPU, err = CPUs(); err != nil {
		return err
	}
	r.stderr = cmd.ErrOrStderr()
	if r.serverCPU == r.driverCPU {
		fmt.Fprintln(r.stderr, "weft: only one CPU is allowed, so the processes take turns on it and the figures measure the scheduler: allow two")
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	results := make([]Result, len(chosen))
	for i, c := range chosen {
		if results[i], err = r.run(ctx, c); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(results)
}
