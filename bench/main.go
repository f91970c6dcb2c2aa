// Bench compares each case of "weft bench" with its peer, UCX, gRPC or perftest,
// or with a limit of its own, and says whether it meets its target. With -growth
// it measures how cost grows. It prints Markdown. From the root of the repository:
//
//	make build
//	go run ./bench [-cases shm-latency,agent-idle] [-rounds 5]
//	go run ./bench -growth [-cases stream,senders,segment,channels] [-plot FILE.svg]
//
// The cases rdma-put and rdma-get run only when named. They need an RDMA device,
// perftest, and a weft program that was built with RDMA.
//
// A machine's speed drifts, so each round runs Weft and its peer back to back,
// and the verdict rests on the median of the rounds' ratios. A missed target
// does not change the exit status.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weftfabric/weft/internal/bench"
)

// enoughRounds is the fewest that give a verdict.
const enoughRounds = 5

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	if network := os.Getenv(grpcNetworkVariable); network != "" {
		return serveGRPC(network, os.Getenv(grpcAddressVariable))
	}
	var p programs
	flag.StringVar(&p.weft, "weft", "bin/weft", "the weft program")
	flag.StringVar(&p.ucxPeer, "ucx-peer", "bench/ucx-peer", "the script that measures UCX")
	flag.StringVar(&p.perftestFlags, "perftest-flags", "", "more flags for ib_write_bw and ib_read_bw, such as '-d mlx5_0 -x 3'")
	flag.DurationVar(&p.duration, "duration", time.Second, "how long Weft is measured in a round; a batch takes a twentieth of that")
	flag.IntVar(&p.rounds, "rounds", enoughRounds, "how many times to run each case and its peer")
	cases := flag.String("cases", "", "the cases to run, separated by commas (default all but RDMA's)")
	growth := flag.Bool("growth", false, "measure how cost grows with size and number, in place of the targets")
	plotFile := flag.String("plot", "", "with -growth, write a plot to this SVG `file`")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: name cases with -cases", flag.Arg(0))
	case p.rounds < 1:
		return fmt.Errorf("-rounds is %d: give 1 or more", p.rounds)
	case *plotFile != "" && !*growth:
		return errors.New("only growth has a plot: add -growth")
	}
	if p.serverCPU, p.driverCPU, err = bench.CPUs(); err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	names := strings.FieldsFunc(*cases, func(r rune) bool { return r == ',' })
	if *growth {
		return runGrowth(ctx, os.Stdout, p, names, *plotFile)
	}
	return runTargets(ctx, os.Stdout, p, names)
}

func runTargets(ctx context.Context, out io.Writer, p programs, names []string) error {
	compared, budgeted := comparisons, budgets
	if len(names) > 0 {
		var c chooser
		compared = choose(&c, names, slices.Concat(comparisons, rdmaComparisons), func(c comparison) string { return c.name })
		budgeted = choose(&c, names, budgets, func(b budget) string { return b.name })
		if err := c.check(names); err != nil {
			return err
		}
	}
	if len(compared) > 0 {
		if err := printComparisons(ctx, out, p, compared); err != nil {
			return err
		}
	}
	if len(budgeted) == 0 {
		return nil
	}
	return printBudgets(ctx, out, p, budgeted)
}

func runGrowth(ctx context.Context, out io.Writer, p programs, names []string, plotFile string) error {
	chosen := sweeps
	if len(names) > 0 {
		var c chooser
		chosen = choose(&c, names, sweeps, func(s sweep) string { return s.family })
		if err := c.check(names); err != nil {
			return err
		}
	}
	charts, err := printGrowth(ctx, out, p, chosen)
	if err != nil || plotFile == "" {
		return err
	}
	var svg bytes.Buffer
	if err := plot(&svg, charts); err != nil {
		return err
	}
	return os.WriteFile(plotFile, svg.Bytes(), 0o666)
}

// A chooser remembers the names that there were to choose from.
type chooser struct{ known []string }

// choose returns those of all that are named.
func choose[Case any](c *chooser, names []string, all []Case, nameOf func(Case) string) (chosen []Case) {
	for _, one := range all {
		if c.known = append(c.known, nameOf(one)); slices.Contains(names, nameOf(one)) {
			chosen = append(chosen, one)
		}
	}
	return chosen
}

func (c *chooser) check(names []string) error {
	for _, name := range names {
		if !slices.Contains(c.known, name) {
			return fmt.Errorf("unknown case %q: choose from %s", name, strings.Join(c.known, ", "))
		}
	}
	return nil
}
