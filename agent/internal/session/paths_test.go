package session

import (
	"strings"
	"testing"
	"time"
)

var relayed = Path{Relayed, "r"}

func dialOver(p Path, lost uint64) Dial { return Dial{Path: p, Hello: myHello(5, lost)} }

// cutScene is a leader that could use a relay, and has just lost direct link 1.
func cutScene(t *testing.T) *scene {
	s := upScene(t, "a")
	s.step(Rerouted{[]Path{direct, relayed}})
	s.step(LinkDown{5, 1, "silent"}, dialOver(direct, 1))
	return s
}

// link answers the outstanding dial of a path, and brings its link up.
func (s *scene) link(p Path, number uint64) {
	s.t.Helper()
	s.step(Offered{9, theirHello(5, 0), p, s.attempt(p)}, Adopt{9, myHello(5, s.m.live.lost), number})
	s.step(LinkUp{5, number})
}

func TestRelayDoesNotWaitForAHangingDial(t *testing.T) {
	s := cutScene(t)
	if waited := s.tick(dialOver(relayed, 1)); waited != headStart {
		t.Errorf("the relay waited %v", waited)
	}
}

func TestRelayStartsAtOnceWhenTheDirectDialFails(t *testing.T) {
	s := cutScene(t)
	s.step(s.noAnswer(direct), dialOver(relayed, 1))
}

func TestSessionMovesBackAndNotSideways(t *testing.T) {
	s := cutScene(t)
	s.step(s.noAnswer(direct), dialOver(relayed, 1))
	s.link(relayed, 2)
	s.step(Offered{3, theirHello(5, 1), Path{Relayed, "other"}, 0}, Reject{3, Redundant})
	s.tick(dialOver(direct, 1))
	s.link(direct, 3)
	s.step(Offered{4, theirHello(5, 2), relayed, 0}, Reject{4, Redundant})
	if !s.m.Deadline().IsZero() {
		t.Error("a session on its best path needs ticks")
	}
}

func TestPathThatFailsEarlyIsHeldForLongerEachTime(t *testing.T) {
	s := cutScene(t)
	number := uint64(2)
	for _, hold := range []float64{1, 2, 4, 8, 16, 30, 30} {
		s.link(direct, number)
		s.now = s.now.Add(time.Second)
		s.step(LinkDown{5, number, "no large packets"}, dialOver(relayed, number))
		s.step(Offered{7, theirHello(5, number), direct, 0}, Reject{7, Redundant})
		s.link(relayed, number+1)
		s.step(Offered{8, theirHello(5, number), direct, 0}, Reject{8, Redundant})
		if status := s.m.Paths()[0]; status.HeldFor != "no large packets" {
			t.Fatalf("the direct path has %+v", status)
		}
		if waited := s.tick(dialOver(direct, number)); waited.Seconds() != hold {
			t.Fatalf("held for %v, want %v s", waited, hold)
		}
		number += 2
	}
}

func TestHeldPathIsBetterThanNone(t *testing.T) {
	s := cutScene(t)
	s.link(direct, 2)
	s.now = s.now.Add(time.Second)
	s.step(LinkDown{5, 2, "reset"}, dialOver(relayed, 2))
	s.step(s.noAnswer(relayed), dialOver(direct, 2))
	s.link(direct, 3)
}

func TestSessionWithNoRouteEndsAndNamesEveryPath(t *testing.T) {
	s := cutScene(t)
	s.step(s.noAnswer(direct), dialOver(relayed, 1))
	s.step(s.noAnswer(relayed))
	end := s.m.Step(s.now.Add(LinkTimeout), Tick{})[0].(End)
	if !strings.Contains(end.Reason.Message, "directly: refused; through r: refused") {
		t.Errorf("the session ended with %q", end.Reason.Message)
	}
	s.in(Unreachable)
}
