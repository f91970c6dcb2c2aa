package main

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/weftfabric/weft/internal/bench"
)

// The widths are fixed so that each row can be printed as soon as it is known.
const rowFormat = "%-12s %-14s %-26s %-21s %-14s %-8s %-14s %-7s %s\n"

func printHeading() {
	fmt.Printf(rowFormat, "CASE", "WEFT", "PEER", "RATIO (RANGE)", "TARGET", "VERDICT", "DEFAULTS", "ALLOCS", "P50 / P99 / P99.9")
}

func printRow(c comparison, s samples) {
	unit := s.weft[0].Unit
	column := func(results []bench.Result, field func(bench.Result) float64) float64 {
		values := make([]float64, len(results))
		for i, r := range results {
			values[i] = field(r)
		}
		return median(values)
	}
	value := func(r bench.Result) float64 { return r.Value }
	percentiles := "-"
	if unit == bench.Nanoseconds {
		percentiles = fmt.Sprintf("%s / %s / %s",
			figure(column(s.weft, func(r bench.Result) float64 { return r.P50 }), unit),
			figure(column(s.weft, func(r bench.Result) float64 { return r.P99 }), unit),
			figure(column(s.weft, func(r bench.Result) float64 { return r.P999 }), unit))
	}
	fmt.Printf(rowFormat, c.name,
		figure(column(s.weft, value), unit),
		c.peer.name+" "+figure(median(s.peer), unit),
		fmt.Sprintf("%.2f (%.3g-%.3g)", median(s.ratio), slices.Min(s.ratio), slices.Max(s.ratio)),
		c.target, verdict(c.target, s.ratio),
		figure(column(s.defaults, value), unit),
		fmt.Sprintf("%.3g", column(s.weft, func(r bench.Result) float64 { return r.Allocations })),
		percentiles)
}

func verdict(t target, ratios []float64) string {
	switch {
	case len(ratios) < enoughRounds:
		return fmt.Sprintf("n<%d", enoughRounds)
	case t.met(median(ratios)):
		return "met"
	default:
		return "MISSED"
	}
}

func figure(value float64, unit bench.Unit) string {
	if unit == bench.Nanoseconds {
		return humanize.SIWithDigits(value/1e9, 2, "s")
	}
	return humanize.SIWithDigits(value, 2, string(unit))
}
