// Scale measures one controller under many simulated agents, and says whether it
// meets its targets. From the root of the repository:
//
//	go run ./bench/scale [-agents 100,1000,5000] [-segments 100000]
//
// The controller and etcd are processes of their own. The agents share this one,
// each with its own certificate and connection, so they compete with the
// controller for the machine. A missed target does not change the exit status;
// a step that does not finish, or a wrong directory, does.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
)

// sessionsStarted is how many sessions each agent starts. It has twice as many.
const sessionsStarted = 2

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "scale:", err)
		os.Exit(1)
	}
}

func run() error {
	list := flag.String("agents", "100,1000,5000", "the sizes of fabric to measure, separated by commas")
	segments := flag.Int("segments", 100_000, "how many segments the agents publish in all")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: give sizes with -agents", flag.Arg(0))
	}
	var sizes []int
	for text := range strings.SplitSeq(*list, ",") {
		size, err := strconv.Atoi(text)
		if fewest := 2*sessionsStarted + 1; err != nil || size < fewest || size > *segments {
			return fmt.Errorf("-agents has %q: give numbers from %d to -segments", text, fewest)
		}
		sizes = append(sizes, size)
	}
	// Real agents do not share a collector. This leaves the controller more of the
	// machine, and applies to this process only.
	debug.SetGCPercent(300)

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	programs, err := os.MkdirTemp("", "weft-scale-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(programs)
	const module = "github.com/weftfabric/weft/"
	build := exec.CommandContext(ctx, "go", "build", "-o", programs, module+"cmd/weft", module+"controller/controllertest/etcd")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the controller and etcd: %w\n%s", err, output)
	}
	var failures error
	for _, size := range sizes {
		if ctx.Err() != nil {
			break
		}
		fmt.Printf("\n%d agents, %d segments, %d sessions, %d CPUs\n", size, *segments, size*sessionsStarted, runtime.NumCPU())
		if err := measure(ctx, programs, size, *segments, printFigure); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%d agents: %w", size, err))
		}
	}
	return failures
}

// figure is one measurement.
type figure struct {
	name  string
	value float64
	unit  string
	// limit is the most that meets the target, or nil if there is none.
	limit *float64
	note  string
}

func (f figure) verdict() string {
	switch {
	case f.limit == nil:
		return ""
	case f.value <= *f.limit:
		return fmt.Sprintf("met (%g)", *f.limit)
	default:
		return fmt.Sprintf("MISSED (%g)", *f.limit)
	}
}

func printFigure(f figure) {
	fmt.Printf("  %-26s %8.2f %-9s %-14s %s\n", f.name, f.value, f.unit, f.verdict(), f.note)
}
