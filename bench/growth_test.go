package main

import (
	"bytes"
	"encoding/xml"
	"reflect"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/bench"
)

func TestGrowth(t *testing.T) {
	small := map[string][]int{"stream": {8, 2 << 20}, "senders": {1, 3}, "segment": {1 << 20, 2 << 20}, "channels": {1, 2}}
	for _, s := range sweeps {
		t.Run(s.family, func(t *testing.T) {
			s.scales = small[s.family]
			results, err := s.measure(t.Context(), briefPrograms(t))
			if err != nil {
				t.Fatal(err)
			}
			for name, rs := range results {
				for _, c := range s.columns {
					if c.read(1)(rs[0]).Unit == "" {
						t.Errorf("%s has no figure for %q: %+v", name, c.heading, rs[0])
					}
				}
			}
			var table, svg bytes.Buffer
			s.print(&table, results)
			if got, want := strings.Count(table.String(), "|"), (2+4)*(len(s.columns)+3); got != want {
				t.Errorf("want a heading and four full rows, got %s", &table)
			}
			if err := plot(&svg, []chart{s.chart(results)}); err != nil {
				t.Fatal(err)
			}
			var drawn struct {
				Points []struct{} `xml:"g>circle"`
			}
			if err := xml.Unmarshal(svg.Bytes(), &drawn); err != nil || len(drawn.Points) != 2+4 {
				t.Errorf("want a legend and four points, got %s (%v)", &svg, err)
			}
		})
	}
}

func TestAxesAreLogarithmic(t *testing.T) {
	got := chart{xUnit: bench.Count, yUnit: bench.Nanoseconds, xs: []float64{1, 10, 100}, series: []series{{ys: []float64{100, 1000, 3162}}}}.panel(point{})
	want := panel{
		XTicks: []tick{{0, "1"}, {185, "10"}, {370, "100"}},
		YTicks: []tick{{180, "100 ns"}, {90, "1 µs"}, {0, "10 µs"}},
		Lines:  [][]point{{{0, 180}, {185, 90}, {370, 45}}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
