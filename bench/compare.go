package main

import (
	"context"
	"fmt"
	"io"

	"github.com/weftfabric/weft/internal/bench"
)

// A target bounds the ratio of Weft's figure to its peer's.
type target struct {
	kind  targetKind
	bound float64
}

type targetKind int

const (
	atMost targetKind = iota
	atLeast
	// timesFaster turns the ratio of two latencies over, so that more is better.
	timesFaster
)

func (t target) ratio(weft, peer float64) float64 {
	if t.kind == timesFaster {
		return peer / weft
	}
	return weft / peer
}

func (t target) met(ratio float64) bool {
	if t.kind == atMost {
		return ratio <= t.bound
	}
	return ratio >= t.bound
}

func (t target) String() string {
	return fmt.Sprintf([...]string{atMost: "≤ %g", atLeast: "≥ %g", timesFaster: "≥ %g times faster"}[t.kind], t.bound)
}

type comparison struct {
	name   string
	peer   peer
	target target
}

var comparisons = []comparison{
	{"shm-latency", ucx, target{atMost, 1}},
	{"shm-rate", ucx, target{atLeast, 3}},
	{"shm-put", ucx, target{atLeast, 0.95}},
	{"shm-handoff", ownLatency, target{atMost, 3}},
	{"shm-call", grpcUnix, target{timesFaster, 50}},
	{"tcp-latency", ucx, target{atMost, 1.75}},
	{"tcp-rate", ucx, target{atLeast, 20}},
	{"tcp-put", ucx, target{atLeast, 0.8}},
	{"tcp-get", ucx, target{atLeast, 2}},
	{"tcp-call", grpcTCP, target{timesFaster, 3}},
}

// rdmaComparisons need a device, and so run only when named.
var rdmaComparisons = []comparison{
	{"rdma-put", perftestPeer("ib_write_bw"), target{atLeast, 0.8}},
	{"rdma-get", perftestPeer("ib_read_bw"), target{atLeast, 0.8}},
}

// samples has one element for each round.
type samples struct {
	weft, defaults runs
	peer, ratio    []float64
}

func (c comparison) sample(ctx context.Context, p programs) (samples, error) {
	var s samples
	for range p.rounds {
		peer, err := c.peer.measure(ctx, p, c.name)
		if err != nil {
			return s, fmt.Errorf("%s: %w", c.peer.name, err)
		}
		weft, err := p.measureWeft(ctx, c.name)
		if err != nil {
			return s, err
		}
		defaults := weft
		if c.peer.polls {
			if defaults, err = p.measureWeft(ctx, c.name, "--defaults"); err != nil {
				return s, err
			}
		}
		s.weft, s.defaults = append(s.weft, weft), append(s.defaults, defaults)
		s.peer, s.ratio = append(s.peer, peer), append(s.ratio, c.target.ratio(weft.Value, peer))
	}
	return s, nil
}

// printComparisons prints each row as soon as it is known.
func printComparisons(ctx context.Context, out io.Writer, p programs, chosen []comparison) error {
	printHeading(out, "Case", "Weft", "Peer", "Ratio (range)", "Target", "Verdict", "Defaults", "Allocations", "p50 / p99 / p99.9")
	for _, c := range chosen {
		s, err := c.sample(ctx, p)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		unit := s.weft[0].Unit
		printRow(out, code(c.name), s.weft.show(value), c.peer.name+" "+format(median(s.peer), unit),
			withRange(s.ratio, bench.Count), c.target.String(), verdict(s.ratio, c.target.met),
			s.defaults.show(value), s.weft.show(allocations), s.weft.percentiles())
	}
	return nil
}
