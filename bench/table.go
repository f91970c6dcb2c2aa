package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weftfabric/weft/internal/bench"
)

// printHeading begins a Markdown table.
func printHeading(out io.Writer, columns ...string) {
	fmt.Fprintln(out)
	printRow(out, columns...)
	printRow(out, slices.Repeat([]string{"---"}, len(columns))...)
}

func printRow(out io.Writer, cells ...string) {
	fmt.Fprintln(out, "|", strings.Join(cells, " | "), "|")
}

func code(text string) string { return "`" + text + "`" }

func verdict(values []float64, met func(float64) bool) string {
	switch {
	case len(values) < enoughRounds:
		return "too few rounds"
	case met(median(values)):
		return "met"
	default:
		return "**missed**"
	}
}

func withRange(values []float64, unit bench.Unit) string {
	return fmt.Sprintf("%s (%s–%s)", format(median(values), unit), format(slices.Min(values), unit), format(slices.Max(values), unit))
}

// format gives a figure three significant digits, and its unit.
func format(value float64, unit bench.Unit) string {
	switch unit {
	case bench.Nanoseconds:
		return withPrefix(value/1e9, "s")
	case bench.MessagesPerSecond:
		return withPrefix(value, "/s")
	case bench.BytesPerSecond:
		return withPrefix(value, "B/s")
	case bench.Bytes:
		if value < 0 { // a collection can free more than a case has taken
			return "-" + format(-value, unit)
		}
		return strings.Replace(humanize.IBytes(uint64(value)), ".0 ", " ", 1)
	case bench.PercentOfCore:
		return humanize.Ftoa(significant(value)) + "%"
	default:
		return humanize.Commaf(significant(value))
	}
}

func withPrefix(value float64, unit string) string {
	scaled, prefix := humanize.ComputeSI(significant(value))
	return humanize.Ftoa(significant(scaled)) + " " + prefix + unit
}

func significant(value float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return rounded
}
