// Bench compares each case of "weft bench" with its peer, UCX, gRPC or perftest,
// and says whether it meets its target. From the root of the repository:
//
//	make build
//	go run ./bench [-cases shm-latency,shm-rate] [-rounds 5]
//
// The cases rdma-put and rdma-get run only when named. They need an RDMA device,
// perftest, and a weft program that was built with RDMA.
//
// A machine's speed drifts, so each round runs Weft and its peer back to back,
// and the verdict rests on the median of the rounds' ratios. A missed target
// does not change the exit status.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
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
	flag.DurationVar(&p.duration, "duration", time.Second, "how long Weft is measured in a round; a window holds a twentieth of that")
	names := flag.String("cases", "", "the cases to run, separated by commas (default all but RDMA's)")
	rounds := flag.Int("rounds", enoughRounds, "how many times to run each case and its peer")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: name cases with -cases", flag.Arg(0))
	}
	if *rounds < 1 {
		return fmt.Errorf("-rounds is %d: give 1 or more", *rounds)
	}
	chosen, err := choose(*names)
	if err != nil {
		return err
	}
	if p.serverCPU, p.driverCPU, err = bench.CPUs(); err != nil {
		return err
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	printHeading()
	for _, c := range chosen {
		s, err := c.sample(ctx, p, *rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		printRow(c, s)
	}
	if p.serverCPU == p.driverCPU {
		fmt.Println("\nOnly one CPU is allowed, so these figures measure the scheduler: allow two.")
	}
	return nil
}
