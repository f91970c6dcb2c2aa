package bench

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft"
)

const (
	unpinned = -1
	// tallyFD is a socket between the two roles, on which the server answers each
	// byte with the number of its allocations so far.
	tallyFD = 3
)

// A role is one of the two processes of a case.
type role struct {
	benchCase
	client   *weft.Client
	duration time.Duration
	tally    *os.File
	out      io.Writer
}

func roleCommand(name string, play func(*role, context.Context) error) *cobra.Command {
	var (
		r       role
		options weft.AttachOptions
		cpu     int
	)
	cmd := &cobra.Command{
		Use:    name + " CASE",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if r.benchCase, err = findCase(args[0]); err != nil {
				return err
			}
			if cpu != unpinned {
				options.BusyPoll = true
				if err := pin(os.Getpid(), cpu); err != nil {
					return err
				}
			}
			// The client ends with the process.
			if r.client, err = weft.Attach(cmd.Context(), &options); err != nil {
				return err
			}
			r.tally, r.out = os.NewFile(tallyFD, "tally"), cmd.OutOrStdout()
			return play(&r, cmd.Context())
		},
	}
	cmd.Flags().StringVar(&options.Socket, "agent", "", "the agent's socket")
	cmd.Flags().IntVar(&cpu, "cpu", unpinned, "busy-poll on this CPU")
	cmd.Flags().DurationVar(&r.duration, "duration", time.Second, "how long to measure")
	return cmd
}

func (r *role) runServer(ctx context.Context) error {
	go func() {
		count := make([]byte, wordBytes)
		for err := error(nil); err == nil; {
			if _, err = r.tally.Read(count[:1]); err == nil {
				binary.LittleEndian.PutUint64(count, ownAllocations())
				_, err = r.tally.Write(count)
			}
		}
	}()
	return r.serve(ctx, r.client, func() { fmt.Fprintln(r.out, "ready") })
}

func (r *role) runDriver(ctx context.Context) error {
	workload, err := r.drive(ctx, r.client)
	if err != nil {
		return err
	}
	count := make([]byte, wordBytes)
	result, err := r.measure(workload, r.duration, func() (uint64, error) {
		if _, err := r.tally.Write(count[:1]); err != nil {
			return 0, err
		}
		_, err := io.ReadFull(r.tally, count)
		return binary.LittleEndian.Uint64(count) + ownAllocations(), err
	})
	if err != nil {
		return err
	}
	return json.NewEncoder(r.out).Encode(result)
}

func ownAllocations() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}
