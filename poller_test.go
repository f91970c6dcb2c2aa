package weft

import (
	"sync/atomic"
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
)

// onePiece moves one piece of a body. The rest never comes, or a waiter moves it.
type onePiece struct {
	poller *poller
	moved  bool
	armed  atomic.Bool
}

func (s *onePiece) Poll() bool {
	if s.moved {
		return false
	}
	s.moved, s.poller.midBody = true, true
	return true
}

func (s *onePiece) Arm() { s.armed.Store(s.moved) }

func TestABusyPollerWithNoHandlersSleepsInMidBody(t *testing.T) {
	p := newPoller(true, true)
	source := &onePiece{poller: p}
	p.set.Add(source).Ring()
	go p.run()
	defer p.stop()
	fabrictest.Eventually(t, "the poller to arm its source", source.armed.Load)
}
