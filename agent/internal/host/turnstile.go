package host

import (
	"context"
	"sync"
)

// turnstile lets a number of callers through at a time for each key, and keeps
// nothing for a key that has none.
type turnstile[K comparable] struct {
	mu    sync.Mutex
	lanes map[K]*turnstileLane
}

type turnstileLane struct {
	inside chan struct{}
	// callers counts those inside and those that wait.
	callers int
}

// enter waits until fewer than most are inside. If ctx has ended it only tries.
func (t *turnstile[K]) enter(ctx context.Context, key K, most int) (leave func(), err error) {
	t.mu.Lock()
	if t.lanes == nil {
		t.lanes = make(map[K]*turnstileLane)
	}
	if t.lanes[key] == nil {
		t.lanes[key] = &turnstileLane{inside: make(chan struct{}, most)}
	}
	lane := t.lanes[key]
	lane.callers++
	t.mu.Unlock()
	depart := func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if lane.callers--; lane.callers == 0 {
			delete(t.lanes, key)
		}
	}
	select {
	case lane.inside <- struct{}{}:
	default:
		select {
		case lane.inside <- struct{}{}:
		case <-ctx.Done():
			depart()
			return nil, ctx.Err()
		}
	}
	return func() {
		<-lane.inside
		depart()
	}, nil
}

// try is enter without the wait.
func (t *turnstile[K]) try(key K, most int) (leave func(), ok bool) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	leave, err := t.enter(ended, key, most)
	return leave, err == nil
}
