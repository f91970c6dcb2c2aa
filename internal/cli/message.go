package cli

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft"
)

const matchHelp = `A message matches a receiver when their events are equal, and either type is 0 or
the two types share a bit.`

func matchFlags(cmd *cobra.Command) *weft.Match {
	var match weft.Match
	cmd.Flags().Uint32Var(&match.Event, "event", 0, "the event `N`")
	cmd.Flags().Uint32Var(&match.Type, "type", 0, "the type's bit `MASK`, such as 5 or 0x5")
	return &match
}

func sendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send [NODE/]NAME FILE",
		Short: "Send a file as one message",
		Long: `Send FILE to an endpoint as one message, and exit 0 once a receiver has taken it.
- is standard input.

` + matchHelp,
		Example: `  weft send n2/inbox report.pdf
  echo hello | weft send inbox --event 7 --type 0x2 -`,
		Args: arguments(2, 2),
	}
	match, namespace := matchFlags(cmd), namespaceFlag(cmd)
	return withAgent(cmd, func(ctx context.Context, client *weft.Client, args []string) error {
		in, err := openInput(args[1])
		if err != nil {
			return err
		}
		defer in.Close()
		channel, err := client.Dial(ctx, args[0], &weft.DialOptions{Namespace: *namespace})
		if err != nil {
			return err
		}
		defer channel.Close()
		body, err := wholeBody(in)
		if err != nil {
			return err
		}
		if len(body) >= longBytes && isTerminal(os.Stderr) {
			defer spin("send " + humanize.IBytes(uint64(len(body))))()
		}
		return channel.SendSync(ctx, &weft.Message{Event: match.Event, Type: match.Type, Body: body})
	})
}

// wholeBody returns what is left of in. A long file is mapped for the rest of
// the process's life, so that it need not fit in memory.
func wholeBody(in *input) ([]byte, error) {
	if position, err := in.Seek(0, io.SeekCurrent); err == nil && in.size >= longBytes {
		if file, err := unix.Mmap(int(in.Fd()), 0, int(position+in.size), unix.PROT_READ, unix.MAP_PRIVATE); err == nil {
			return file[position:], nil
		}
	}
	return io.ReadAll(in)
}

// spin shows a spinner until stop is called. A send is one call, with no
// measure of how far it has got.
func spin(label string) (stop func()) {
	bar := progressbar.NewOptions64(unknownSize,
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetDescription(label),
		progressbar.OptionSetSpinnerChangeInterval(100*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true))
	return (&progress{bar: bar}).end
}

func recvCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recv NAME",
		Short: "Receive messages at an endpoint",
		Long: `Publish an endpoint, print "ready" on standard error, and write the body of each
matching message to standard output, with nothing between them.

` + matchHelp + "\n\n" + allowHelp,
		Example: `  weft recv inbox --count 1 > report.pdf
  weft recv inbox --event 7 --type 0x6 --allow rw:node=n1`,
		Args: arguments(1, 1),
	}
	match := matchFlags(cmd)
	count := cmd.Flags().Uint64("count", 0, "exit after `N` messages (default: run until stopped)")
	var maxSize size
	cmd.Flags().Var(&maxSize, "max-size", "refuse longer messages (default: this host's memory)")
	rules := allowFlag(cmd)
	return withAgent(cmd, func(ctx context.Context, client *weft.Client, args []string) error {
		ctx, stop := untilSignal(ctx)
		defer stop()
		if maxSize == 0 {
			maxSize = hostMemory()
		}
		endpoint, err := client.Listen(ctx, args[0], &weft.ListenOptions{Allow: rules(), MaxBody: int64(maxSize)})
		if err != nil {
			return err
		}
		defer endpoint.Close()
		fmt.Fprintln(os.Stderr, "ready")

		for received := uint64(0); *count == 0 || received < *count; received++ {
			message, err := endpoint.Recv(ctx, *match)
			switch {
			case err == nil:
			case ctx.Err() == nil:
				return err
			case *count == 0:
				return nil
			default:
				return fmt.Errorf("stopped after %d of %d messages", received, *count)
			}
			_, err = os.Stdout.Write(message.Body)
			message.Release()
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func hostMemory() size {
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) != nil {
		return math.MaxInt64
	}
	return size(info.Totalram) * size(info.Unit)
}
