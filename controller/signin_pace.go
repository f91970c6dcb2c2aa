package controller

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// signInBurst is how many sign-ins a viewer may make at once.
const signInBurst = 60

// signInPace keeps a viewer from flushing the history with the audit events of its
// sign-ins. It can revoke no more than are made. The zero value is ready.
type signInPace struct {
	mu sync.Mutex
	// byName has only the viewers that signed in within the last signInBurst minutes.
	byName map[string]*rate.Limiter
}

func (p *signInPace) allow(name string, now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byName == nil {
		p.byName = map[string]*rate.Limiter{}
	}
	maps.DeleteFunc(p.byName, func(_ string, l *rate.Limiter) bool { return l.TokensAt(now) >= signInBurst })
	if p.byName[name] == nil {
		p.byName[name] = rate.NewLimiter(rate.Every(time.Minute), signInBurst)
	}
	return p.byName[name].AllowN(now, 1)
}
