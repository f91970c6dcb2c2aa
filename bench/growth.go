package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/weftfabric/weft/internal/bench"
)

// A path is where the two processes of a case are.
type path struct{ prefix, name string }

var paths = []path{{"shm", "Same host"}, {"tcp", "TCP"}}

// A sweep measures a case at several scales, on each path.
type sweep struct {
	// family is the name of the case without its path.
	family string
	// axis says what the scales are, in the unit.
	axis   string
	unit   bench.Unit
	scales []int
	// once is for a case too slow to repeat.
	once    bool
	columns []column
	// plotted is what the sweep's panel shows.
	plotted column
}

type column struct {
	heading string
	read    func(scale int) reading
}

func plain(heading string, read reading) column {
	return column{heading, func(int) reading { return read }}
}

const largestSegment = 10 << 30

var sweeps = []sweep{
	{
		family: "stream", axis: "Message size", unit: bench.Bytes,
		scales:  []int{8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 2 << 20, 16 << 20, 64 << 20},
		columns: []column{plain("Bandwidth", value), {"Each", timePerMessage}, plain("Allocations", allocations)},
		plotted: plain("Bandwidth of Send", value),
	},
	{
		family: "senders", axis: "Senders", unit: bench.Count, scales: []int{1, 10, 100},
		columns: []column{plain("Messages", value), plain("Allocations", allocations)},
		plotted: plain("Messages into one endpoint", value),
	},
	{
		family: "segment", axis: "Segment size", unit: bench.Bytes, scales: []int{1 << 30, largestSegment}, once: true,
		columns: []column{
			plain("Export", detail(bench.Export)), plain("Import", detail(bench.Import)),
			plain("First puts", detail(bench.FirstPut)), plain("Later puts", detail(bench.SteadyPut)),
			plain("First gets", detail(bench.FirstGet)), plain("Later gets", detail(bench.SteadyGet)),
			plain("Importer's close", detail(bench.CloseImport)), plain("Owner's close", detail(bench.Close)),
		},
		plotted: plain("Puts all over a segment", value),
	},
	{
		family: "channels", axis: "Idle channels", unit: bench.Count, scales: []int{100, 1000},
		columns: []column{
			plain("Latency", value), plain("Over that alone", slowdown), plain("A dial", detail(bench.Dial)),
			plain("Private memory each", detail(bench.PrivateMemory)), plain("Rings each", detail(bench.SharedMemory)),
			plain("Descriptors each", detail(bench.Descriptors)),
		},
		plotted: plain("Latency of a busy channel", value),
	},
}

func timePerMessage(size int) reading {
	return func(r bench.Result) bench.Figure {
		return bench.Figure{Value: float64(size) / r.Value * 1e9, Unit: bench.Nanoseconds}
	}
}

func (s sweep) caseName(on path, scale int) string {
	return fmt.Sprintf("%s-%s:%d", on.prefix, s.family, scale)
}

func (s sweep) measure(ctx context.Context, p programs) (map[string]runs, error) {
	var names []string
	for _, on := range paths {
		for _, scale := range s.scales {
			names = append(names, s.caseName(on, scale))
		}
	}
	if s.once {
		p.rounds = 1
	}
	return p.measureInTurn(ctx, names...)
}

func (s sweep) print(out io.Writer, results map[string]runs) {
	headings := []string{"Path", s.axis}
	for _, c := range s.columns {
		headings = append(headings, c.heading)
	}
	printHeading(out, headings...)
	for _, on := range paths {
		for _, scale := range s.scales {
			cells := []string{on.name, format(float64(scale), s.unit)}
			for _, c := range s.columns {
				cells = append(cells, results[s.caseName(on, scale)].show(c.read(scale)))
			}
			printRow(out, cells...)
		}
	}
}

func (s sweep) chart(results map[string]runs) chart {
	c := chart{title: s.plotted.heading, xName: s.axis, xUnit: s.unit}
	for _, scale := range s.scales {
		c.xs = append(c.xs, float64(scale))
	}
	for _, on := range paths {
		line := series{name: on.name}
		for _, scale := range s.scales {
			rs, read := results[s.caseName(on, scale)], s.plotted.read(scale)
			line.ys, c.yUnit = append(line.ys, median(rs.values(read))), read(rs[0]).Unit
		}
		c.series = append(c.series, line)
	}
	return c
}

// printGrowth prints a table for each sweep, and returns their charts.
func printGrowth(ctx context.Context, out io.Writer, p programs, chosen []sweep) ([]chart, error) {
	if slices.ContainsFunc(chosen, func(s sweep) bool { return s.family == "segment" }) {
		if err := bench.CheckRoom(largestSegment); err != nil {
			return nil, fmt.Errorf("%w, or leave segments out with -cases stream,senders,channels", err)
		}
	}
	var charts []chart
	for _, s := range chosen {
		results, err := s.measure(ctx, p)
		if err != nil {
			return nil, err
		}
		s.print(out, results)
		charts = append(charts, s.chart(results))
	}
	return charts, nil
}
