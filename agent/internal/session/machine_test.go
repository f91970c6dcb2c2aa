package session

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weftfabric/weft/dataplane/fault"
)

const (
	mine   = 11
	theirs = 22
	floor  = 4
)

var (
	direct     = Path{Kind: TCP}
	incidental = cmp.Options{cmpopts.IgnoreFields(fault.Error{}, "Message"), cmpopts.IgnoreFields(Dial{}, "Attempt"), cmpopts.IgnoreFields(Hello{}, "Established")}
)

// scene drives one machine whose peer is "m": node "a" leads and "z" follows.
type scene struct {
	t   *testing.T
	m   *Machine
	now time.Time
}

func newScene(t *testing.T, node string) *scene {
	return &scene{t, New(Config{Node: node, Peer: "m", Incarnation: mine, Floor: floor}), time.Unix(1, 0)}
}

// upScene has a session of epoch 5 on link 1.
func upScene(t *testing.T, node string) *scene {
	s := newScene(t, node)
	s.m.Step(s.now, Granted{grant(5)})
	s.m.Step(s.now, Offered{1, theirHello(5, 0), direct, 1})
	if node == "z" {
		s.m.Step(s.now, Chosen{1, 5, 1, direct})
	}
	s.step(LinkUp{5, 1}, Established{5})
	s.now = s.now.Add(time.Minute)
	return s
}

func (s *scene) step(e Event, want ...Action) {
	s.t.Helper()
	if diff := cmp.Diff(want, s.m.Step(s.now, e), incidental); diff != "" {
		s.t.Fatalf("after %T%+v (-want +got):\n%s", e, e, diff)
	}
}

// tick moves to the machine's deadline, and returns how far that was.
func (s *scene) tick(want ...Action) time.Duration {
	s.t.Helper()
	waited := s.m.Deadline().Sub(s.now)
	s.now = s.m.Deadline()
	s.step(Tick{}, want...)
	return waited
}

func (s *scene) in(want State) {
	s.t.Helper()
	if got := s.m.State(); got != want {
		s.t.Fatalf("state %v, want %v", got, want)
	}
}

func grant(epoch uint64) Grant {
	return Grant{Epoch: epoch, Local: mine, Remote: theirs, Paths: []Path{direct}}
}
func myHello(epoch, lost uint64) Hello    { return Hello{epoch, mine, theirs, lost, false} }
func theirHello(epoch, lost uint64) Hello { return Hello{epoch, theirs, mine, lost, false} }
func failure(c fault.Code) *fault.Error   { return &fault.Error{Code: c, Node: "m"} }
func dial(epoch, lost uint64) Dial        { return Dial{Path: direct, Hello: myHello(epoch, lost)} }

func ended(epoch uint64, cause Cause) End { return End{epoch, failure(fault.SessionEnded), cause} }

func (s *scene) attempt(p Path) uint64 { return s.m.live.route(p).attempt }

func (s *scene) noAnswer(p Path) DialFailed {
	return DialFailed{5, s.attempt(p), 0, &fault.Error{Code: fault.Unreachable, Message: "refused"}}
}

func TestFirstUseStartsOneSession(t *testing.T) {
	s := newScene(t, "a")
	s.in(Down)
	s.step(Wanted{}, Ask{floor})
	s.step(Wanted{})
	s.in(Establishing)
	s.step(Granted{grant(5)}, Begin{grant(5)}, dial(5, 0))
	s.step(Granted{grant(5)})
	s.step(Offered{1, theirHello(5, 0), direct, 1}, Adopt{1, myHello(5, 0), 1})
	s.step(Offered{2, theirHello(5, 0), direct, 0}, Reject{2, Redundant})
	s.step(LinkUp{5, 1}, Established{5}, Settle{})
	s.in(Up)
	s.step(Wanted{}, Settle{})
	if !s.m.Deadline().IsZero() {
		t.Error("an idle session needs ticks")
	}
}

func TestOldOrForeignGrantIsDeclined(t *testing.T) {
	s := newScene(t, "a")
	s.step(Wanted{}, Ask{floor})
	s.step(Granted{grant(floor)}, Decline{floor})
	s.step(Granted{Grant{Epoch: 9, Local: 99, Remote: theirs}}, Decline{9})
	s.tick(Ask{floor})
}

func TestHelloAheadOfItsGrant(t *testing.T) {
	s := newScene(t, "z")
	s.step(Offered{1, theirHello(5, 0), direct, 0})
	s.tick(Reject{1, NoGrant})
	s.step(Offered{2, theirHello(5, 0), direct, 0})
	s.step(Granted{grant(5)}, Begin{grant(5)}, Await{2, myHello(5, 0)}, dial(5, 0))
}

func TestEarlyHellosAreBounded(t *testing.T) {
	s := newScene(t, "z")
	for conn := range ConnID(maxEarly) {
		s.step(Offered{conn, theirHello(5, 0), direct, 0})
	}
	s.step(Offered{99, theirHello(5, 0), direct, 0}, Reject{0, NoGrant})
}

func TestFollowerNeverAdoptsAnOlderChoice(t *testing.T) {
	s := upScene(t, "z")
	s.step(Chosen{3, 5, 3, direct}, Adopt{3, myHello(5, 0), 3})
	s.step(Chosen{2, 5, 2, direct}, Reject{2, Redundant})
	s.step(LinkDown{5, 1, "closed"})
}

