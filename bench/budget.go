package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/weftfabric/weft/internal/bench"
)

// A budget is a case that has no peer, and limits on its own figures.
type budget struct {
	name   string
	limits []limit
	// beside, if set, tells what else the case found.
	beside func(runs) string
}

// A limit is what the median of a reading must not pass.
type limit struct {
	what string
	read reading
	most float64
}

// The Go runtime allocates a little by itself, so "no allocation" is at most one in
// a hundred operations.
var (
	perMessage = []limit{{"Allocations per message", value, 0.01}}
	perPut     = []limit{{"Allocations per put", value, 0.01}}
	besideIdle = []limit{{"Latency beside 1,000 idle channels, over that alone", slowdown, 1.2}}
)

var budgets = []budget{
	{"shm-send-allocs", perMessage, nil},
	{"tcp-send-allocs", perMessage, nil},
	{"shm-put-allocs", perPut, nil},
	{"tcp-put-allocs", perPut, nil},
	{"agent-idle", []limit{
		{"An agent's share of a core, with 100 idle channels", value, 1},
		{"Its resident memory", detail(bench.ResidentMemory), 60 << 20},
		{"That and the pages of its rings that it has not touched", detail(bench.Memory), 60 << 20},
	}, memoryParts},
	{"shm-channels", besideIdle, bothLatencies},
	{"tcp-channels", besideIdle, bothLatencies},
	{"tcp-call-bulk", []limit{{"p99 of a call beside puts on its link", value, float64(time.Millisecond)}}, callsAndPuts},
}

func memoryParts(rs runs) string {
	return fmt.Sprintf("%s private, %s of rings, %s of program",
		rs.show(detail(bench.PrivateMemory)), rs.show(detail(bench.SharedMemory)), rs.show(detail(bench.ProgramMemory)))
}

func bothLatencies(rs runs) string {
	return fmt.Sprintf("%s, and %s alone", rs.show(value), rs.show(detail(bench.Alone)))
}

func callsAndPuts(rs runs) string {
	return fmt.Sprintf("p50 / p99 / p99.9 %s, puts %s", rs.percentiles(), rs.show(detail(bench.Bulk)))
}

func printBudgets(ctx context.Context, out io.Writer, p programs, chosen []budget) error {
	printHeading(out, "Case", "What", "Weft (range)", "Target", "Verdict", "Details")
	for _, b := range chosen {
		results, err := p.measureInTurn(ctx, b.name)
		if err != nil {
			return err
		}
		b.print(out, results[b.name])
	}
	return nil
}

func (b budget) print(out io.Writer, rs runs) {
	for i, l := range b.limits {
		values, unit, details := rs.values(l.read), l.read(rs[0]).Unit, ""
		if b.beside != nil && i == len(b.limits)-1 {
			details = b.beside(rs)
		}
		printRow(out, code(b.name), l.what, withRange(values, unit), "≤ "+format(l.most, unit),
			verdict(values, func(v float64) bool { return v <= l.most }), details)
	}
}
