package bench

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

func TestOutput(t *testing.T) {
	for name, c := range map[string]struct {
		args []string
		want int
	}{
		"main cases":  {nil, len(mainCases)},
		"named cases": {[]string{"shm-stream:64KiB", "tcp-call-bulk"}, 2},
		"defaults":    {[]string{"--defaults", "shm-handoff", "tcp-latency"}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := fabrictest.Command(t, append([]string{"bench", "--duration=10ms"}, c.args...)...)
			var stderr strings.Builder
			cmd.Stderr = &stderr
			out, err := cmd.Output()
			if err != nil {
				t.Fatalf("%v: %s", err, &stderr)
			}
			var results []Result
			if err := json.Unmarshal(out, &results); err != nil || len(results) != c.want {
				t.Fatalf("want %d results, got %s (%v)", c.want, out, err)
			}
			for _, r := range results {
				if known, err := findCase(r.Case); err != nil || r.Unit != known.unit || r.Value <= 0 {
					t.Errorf("malformed result %+v", r)
				}
				if ordered := 0 < r.P50 && r.P50 <= r.P99 && r.P99 <= r.P999; ordered != (r.Unit == Nanoseconds) {
					t.Errorf("wrong percentiles in %+v", r)
				}
			}
		})
	}
}

func TestBadArguments(t *testing.T) {
	for argument, want := range map[string]string{
		"shm-warp":         `unknown case "shm-warp": choose from shm-latency,`,
		"shm-rate:3":       "takes no size or count",
		"shm-stream:9":     "from 8 to 1073741824 in steps of 8, as in shm-stream:64KiB",
		"shm-senders:":     "give a number from 1 to 1000",
		"shm-segment:1TiB": "memory is short",
		"rdma-put":         "-tags rdma",
		"--duration=0s":    "give a positive one",
	} {
		out, err := fabrictest.Command(t, "bench", argument, "shm-rate").CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %q (%v), want a failure with %q", argument, out, err, want)
		}
	}
}
