package controller

import (
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// maxRefusalKinds bounds the actors and actions that a damper tells apart.
	maxRefusalKinds = 64
	// refusalQuiet is the least time between two events of one kind.
	refusalQuiet = time.Minute
)

// An allowance is how many refusals a replica may put in the history.
type allowance struct {
	burst int
	every time.Duration
}

// Strangers have their own, so they cannot crowd out the refusals of members.
var (
	strangersAllowance = allowance{burst: 32, every: 10 * time.Minute}
	knownAllowance     = allowance{burst: 128, every: 30 * time.Second}
)

type refusalKind struct{ actor, action, target string }

type refusalTally struct {
	first *weftv1.Event // nil if there has been none since the last was taken
	quiet time.Time     // until when none is taken
}

// damper turns any number of refusals into a few events that count them all.
// The zero value is ready.
type damper struct {
	mu      sync.Mutex
	tallies map[refusalKind]*refusalTally
	limiter *rate.Limiter
}

func (d *damper) add(event *weftv1.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.tallies == nil {
		d.tallies = map[refusalKind]*refusalTally{}
	}
	kind := refusalKind{event.GetAudit().GetActor(), event.GetAudit().GetAction(), event.GetAudit().GetTarget()}
	if d.tallies[kind] == nil && len(d.tallies) >= maxRefusalKinds {
		kind = refusalKind{}
		event = &weftv1.Event{
			Type: event.GetType(), Time: event.GetTime(), Reason: "too many kinds of refusal to list each",
			Audit: &weftv1.Audit{Actor: "several", Action: "other", Outcome: weftv1.AuditOutcome_AUDIT_OUTCOME_REFUSED},
		}
	}
	switch tally := d.tallies[kind]; {
	case tally == nil:
		d.tallies[kind] = &refusalTally{first: event}
	case tally.first == nil:
		tally.first = event
	default:
		tally.first.Audit.Repeats++
	}
}

// take returns the events that are due, oldest first. The rest go on counting.
func (d *damper) take(now time.Time, a allowance) (due []*weftv1.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.limiter == nil {
		d.limiter = rate.NewLimiter(rate.Every(a.every), a.burst)
	}
	maps.DeleteFunc(d.tallies, func(_ refusalKind, t *refusalTally) bool { return t.first == nil && !now.Before(t.quiet) })
	byAge := func(a, b *refusalTally) int { return a.first.GetTime().AsTime().Compare(b.first.GetTime().AsTime()) }
	for _, tally := range slices.SortedFunc(maps.Values(d.tallies), byAge) {
		if !now.Before(tally.quiet) && d.limiter.AllowN(now, 1) {
			due = append(due, tally.first)
			*tally = refusalTally{quiet: now.Add(refusalQuiet)}
		}
	}
	return due
}
