package management

import (
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// findings is what the controller is to know. The messages in it never change.
type findings struct {
	mu       sync.Mutex
	paths    []*weftv1.PathStatus
	sweep    uint64
	verdicts map[string]*weftv1.Verdict // by node
	// changed is closed and replaced when there is news, which a latency is not.
	changed chan struct{}
}

func newFindings() *findings {
	return &findings{verdicts: map[string]*weftv1.Verdict{}, changed: make(chan struct{})}
}

func (f *findings) latest() (*weftv1.ProbeRequest, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	request := &weftv1.ProbeRequest{Paths: f.paths, Sweep: f.sweep}
	for _, node := range slices.Sorted(maps.Keys(f.verdicts)) {
		request.Verdicts = append(request.Verdicts, f.verdicts[node])
	}
	return request, f.changed
}

func (f *findings) announce() {
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *findings) setPaths(paths []*weftv1.PathStatus, sweep uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	same := func(a, b *weftv1.PathStatus) bool { return pathOf(a) == pathOf(b) && a.GetUp() == b.GetUp() }
	if sweep != f.sweep || !slices.EqualFunc(paths, f.paths, same) {
		f.announce()
	}
	f.paths, f.sweep = paths, sweep
}

// setVerdict withdraws the node's verdict if v is nil.
func (f *findings) setVerdict(node string, v *weftv1.Verdict) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if proto.Equal(v, f.verdicts[node]) {
		return
	}
	if f.verdicts[node] = v; v == nil {
		delete(f.verdicts, node)
	}
	f.announce()
}
