package main

import (
	"context"
	"slices"
	"strings"

	"github.com/weftfabric/weft/internal/bench"
)

// runs are the results of one case, one for each round.
type runs []bench.Result

// A reading picks one figure out of a result.
type reading func(bench.Result) bench.Figure

func value(r bench.Result) bench.Figure { return bench.Figure{Value: r.Value, Unit: r.Unit} }

// allocations is only for a case that counts them.
func allocations(r bench.Result) bench.Figure {
	return bench.Figure{Value: *r.Allocations, Unit: bench.AllocationsPerOp}
}

func detail(name bench.Detail) reading {
	return func(r bench.Result) bench.Figure { return r.Details[name] }
}

// slowdown is a channel's latency beside idle ones, over its latency just before
// they were opened.
func slowdown(r bench.Result) bench.Figure {
	return bench.Figure{Value: r.Value / r.Details[bench.Alone].Value, Unit: bench.Count}
}

func (rs runs) values(read reading) []float64 {
	values := make([]float64, len(rs))
	for i, r := range rs {
		values[i] = read(r).Value
	}
	return values
}

// show formats the median of a reading.
func (rs runs) show(read reading) string { return format(median(rs.values(read)), read(rs[0]).Unit) }

// percentiles is empty unless the case is a latency.
func (rs runs) percentiles() string {
	if rs[0].Unit != bench.Nanoseconds {
		return ""
	}
	var cells []string
	for i := range 3 {
		cells = append(cells, rs.show(func(r bench.Result) bench.Figure {
			return bench.Figure{Value: [...]float64{r.P50, r.P99, r.P999}[i], Unit: r.Unit}
		}))
	}
	return strings.Join(cells, " / ")
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// measureInTurn runs all the cases once in each round, so that a drift in the
// machine's speed falls on all alike.
func (p programs) measureInTurn(ctx context.Context, names ...string) (map[string]runs, error) {
	results := map[string]runs{}
	for range p.rounds {
		for _, name := range names {
			result, err := p.measureWeft(ctx, name)
			if err != nil {
				return nil, err
			}
			results[name] = append(results[name], result)
		}
	}
	return results, nil
}
