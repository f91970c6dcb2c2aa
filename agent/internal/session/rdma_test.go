package session

import (
	"strings"
	"testing"
	"time"
)

var overRDMA = Path{Kind: RDMA}

// rdmaScene is a leader that has moved from direct link 1 to RDMA link 2, and then
// been given the paths.
func rdmaScene(t *testing.T, paths ...Path) *scene {
	s := upScene(t, "a")
	s.step(Rerouted{[]Path{overRDMA, direct}}, dialOver(overRDMA, 0))
	s.link(overRDMA, 2)
	s.step(Rerouted{paths})
	return s
}

func TestEachKindHasAHeadStartOnTheNext(t *testing.T) {
	s := rdmaScene(t, overRDMA, direct, relayed)
	s.now = s.now.Add(provenAfter)
	s.step(LinkDown{5, 2, "port down"}, dialOver(overRDMA, 2))
	for _, next := range []Path{direct, relayed} {
		if waited := s.tick(dialOver(next, 2)); waited != headStart {
			t.Errorf("the dial %v waited %v", next, waited)
		}
	}
}

func TestRevocationHoldsNoPath(t *testing.T) {
	for _, paths := range [][]Path{{overRDMA}, {overRDMA, direct}} {
		s := rdmaScene(t, paths...)
		for number := uint64(2); number < 12; number++ {
			s.now = s.now.Add(minBackoff)
			s.step(LinkReset{5, number, "a key was revoked"}, dialOver(overRDMA, number))
			s.link(overRDMA, number+1)
		}
	}
}

func TestRequiredLinkThatKeepsFailingBacksOff(t *testing.T) {
	s := rdmaScene(t, overRDMA)
	var waited time.Duration
	for number := uint64(2); number < 8; number++ {
		s.step(LinkDown{5, number, "retries exhausted"})
		before := waited
		if waited = s.tick(dialOver(overRDMA, number)); waited <= before {
			t.Fatalf("a pause of %v followed one of %v", waited, before)
		}
		s.link(overRDMA, number+1)
	}
	if waited != maxBackoff {
		t.Errorf("the pauses end at %v", waited)
	}
}

func TestRequiredRDMANeverFallsBack(t *testing.T) {
	s := upScene(t, "a")
	s.now = s.now.Add(time.Second)
	s.step(Rerouted{[]Path{overRDMA}}, Drop{1, "the configuration no longer allows it"}, dialOver(overRDMA, 1))
	s.step(s.noAnswer(overRDMA))
	s.step(Offered{3, theirHello(5, 1), direct, 0}, Reject{3, Unusable})
	s.step(Offered{4, theirHello(5, 1), relayed, 0}, Reject{4, Unusable})
	end := s.m.Step(s.now.Add(LinkTimeout), Tick{})[0].(End)
	if !strings.Contains(end.Reason.Message, "(over RDMA: refused; the configuration allows no other path)") {
		t.Errorf("the session ended with %q", end.Reason.Message)
	}
}
