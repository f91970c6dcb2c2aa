// Package top turns agents' rising counts into rates, and shows them on a terminal.
package top

import "time"

// Counts are totals that only rise within one run of what keeps them.
type Counts struct{ Sent, Received, Local, Refusals uint64 }

// Rates are Counts by the second.
type Rates struct {
	Sent     float64 `json:"bytes_sent"`
	Received float64 `json:"bytes_received"`
	Local    float64 `json:"local_bytes"`
	Refusals float64 `json:"refusals"`
}

// Reading is the Counts of something at one time.
type Reading struct {
	// Run changes when the counts start again, as with an agent's restart.
	Run    Run
	Time   time.Time
	Counts Counts
}

// Run is an agent's incarnation and, for the counts of a session, its epoch.
type Run struct{ Incarnation, Epoch uint64 }

// Meter follows a set of things by name. Its zero value is ready for use.
type Meter struct{ last map[string]measured }

type measured struct {
	Reading
	rates *Rates
}

// Measure returns the rates since the call before. A name has none if it is new,
// or its counts have started again. Names that are left out are forgotten.
func (m *Meter) Measure(readings map[string]Reading) map[string]*Rates {
	next := make(map[string]measured, len(readings))
	rates := make(map[string]*Rates, len(readings))
	for name, now := range readings {
		if before, known := m.last[name]; known {
			rates[name] = before.until(now)
		}
		next[name] = measured{now, rates[name]}
	}
	m.last = next
	return rates
}

func (m measured) until(now Reading) *Rates {
	a, b, seconds := m.Counts, now.Counts, now.Time.Sub(m.Time).Seconds()
	switch {
	case now.Run != m.Run, seconds < 0, b.Sent < a.Sent, b.Received < a.Received, b.Local < a.Local, b.Refusals < a.Refusals:
		return nil
	case seconds == 0: // the controller gave the same answer twice
		return m.rates
	}
	return &Rates{
		Sent: float64(b.Sent-a.Sent) / seconds, Received: float64(b.Received-a.Received) / seconds,
		Local: float64(b.Local-a.Local) / seconds, Refusals: float64(b.Refusals-a.Refusals) / seconds,
	}
}
