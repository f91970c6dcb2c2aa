package traffic

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weftfabric/weft/internal/fabrictest"
)

// Load is a set of workers. It fails its test whenever one of them finds a
// guarantee broken.
type Load struct {
	Workers []*Worker

	t     *testing.T
	mu    sync.Mutex
	flows map[Flow]Progress // summed over the runs of the sender
}

// Flow is a direction between two workers.
type Flow struct{ From, To *Worker }

func (f Flow) String() string { return f.From.Address() + " to " + f.To.Address() }

// Worker is a client through all its runs. One goroutine at a time may use it.
type Worker struct {
	*fabrictest.Process
	Name string
	Node *fabrictest.Node

	load *Load
}

// Start runs workers w1 to wN, one for each entry of nodes, and returns once all
// flows run.
func Start(t *testing.T, nodes ...*fabrictest.Node) *Load {
	t.Helper()
	if len(nodes) > maxWorkers {
		t.Fatalf("a load has at most %d workers", maxWorkers)
	}
	l := &Load{t: t, flows: map[Flow]Progress{}}
	for k, node := range nodes {
		l.Workers = append(l.Workers, &Worker{Name: fmt.Sprint("w", k+1), Node: node, load: l})
	}
	for _, w := range l.Workers {
		w.Start()
	}
	l.AwaitFlowing()
	return l
}

// Address returns the node/name of its endpoint and of its segment.
func (w *Worker) Address() string { return w.Node.Name() + "/" + w.Name }

// Start begins another run, once the last has been killed.
func (w *Worker) Start() {
	l := w.load
	args, reports := []string{w.Name}, &reader{load: l, flows: map[string]Flow{}, before: l.Flows()}
	l.mu.Lock()
	for _, to := range l.Workers {
		if flow := (Flow{w, to}); to != w {
			args, reports.flows[to.Address()], l.flows[flow] = append(args, to.Address()), flow, reports.before[flow]
		}
	}
	l.mu.Unlock()
	cmd := w.Node.RoleCommand(l.t, role, args...)
	reports.name, cmd.Stdout = w.Address(), reports
	w.Process = fabrictest.Spawn(l.t, cmd)
}

// Flows returns the progress so far.
func (l *Load) Flows() map[Flow]Progress {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.flows)
}

// Total sums the rounds and the ends of all flows.
func (l *Load) Total() (total Progress) {
	for _, p := range l.Flows() {
		total.Rounds += p.Rounds
		total.Ends += p.Ends
	}
	return total
}

// AwaitFlowing waits until every flow has done a whole round, and had it checked,
// since the call.
func (l *Load) AwaitFlowing() {
	l.t.Helper()
	const rounds = 3 // one may be under way, and each is checked by the next
	before := l.Flows()
	for deadline := time.Now().Add(fabrictest.Timeout); ; time.Sleep(roundPause) {
		var stuck []string
		for flow, p := range l.Flows() {
			if p.Rounds < before[flow].Rounds+rounds {
				stuck = append(stuck, fmt.Sprintf("%v: %+v", flow, p))
			}
		}
		if len(stuck) == 0 {
			return
		}
		if time.Now().After(deadline) {
			slices.Sort(stuck)
			l.t.Fatalf("traffic does not flow:\n%s", strings.Join(stuck, "\n"))
		}
	}
}

// RequireUnbroken fails the test if any connection has ever ended.
func (l *Load) RequireUnbroken() {
	l.t.Helper()
	for flow, p := range l.Flows() {
		if p.Ends > 0 {
			l.t.Errorf("the flow from %v was broken: %+v", flow, p)
		}
	}
}

// reader takes the output of one run of a worker.
type reader struct {
	load    *Load
	name    string
	flows   map[string]Flow   // by target
	before  map[Flow]Progress // of earlier runs
	partial []byte
}

func (r *reader) Write(p []byte) (int, error) {
	lines := bytes.Split(append(r.partial, p...), []byte("\n"))
	r.partial = lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		var news report
		if err := json.Unmarshal(line, &news); err != nil {
			r.load.t.Errorf("%s printed %q", r.name, line)
		} else if news.Violation != "" {
			r.load.t.Errorf("%s %s: %s", time.Now().Format("15:04:05.000"), r.name, news.Violation)
		} else {
			r.record(r.flows[news.Target], news.Progress)
		}
	}
	return len(p), nil
}

func (r *reader) record(flow Flow, p Progress) {
	r.load.mu.Lock()
	defer r.load.mu.Unlock()
	last := r.load.flows[flow].Epoch
	if p.Epoch == 0 { // on one host, or not yet connected in this run
		p.Epoch = last
	}
	if p.Epoch < last {
		r.load.t.Errorf("the epoch from %v fell from %d to %d", flow, last, p.Epoch)
	}
	p.Rounds += r.before[flow].Rounds
	p.Ends += r.before[flow].Ends
	r.load.flows[flow] = p
}
