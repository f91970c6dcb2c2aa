package main

import (
	_ "embed"
	"io"
	"math"
	"slices"
	"text/template"

	"github.com/weftfabric/weft/internal/bench"
)

// A chart is lines over logarithmic axes. It has two xs or more, in rising order,
// and every figure in it is positive.
type chart struct {
	title, xName string
	xUnit, yUnit bench.Unit
	xs           []float64
	series       []series
}

type series struct {
	name string
	ys   []float64
}

// The sizes in plot.svg.tmpl, in pixels: of a panel, and of the area within its axes.
const (
	panelWidth, panelHeight = 480, 280
	areaWidth, areaHeight   = 370, 180
	legendHeight            = 36
)

// A panel is a chart in pixels.
type panel struct {
	point
	Title, XName   string
	XTicks, YTicks []tick
	Lines          [][]point
}

type point struct{ X, Y int }

type tick struct {
	At    int
	Label string
}

// logarithmic returns how far along an axis of that length a figure lies.
func logarithmic(low, high float64, length int) func(float64) int {
	return func(v float64) int { return int(math.Round(math.Log(v/low) / math.Log(high/low) * float64(length))) }
}

func (c chart) panel(at point) panel {
	var all []float64
	for _, s := range c.series {
		all = append(all, s.ys...)
	}
	lowest, highest := int(math.Floor(math.Log10(slices.Min(all)))), int(math.Floor(math.Log10(slices.Max(all))))+1
	x := logarithmic(c.xs[0], c.xs[len(c.xs)-1], areaWidth)
	y := logarithmic(math.Pow10(highest), math.Pow10(lowest), areaHeight)

	p := panel{point: at, Title: c.title, XName: c.xName}
	const mostTicks = 5
	for i := 0; i < len(c.xs); i += (len(c.xs) + mostTicks - 1) / mostTicks {
		p.XTicks = append(p.XTicks, tick{x(c.xs[i]), format(c.xs[i], c.xUnit)})
	}
	for power := lowest; power <= highest; power++ {
		p.YTicks = append(p.YTicks, tick{y(math.Pow10(power)), format(math.Pow10(power), c.yUnit)})
	}
	for _, s := range c.series {
		var line []point
		for i, v := range s.ys {
			line = append(line, point{x(c.xs[i]), y(v)})
		}
		p.Lines = append(p.Lines, line)
	}
	return p
}

//go:embed plot.svg.tmpl
var plotTemplate string

// plot draws the charts as SVG, two in a row. They have the same two series.
func plot(out io.Writer, charts []chart) error {
	page := struct {
		Width, Height int
		Legend        []string
		Panels        []panel
	}{Width: min(len(charts), 2) * panelWidth, Height: legendHeight + (len(charts)+1)/2*panelHeight}
	for _, s := range charts[0].series {
		page.Legend = append(page.Legend, s.name)
	}
	for i, c := range charts {
		page.Panels = append(page.Panels, c.panel(point{i % 2 * panelWidth, legendHeight + i/2*panelHeight}))
	}
	return template.Must(template.New("plot").Parse(plotTemplate)).Execute(out, page)
}
