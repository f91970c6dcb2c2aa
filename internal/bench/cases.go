// Package bench is "weft bench". It measures each case between two processes,
// a driver and a server, which use only package weft.
package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weftfabric/weft"
)

// A scenario is what the two processes do, wherever they are.
type scenario struct {
	unit Unit
	// legs is how many of the reported latencies one operation takes.
	legs float64
	// bytes is how many one operation moves.
	bytes int
	// setup is how much longer than others it may take, for its scale.
	setup time.Duration
	// serve calls ready once the driver may start, and serves until it fails.
	serve func(ctx context.Context, c *weft.Client, ready func()) error
	drive func(ctx context.Context, c *weft.Client) (Workload, error)
	// probe takes the place of drive in a scenario that does its own measuring.
	probe func(ctx context.Context, r *role) (Result, error)
}

type benchCase struct {
	name, summary string
	scenario
	// scale, if set, makes the scenario.
	scale *scale
	// remote puts the two processes on different nodes.
	remote bool
	// tuned is busy-polling, pinned and in plaintext, as UCX is.
	tuned bool
	// rdma requires an RDMA link.
	rdma bool
}

// A scale is the size or count that follows a case's name and a colon.
type scale struct {
	// usual is what a name alone means.
	usual string
	// A scale is a multiple of step, from step to most.
	step, most uint64
	scenario   func(n int) scenario
}

var (
	latency    = scenario{unit: Nanoseconds, legs: 2, serve: serveSequence, drive: driveLatency}
	rate       = scenario{unit: MessagesPerSecond, legs: 1, serve: serveSequence, drive: driveRate}
	handoff    = scenario{unit: Nanoseconds, legs: 2, serve: serveHandoff, drive: driveHandoff}
	call       = scenario{unit: Nanoseconds, legs: 1, serve: serveCalls, drive: driveCalls}
	put        = transfers(drivePuts)
	get        = transfers(driveGets)
	getMany    = transfers(driveManyGets)
	besideBulk = scenario{unit: Nanoseconds, serve: serveSegment, probe: probeBesideBulk}

	streamScale   = &scale{"64KiB", wordBytes, 1 << 30, stream}
	sendersScale  = &scale{"10", 1, 1000, senders}
	segmentScale  = &scale{"1GiB", transferBytes, 1 << 40, largeSegment}
	channelsScale = &scale{"1000", 1, 10000, channels}
	idleScale     = &scale{"100", 1, 10000, idleAgents}
)

func transfers(drive func(context.Context, *weft.Client) (Workload, error)) scenario {
	return scenario{unit: BytesPerSecond, legs: 1, bytes: transferBytes, serve: serveSegment, drive: drive}
}

func allocationsOf(s scenario) scenario {
	s.unit = AllocationsPerOp
	return s
}

// mainCases run when none is named.
var mainCases = []benchCase{
	{name: "shm-latency", summary: "8 B, half a round trip", scenario: latency, tuned: true},
	{name: "shm-rate", summary: "8 B, one way", scenario: rate, tuned: true},
	{name: "shm-put", summary: "1 MiB puts", scenario: put, tuned: true},
	{name: "shm-handoff", summary: "64 MiB by reference, half a round trip", scenario: handoff, tuned: true},
	{name: "shm-call", summary: "8 B call", scenario: call},
	{name: "tcp-latency", summary: "8 B, half a round trip through two agents", scenario: latency, remote: true, tuned: true},
	{name: "tcp-rate", summary: "8 B, one way", scenario: rate, remote: true, tuned: true},
	{name: "tcp-put", summary: "1 MiB puts in a window", scenario: put, remote: true, tuned: true},
	{name: "tcp-get", summary: "1 MiB gets, one at a time", scenario: get, remote: true, tuned: true},
	{name: "tcp-call", summary: "8 B call over TLS", scenario: call, remote: true},
}

var namedCases = []benchCase{
	{name: "shm-send-allocs", summary: "allocations for an 8 B Send and RecvInto", scenario: allocationsOf(stream(wordBytes))},
	{name: "tcp-send-allocs", summary: "the same through two agents", scenario: allocationsOf(stream(wordBytes)), remote: true},
	{name: "shm-put-allocs", summary: "allocations for a 4 KiB put", scenario: allocationsOf(transfers(drivePagePuts))},
	{name: "tcp-put-allocs", summary: "the same through two agents", scenario: allocationsOf(transfers(drivePagePuts)), remote: true},
	{name: "agent-idle", summary: "an agent's share of a core, with so many idle channels", scale: idleScale, remote: true},
	{name: "tcp-call-bulk", summary: "p99 of an 8 B call beside puts that fill its link", scenario: besideBulk, remote: true},
	{name: "shm-channels", summary: "shm-latency beside so many idle channels", scale: channelsScale, tuned: true},
	{name: "tcp-channels", summary: "tcp-latency beside so many idle channels", scale: channelsScale, remote: true, tuned: true},
	{name: "shm-stream", summary: "messages of this size, one way", scale: streamScale},
	{name: "tcp-stream", summary: "the same through two agents", scale: streamScale, remote: true},
	{name: "shm-senders", summary: "8 B, from so many channels into one endpoint", scale: sendersScale},
	{name: "tcp-senders", summary: "the same through two agents", scale: sendersScale, remote: true},
	{name: "shm-segment", summary: "1 MiB puts and gets all over a segment of this size", scale: segmentScale, tuned: true},
	{name: "tcp-segment", summary: "the same through two agents", scale: segmentScale, remote: true, tuned: true},
	{name: "rdma-put", summary: "1 MiB puts in a window", scenario: put, remote: true, rdma: true},
	{name: "rdma-get", summary: "1 MiB gets in a vector", scenario: getMany, remote: true, rdma: true},
}

// findCase returns the case "name" or "name:scale".
func findCase(text string) (benchCase, error) {
	name, amount, scaled := strings.Cut(text, ":")
	var names []string
	for _, c := range slices.Concat(mainCases, namedCases) {
		switch {
		case c.name != name:
			names = append(names, c.name)
		case c.scale == nil && scaled:
			return c, fmt.Errorf("the case %s takes no size or count: leave out %q", name, ":"+amount)
		case c.scale == nil:
			return c, nil
		default:
			if !scaled {
				amount = c.scale.usual
			}
			n, err := humanize.ParseBytes(amount)
			if err != nil || n == 0 || n > c.scale.most || n%c.scale.step != 0 {
				return c, fmt.Errorf("cannot run %q: give a number from %d to %d in steps of %[2]d, as in %[4]s:%s",
					text, c.scale.step, c.scale.most, name, c.scale.usual)
			}
			c.name, c.scenario = text, c.scale.scenario(int(n))
			return c, nil
		}
	}
	return benchCase{}, fmt.Errorf("unknown case %q: choose from %s", name, strings.Join(names, ", "))
}
