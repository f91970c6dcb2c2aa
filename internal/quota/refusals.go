package quota

import (
	"cmp"
	"slices"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
)

// maxRefused is how many refused identities a ledger remembers before it takes no
// more of other nodes, whose agents could make up any number.
const maxRefused = 256

// Refused is an identity's refusals. They are forgotten an hour after the last.
type Refused struct {
	Count uint64
	// Reason and At are those of the last.
	Reason string
	At     time.Time
}

// Standing is an identity that holds something or has been refused.
type Standing struct {
	Usage
	Refused Refused
}

// Report is a ledger at one moment.
type Report struct {
	// Limits is what each identity may have.
	Limits Amounts
	// Refusals is how many requests each quota has ever refused.
	Refusals Amounts
	// Identities has the most refused first, and is otherwise in order.
	Identities []Standing
}

// Report returns the ledger as it is now.
func (l *Ledger) Report() Report {
	l.mu.Lock()
	l.sweep()
	report := Report{Limits: l.config.Each, Refusals: l.refusals}
	for key := range l.used {
		report.Identities = append(report.Identities, Standing{Usage{key, l.usedBy(key)}, l.refused[key]})
	}
	for key, refused := range l.refused {
		if _, listed := l.used[key]; !listed {
			report.Identities = append(report.Identities, Standing{Usage{key, l.usedBy(key)}, refused})
		}
	}
	l.mu.Unlock()
	slices.SortFunc(report.Identities, func(a, b Standing) int {
		return cmp.Or(cmp.Compare(b.Refused.Count, a.Refused.Count), a.compare(b.Key))
	})
	return report
}

// countRefusal is called with the ledger locked.
func (l *Ledger) countRefusal(key Key, r Resource, reason *fault.Error) {
	l.refusals[r]++
	if before, known := l.refused[key]; known || key.Node == l.node || len(l.refused) < maxRefused {
		l.refused[key] = Refused{Count: before.Count + 1, Reason: reason.Message, At: time.Now()}
	}
}
