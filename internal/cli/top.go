package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/names"
	"github.com/weftfabric/weft/internal/top"
)

// shortestInterval is how long a controller may repeat an answer.
const shortestInterval = time.Second

func topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top [NODE]",
		Short: "Watch the traffic of every node, or one node's peers and clients",
		Long: `Watch the traffic of every node, or one node's peers and clients. On a terminal the
table refreshes in place until q or Ctrl-C. Piped, or with --count, frames follow one
another, the first after one interval; -o json gives one object a line. A rate is
shown as - until two readings are of one run of the agent. An outage of the
controller or the node is shown and waited out.`,
		Example: `  weft top
  weft top n2 --sort sent
  weft top --count 1 -o json | jq '.nodes[0]'`,
		Args: arguments(0, 1),
	}
	interval := cmd.Flags().Duration("interval", 2*time.Second, "the pause between readings, 1s or more")
	count := cmd.Flags().Uint("count", 0, "print `N` frames and exit (default: go on until stopped)")
	order := choiceFlag(cmd, "sort", "order the rows by", "traffic", topOrders...)
	return withController(cmd, func(ctx context.Context, client *admin.Client, output format) error {
		if *interval < shortestInterval {
			return usageError(cmd, fmt.Errorf("--interval must be at least %v", shortestInterval))
		}
		w := &watcher{client: client, node: cmd.Flags().Arg(0), order: *order, interval: *interval}
		if cmd.Flags().NArg() > 0 {
			if err := names.Check("node", w.node); err != nil {
				return err
			}
		}
		ctx, stop := untilSignal(ctx)
		defer stop()
		first, err := w.read(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		case output == formatText && *count == 0 && term.IsTerminal(int(os.Stdout.Fd())):
			return w.refresh(ctx, first)
		}
		return w.print(ctx, output, *count)
	})
}

// print writes count frames, or with zero all. It fails if the last could not be read.
func (w *watcher) print(ctx context.Context, output format, count uint) (last error) {
	for i := uint(0); count == 0 || i < count; i++ {
		var frame topFrame
		if frame, last = w.next(ctx); ctx.Err() != nil {
			return nil
		}
		var err error
		if output == formatJSON {
			err = printJSON(os.Stdout, "", frame)
		} else {
			_, err = fmt.Print(strings.Join(frame.page().Lines(), "\n"), "\n\n")
		}
		if err != nil {
			return err
		}
	}
	return last
}

// refresh shows frames in place until the user leaves.
func (w *watcher) refresh(ctx context.Context, frame topFrame) (err error) {
	ctx, quit := context.WithCancel(ctx)
	defer quit()
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)
	screen, err := top.OpenScreen(os.Stdin, os.Stdout, quit)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, screen.Close()) }()
	frames := make(chan topFrame)
	go func() {
		for ctx.Err() == nil {
			next, _ := w.next(ctx) // the frame shows the error
			select {
			case frames <- next:
			case <-ctx.Done():
			}
		}
	}()
	for ctx.Err() == nil {
		page := frame.page()
		page[0][0] += " (by " + w.order + "; q quits)"
		if err := screen.Draw(page); err != nil {
			return err
		}
		select {
		case frame = <-frames:
		case <-resized:
		case <-ctx.Done():
		}
	}
	return nil
}

// watcher reads the counts of the fabric, or of one node.
type watcher struct {
	client   *admin.Client
	node     string
	order    string
	interval time.Duration

	nodes, peers top.Meter
}

// next waits for an interval, and reads.
func (w *watcher) next(ctx context.Context) (topFrame, error) {
	select {
	case <-ctx.Done():
	case <-time.After(w.interval):
	}
	return w.read(ctx)
}

// read returns a frame even with an error, which the frame then holds.
func (w *watcher) read(ctx context.Context) (topFrame, error) {
	frame := topFrame{Nodes: []trafficRow{}, Silent: []string{}}
	var err error
	if w.node == "" {
		err = w.readFabric(ctx, &frame)
	} else {
		err = w.readNode(ctx, &frame)
	}
	if frame.Time = time.Now(); err != nil {
		frame.Error = err.Error()
	}
	return frame, err
}

var topOrders = []string{"traffic", "sent", "received", "local", "refusals", "name"}

// busiestFirst orders two things by their rates; one with none comes last.
func busiestFirst(order string, a, b *top.Rates) int {
	weigh := func(r *top.Rates) float64 {
		switch {
		case order == "name":
			return 0
		case r == nil:
			return -1
		case order == "sent":
			return r.Sent
		case order == "received":
			return r.Received
		case order == "local":
			return r.Local
		case order == "refusals":
			return r.Refusals
		}
		return r.Sent + r.Received + r.Local
	}
	return cmp.Compare(weigh(b), weigh(a))
}