func TestLeaderReplacesALinkThatTheFollowerLost(t *testing.T) {
	s := upScene(t, "a")
	s.step(Offered{2, theirHello(5, 1), direct, 0}, Adopt{2, myHello(5, 1), 2})
	s.step(LinkUp{5, 2})
	s.in(Up)
}

func TestStaleHellosLeaveTheSessionAlone(t *testing.T) {
	s := upScene(t, "a")
	s.step(Offered{2, Hello{4, 21, mine, 0, false}, direct, 0}, Reject{2, LeftEpoch})
	s.step(Offered{3, Hello{5, 21, mine, 9, false}, direct, 0}, Reject{3, WrongIncarnation})
	s.step(Offered{4, Hello{6, theirs, 10, 0, false}, direct, 0}, Reject{4, WrongIncarnation})
	s.step(Ended{4, failure(fault.SessionEnded), ByController})
	s.step(Denied{failure(fault.Unreachable)})
	s.in(Up)
}

func TestNewIncarnationEndsTheSessionFirst(t *testing.T) {
	next := Grant{Epoch: 6, Local: mine, Remote: 23, Paths: []Path{direct}}
	upScene(t, "a").step(Granted{next}, ended(5, PeerRestarted), Begin{next}, Dial{Path: direct, Hello: Hello{6, mine, 23, 0, false}})
	upScene(t, "a").step(Offered{2, Hello{6, 23, mine, 0, false}, direct, 0}, ended(5, PeerRestarted))
	upScene(t, "a").step(Announced{Incarnation: 23}, ended(5, PeerRestarted))
}

func TestPeerThatHasMovedOnEndsTheSessionAtOnce(t *testing.T) {
	for verdict, cause := range map[Verdict]Cause{WrongIncarnation: PeerRestarted, LeftEpoch: PeerLeft} {
		s := upScene(t, "a")
		s.step(LinkDown{5, 1, "reset"}, dial(5, 1))
		s.step(DialFailed{5, s.attempt(direct), verdict, failure(fault.Stale)}, ended(5, cause))
		s.in(Down)
		s.step(Granted{grant(5)}, Decline{5})
	}
}

func TestLostLinkBacksOffAndThenEndsTheSession(t *testing.T) {
	s := upScene(t, "a")
	lostAt := s.now
	s.step(LinkDown{5, 1, "reset"}, dial(5, 1))
	var first, longest time.Duration
	for s.step(s.noAnswer(direct)); s.m.Deadline().Sub(lostAt) < LinkTimeout; s.step(s.noAnswer(direct)) {
		longest = max(longest, s.tick(dial(5, 1)))
		if first == 0 {
			first = longest
		}
	}
	if first > 2*minBackoff || longest < maxBackoff || longest > 2*maxBackoff {
		t.Errorf("pauses went from %v to %v", first, longest)
	}
	s.tick(ended(5, LinkLost))
	s.in(Unreachable)
}

func TestRedialUsesTheNewAddress(t *testing.T) {
	s := upScene(t, "a")
	s.step(Announced{theirs, []string{"new:1"}})
	s.step(LinkDown{5, 1, "reset"}, Dial{0, direct, []string{"new:1"}, myHello(5, 1)})
}

func TestWaitersFailWithTheCause(t *testing.T) {
	waiting := func() *scene {
		s := newScene(t, "a")
		s.step(Wanted{}, Ask{floor})
		return s
	}
	s := waiting()
	s.step(Denied{fault.New(fault.UnknownNode, "")}, Settle{failure(fault.UnknownNode)})
	if !s.m.Blank() {
		t.Error("an unknown node leaves state behind")
	}

	s = waiting()
	s.step(Granted{grant(5)}, Begin{grant(5)}, dial(5, 0))
	s.step(s.noAnswer(direct))
	s.now = s.now.Add(dialBackGrace)
	s.step(Tick{}, End{5, failure(fault.Unreachable), NeverLinked}, Settle{failure(fault.Unreachable)})

	s = waiting()
	s.step(Granted{grant(5)}, Begin{grant(5)}, dial(5, 0))
	s.step(DialFailed{5, s.attempt(direct), 0, failure(fault.Version)}, End{5, failure(fault.Version), NeverLinked}, Settle{failure(fault.Version)})

	s = waiting()
	s.now = s.now.Add(wantTimeout)
	s.step(Tick{}, Settle{failure(fault.Unreachable)})

	waiting().step(Stopped{}, Settle{failure(fault.Unreachable)})
}

func TestWaiterOutlastsAGrantThatThePeerDeclined(t *testing.T) {
	s := newScene(t, "a")
	s.step(Wanted{}, Ask{floor})
	s.step(Granted{grant(5)}, Begin{grant(5)}, dial(5, 0))
	s.step(DialFailed{5, s.attempt(direct), LeftEpoch, failure(fault.Stale)}, ended(5, PeerLeft))
	s.tick(Ask{5})
}

func TestNothingStartsAfterStop(t *testing.T) {
	s := upScene(t, "a")
	s.step(Stopped{}, ended(5, Shutdown))
	s.step(Granted{grant(6)}, Decline{6})
	s.step(Offered{2, theirHello(6, 0), direct, 0}, Reject{2, LeftEpoch})
}
