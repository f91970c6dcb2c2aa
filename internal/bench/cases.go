// Package bench is "weft bench". It measures each case between two processes,
// a driver and a server, which use only package weft.
package bench

import (
	"context"
	"fmt"
	"strings"

	"github.com/weftfabric/weft"
)

// Unit is what a figure counts.
type Unit string

// The units of the cases.
const (
	Nanoseconds       Unit = "ns"
	MessagesPerSecond Unit = "msg/s"
	BytesPerSecond    Unit = "B/s"
)

// Result is one element of the list that "weft bench" prints.
type Result struct {
	Case  string  `json:"case"`
	Value float64 `json:"value"`
	Unit  Unit    `json:"unit"`
	// The percentiles of a latency include a reading of the clock. Value does not.
	P50  float64 `json:"p50,omitempty"`
	P99  float64 `json:"p99,omitempty"`
	P999 float64 `json:"p99.9,omitempty"`
	// Allocations counts those of both applications, but not of their agents.
	Allocations float64 `json:"allocs_per_op"`
}

// A scenario is what the two processes do, wherever they are.
type scenario struct {
	unit Unit
	// legs is how many of the reported latencies one operation takes.
	legs float64
	// serve calls ready once the driver may start, and serves until it fails.
	serve func(ctx context.Context, c *weft.Client, ready func()) error
	drive func(ctx context.Context, c *weft.Client) (Workload, error)
}

type benchCase struct {
	name, summary string
	scenario
	// remote puts the two processes on different nodes.
	remote bool
	// tuned is busy-polling, pinned and in plaintext, as UCX is.
	tuned bool
	// rdma requires an RDMA link, so the case runs only when it is named.
	rdma bool
}

var (
	latency = scenario{Nanoseconds, 2, serveSequence, driveLatency}
	rate    = scenario{MessagesPerSecond, 1, serveSequence, driveRate}
	handoff = scenario{Nanoseconds, 2, serveHandoff, driveHandoff}
	call    = scenario{Nanoseconds, 1, serveCalls, driveCalls}
	put     = scenario{BytesPerSecond, 1, serveSegment, drivePuts}
	get     = scenario{BytesPerSecond, 1, serveSegment, driveGets}
	getMany = scenario{BytesPerSecond, 1, serveSegment, driveManyGets}
)

var cases = []benchCase{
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
	{name: "rdma-put", summary: "1 MiB puts in a window", scenario: put, remote: true, rdma: true},
	{name: "rdma-get", summary: "1 MiB gets in a vector", scenario: getMany, remote: true, rdma: true},
}

func findCase(name string) (benchCase, error) {
	var names []string
	for _, c := range cases {
		if c.name == name {
			return c, nil
		}
		names = append(names, c.name)
	}
	return benchCase{}, fmt.Errorf("unknown case %q: choose from %s", name, strings.Join(names, ", "))
}
