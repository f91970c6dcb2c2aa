//go:build k8s

package k8s

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weftfabric/weft/test/traffic"
)

// The load has a flow within each node, and one in each direction between them.
var workers = []pod{
	{apps, "w1", "node1", "traffic w1 node1/w2 node2/w3"},
	{apps, "w2", "node1", "traffic w2"},
	{apps, "w3", "node2", "traffic w3 node2/w4 node1/w1"},
	{apps, "w4", "node2", "traffic w4"},
}

// flow is the history of one worker's traffic to a target.
type flow struct {
	traffic.Progress
	rounds []time.Time // when each was reported
}

// flows are what a worker sends to its own node and to the other.
type flows struct{ near, far flow }

// readLoad returns the flows by their sender's node. It fails the test if a worker
// has found a guarantee broken.
func readLoad(t *testing.T) map[string]*flows {
	t.Helper()
	load := map[string]*flows{"node1": {}, "node2": {}}
	for _, w := range workers {
		for line := range strings.Lines(must(t)(kubectl("logs", "--timestamps", "-n", w.namespace, w.name))) {
			stamp, text, _ := strings.Cut(line, " ")
			at, err := time.Parse(time.RFC3339Nano, stamp)
			var report struct {
				Violation, Target string
				Progress          traffic.Progress
			}
			if err != nil || json.Unmarshal([]byte(text), &report) != nil || report.Violation != "" {
				t.Fatalf("%s: %s", w.name, line)
			}
			f := &load[w.node].far
			if strings.HasPrefix(report.Target, w.node+"/") {
				f = &load[w.node].near
			}
			if report.Progress.Rounds > f.Rounds {
				f.rounds = append(f.rounds, at)
			}
			f.Progress = report.Progress
		}
	}
	return load
}

// awaitFlowing returns once every flow has done a round, and had it checked, since the call.
func awaitFlowing(t *testing.T) (load map[string]*flows) {
	t.Helper()
	const rounds = 3 // one may be under way, and each is checked by the next
	before := readLoad(t)
	await(t, "all traffic to flow", func() error {
		load = readLoad(t)
		for node, f := range load {
			if f.near.Rounds < before[node].near.Rounds+rounds || f.far.Rounds < before[node].far.Rounds+rounds {
				return fmt.Errorf("from %s: within it %+v, to the other %+v", node, f.near.Progress, f.far.Progress)
			}
		}
		return nil
	})
	return load
}

// requireNearNeverStopped checks that the flow within a node kept its connection,
// and ran while the agents were away. The pauses of the flow between the nodes tell
// when that was, so the check does not depend on the machine's speed.
func (f *flows) requireNearNeverStopped(t *testing.T, node string) {
	t.Helper()
	if f.near.Ends > 0 {
		t.Errorf("traffic within %s was broken: %+v", node, f.near.Progress)
	}
	if f.far.Ends == 0 {
		t.Errorf("traffic from %s to the other node never met a restart: %+v", node, f.far.Progress)
	}
	from, outage := f.far.longestPause()
	if !slices.ContainsFunc(f.near.rounds, func(at time.Time) bool { return at.Sub(from) > outage/4 && at.Sub(from) < outage*3/4 }) {
		t.Errorf("traffic within %s stood still in the outage of %v from %v", node, outage, from)
	}
	_, pause := f.near.longestPause()
	t.Logf("within %s: %d rounds, at most %v apart; to the other node: %d rounds, at most %v apart, %d reconnects",
		node, f.near.Rounds, pause.Round(time.Millisecond), f.far.Rounds, outage.Round(time.Millisecond), f.far.Ends)
}

func (f *flow) longestPause() (from time.Time, length time.Duration) {
	for i := 1; i < len(f.rounds); i++ {
		if pause := f.rounds[i].Sub(f.rounds[i-1]); pause > length {
			from, length = f.rounds[i-1], pause
		}
	}
	return from, length
}
