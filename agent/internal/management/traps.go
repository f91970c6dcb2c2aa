package management

import (
	"fmt"
	"sync"
	"time"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// The quiet time after a trap doubles for as long as it repeats.
	firstQuiet   = 5 * time.Second
	longestQuiet = 5 * time.Minute
	// maxDamped bounds the traps in their quiet time. Past it, traps of one kind
	// are damped together.
	maxDamped = 1024
)

// A trap is what makes two reports repeats of each other.
type trap struct {
	kind weftv1.TrapKind
	path Path
}

// traps reports the first of each trap at once, and its repeats as one count
// at the end of each quiet time.
type traps struct {
	report func(*weftv1.Event)

	mu     sync.Mutex
	damped map[trap]*damping // nil once closed
}

type damping struct {
	timer   *time.Timer
	quiet   time.Duration
	repeats uint32
	// The latest repeat.
	latest trap
	cause  string
}

func newTraps(report func(*weftv1.Event)) *traps {
	return &traps{report: report, damped: map[trap]*damping{}}
}

func (ts *traps) raise(t trap, cause string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	key := t
	if ts.damped[key] == nil && len(ts.damped) >= maxDamped {
		key = trap{kind: t.kind}
	}
	if d := ts.damped[key]; d != nil {
		d.repeats++
		d.latest, d.cause = t, cause
	} else if ts.damped != nil {
		ts.damped[key] = &damping{quiet: firstQuiet, timer: time.AfterFunc(firstQuiet, func() { ts.endQuiet(key) })}
		ts.report(t.event(cause, 0))
	}
}

func (ts *traps) endQuiet(key trap) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	d := ts.damped[key]
	if d == nil || d.repeats == 0 {
		delete(ts.damped, key)
		return
	}
	ts.report(d.latest.event(d.cause, d.repeats))
	d.repeats, d.quiet = 0, min(2*d.quiet, longestQuiet)
	d.timer.Reset(d.quiet)
}

func (ts *traps) close() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, d := range ts.damped {
		d.timer.Stop()
	}
	ts.damped = nil
}

func (t trap) event(cause string, repeats uint32) *weftv1.Event {
	var reason string
	switch t.kind {
	case weftv1.TrapKind_TRAP_KIND_PATH_DOWN:
		reason = fmt.Sprintf("the path to %s, %v, went down: %s", t.path.Node, t.path, cause)
	case weftv1.TrapKind_TRAP_KIND_PATH_UP:
		reason = fmt.Sprintf("the path to %s, %v, came up", t.path.Node, t.path)
	default:
		reason = fmt.Sprintf("the link to %s was lost: %s", t.path.Node, cause)
	}
	if repeats > 0 {
		reason += fmt.Sprintf(" (%d more since the last report)", repeats)
	}
	return &weftv1.Event{
		Type: weftv1.EventType_EVENT_TYPE_TRAP, Reason: reason,
		Trap: &weftv1.Trap{Kind: t.kind, Peer: t.path.Node, Path: t.path.String(), Repeats: repeats},
	}
}
