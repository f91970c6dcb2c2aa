package main

import (
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/bench"
)

func TestBudgetJudgesTheMedianRatio(t *testing.T) {
	for want, latencies := range map[string][]float64{
		"| 1.2 (0.5–9) | ≤ 1.2 | met |":         {900, 120, 50, 900, 100},
		"| 1.21 (0.5–9) | ≤ 1.2 | **missed** |": {900, 121, 50, 900, 100},
	} {
		var rs runs
		for i, latency := range latencies {
			drift := float64(i + 1)
			rs = append(rs, bench.Result{Value: latency * drift, Details: map[bench.Detail]bench.Figure{bench.Alone: {Value: 100 * drift}}})
		}
		var row strings.Builder
		if (budget{limits: besideIdle}).print(&row, rs); !strings.Contains(row.String(), want) {
			t.Errorf("got %q, want %q in it", &row, want)
		}
	}
}

// A figure that its case does not report would read as zero, and pass any limit.
func TestBudgetsReadWhatIsReported(t *testing.T) {
	p := briefPrograms(t)
	for _, b := range budgets {
		name := b.name
		if name == "agent-idle" || strings.HasSuffix(name, "-channels") {
			name += ":2"
		}
		result, err := p.measureWeft(t.Context(), name)
		if err != nil {
			t.Fatal(err)
		}
		for _, l := range b.limits {
			if l.read(result).Unit == "" {
				t.Errorf("%s has no figure for %q: %+v", name, l.what, result)
			}
		}
	}
}
