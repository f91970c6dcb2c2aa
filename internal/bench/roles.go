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
	count    [wordBytes]byte
	out      io.Writer
	// server and agents are the ids of the other processes, which a driver is told.
	server int
	agents []int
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
	cmd.Flags().IntVar(&r.server, "server-pid", 0, "the server's process")
	cmd.Flags().IntSliceVar(&r.agents, "agent-pid", nil, "an agent's process")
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
	result, err := r.result(ctx)
	if err != nil {
		return err
	}
	result.Case, result.Unit = r.name, r.unit
	return json.NewEncoder(r.out).Encode(result)
}

func (r *role) result(ctx context.Context) (Result, error) {
	if r.probe != nil {
		return r.probe(ctx, r)
	}
	workload, err := r.drive(ctx, r.client)
	if err != nil {
		return Result{}, err
	}
	return r.measure(workload, r.duration, r.allocations)
}

// allocations returns how many the driver and the server have made so far.
func (r *role) allocations() (uint64, error) {
	if _, err := r.tally.Write(r.count[:1]); err != nil {
		return 0, err
	}
	_, err := io.ReadFull(r.tally, r.count[:])
	return binary.LittleEndian.Uint64(r.count[:]) + ownAllocations(), err
}

func ownAllocations() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}
