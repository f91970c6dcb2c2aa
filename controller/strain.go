package controller

import (
	"context"
	"runtime"
	"sync"
	"time"
)

const (
	strainSampleEvery = 50 * time.Millisecond
	// strainDelay is how long work must wait for a CPU to show an overload. A
	// heartbeat waits about three times on its way in, and has a second to spare.
	strainDelay = 300 * time.Millisecond
	// maxExcuse bounds how long an overload excuses an agent's silence or absence.
	maxExcuse = time.Minute
)

// strain notices when the replica is too busy to hear its agents in time. To drop
// them then would add the work of their return. The zero value is ready.
type strain struct {
	mu sync.Mutex
	// sampling is when the sample under way began.
	sampling time.Time
	felt     time.Time
}

// measure samples the wait for a CPU until ctx ends.
func (s *strain) measure(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		s.mu.Lock()
		s.sampling = began
		s.mu.Unlock()
		time.Sleep(strainSampleEvery)
		runtime.Gosched() // A timer's goroutine passes the queue; this goes to its end.
		s.waited(time.Since(began) - strainSampleEvery)
	}
}

// waited notes how long some work has just waited for a CPU.
func (s *strain) waited(delay time.Duration) {
	if delay > strainDelay {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.felt = time.Now()
	}
}

// last returns when the replica was last overloaded, or the zero time.
func (s *strain) last() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.sampling.IsZero() && time.Since(s.sampling) > strainSampleEvery+strainDelay {
		return time.Now() // The sample itself still waits.
	}
	return s.felt
}
