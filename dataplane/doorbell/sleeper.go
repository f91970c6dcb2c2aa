package doorbell

import "time"

// Sleeper sleeps without allocating. It belongs to one goroutine at a time, and
// the zero value is ready to use.
type Sleeper struct{ timer *time.Timer }

// Sleep rests until woken, and returns false if cancel closes first.
func (s *Sleeper) Sleep(rest Rest, woken, cancel <-chan struct{}) bool {
	var timeout <-chan time.Time
	switch rest {
	case Awake:
		return true
	case Short:
		if s.timer == nil {
			s.timer = time.NewTimer(Nap)
		} else {
			s.timer.Reset(Nap)
		}
		defer s.timer.Stop()
		timeout = s.timer.C
	case Deep:
	}
	select {
	case <-cancel:
		return false
	case <-woken:
	case <-timeout:
	}
	return true
}
