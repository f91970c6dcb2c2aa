package doorbell

import "time"

// Sleeper sleeps without allocating. It belongs to one goroutine at a time, and
// the zero value is ready to use.
type Sleeper struct{ timer *time.Timer }

// waking is what ended a sleep.
type waking uint8

const (
	byBell waking = iota
	byTimer
	byCancel
)

// Sleep rests until woken, and returns false if cancel closes first.
func (s *Sleeper) Sleep(rest Rest, woken, cancel <-chan struct{}) bool {
	return s.sleep(rest, woken, cancel) != byCancel
}

// Doze is the sleep of one who waits on a single ring. It returns true when
// ready does or the bell has rung, so the caller looks again; or false if cancel
// closes first.
func (s *Sleeper) Doze(arm func(), ready func() bool, woken, cancel <-chan struct{}) bool {
	return doze(arm, ready, func(rest Rest) waking { return s.sleep(rest, woken, cancel) }) != byCancel
}

func doze(arm func(), ready func() bool, sleep func(Rest) waking) waking {
	if arm(); ready() {
		return byBell
	}
	// A bell may be late, for work already done. It has cleared the flag all the
	// same, so the nap counts only if it runs to its end.
	if by := sleep(Short); by != byTimer || ready() {
		return by
	}
	return sleep(Deep)
}

func (s *Sleeper) sleep(rest Rest, woken, cancel <-chan struct{}) waking {
	var timeout <-chan time.Time
	switch rest {
	case Awake:
		return byTimer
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
		return byCancel
	case <-woken:
		return byBell
	case <-timeout:
		return byTimer
	}
}
