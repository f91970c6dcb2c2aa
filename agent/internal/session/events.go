package session

import "github.com/weftfabric/weft/dataplane/fault"

// ConnID names one authenticated connection. The driver picks it and never
// uses it twice.
type ConnID uint64

// Grant is the controller's permission for one session.
type Grant struct {
	Epoch uint64
	// Local and Remote are the incarnations of this node and of the peer.
	Local, Remote uint64
	// Addresses are where the peer listens.
	Addresses []string
	// Paths are the ways to dial the peer, and the only ones that may carry the
	// session; but where TCP may, so may any relay that the peer dials through.
	Paths []Path
}

// Hello is what the peer said of itself on a connection, whichever end dialled.
type Hello struct {
	Epoch uint64
	// Source is the speaker's incarnation, and Target the one it wants to reach.
	Source, Target uint64
	// Lost is the number of the newest link that the speaker has lost, or 0.
	Lost uint64
	// Established is true once the speaker's session has had a link.
	Established bool
}

// Verdict is why a connection does not carry the session.
type Verdict uint8

// The verdicts.
const (
	// WrongIncarnation: the hello is from or for another run of an agent.
	WrongIncarnation Verdict = iota + 1
	// LeftEpoch: this node will never again be in the hello's epoch.
	LeftEpoch
	// NoGrant: the controller has not told this node of the epoch in time.
	NoGrant
	// Redundant: another connection carries the session, or should.
	Redundant
	// OutOfStep: the session is new, and one end has a configuration to catch up on.
	OutOfStep
	// Unusable: this node may not, or cannot, have a link of that kind.
	Unusable
)

// Event is an input of Machine.Step.
type Event interface{ event() }

// Wanted says that somebody waits for a session. A Settle action answers it.
type Wanted struct{}

// Granted delivers a grant. The driver must have stored its epoch durably.
type Granted struct{ Grant Grant }

// Denied says that no session is to be had, and why.
type Denied struct{ Reason *fault.Error }

// Announced delivers the controller's latest knowledge of the peer.
type Announced struct {
	Incarnation uint64
	Addresses   []string
}

// Rerouted replaces the present session's Grant.Paths.
type Rerouted struct{ Paths []Path }

// Ended says that the peer, an operator or a fault has ended the pair's
// sessions up to an epoch.
type Ended struct {
	Epoch  uint64
	Reason *fault.Error
	Cause  Cause
}

// Stopped says that this agent is shutting down. No session starts afterwards.
type Stopped struct{}

// DialFailed says that a Dial brought no connection. Verdict is the peer's if
// it answered, and 0 if it did not.
type DialFailed struct {
	Epoch, Attempt uint64
	Verdict        Verdict
	Reason         *fault.Error
}

// Offered presents a connection on which the peer has said hello. One Reject,
// Await or Adopt answers it, though maybe in a later step.
type Offered struct {
	Conn  ConnID
	Hello Hello
	Path  Path
	// Attempt is that of the Dial that made the connection, or 0 if the peer did.
	Attempt uint64
}

// Chosen says that the leader has numbered a connection that was told to Await.
// One Reject or Adopt answers it.
type Chosen struct {
	Conn          ConnID
	Epoch, Number uint64
	Path          Path
}

// LinkUp says that both ends have agreed where to resume on an adopted link.
type LinkUp struct{ Epoch, Number uint64 }

// LinkDown says that an adopted link has failed.
type LinkDown struct {
	Epoch, Number uint64
	Cause         string
}

// LinkReset is a LinkDown that is no fault of the path's, as after a revocation.
type LinkReset LinkDown

// Tick only tells the time. It is due at Machine.Deadline.
type Tick struct{}

func (Wanted) event()     {}
func (Granted) event()    {}
func (Denied) event()     {}
func (Announced) event()  {}
func (Rerouted) event()   {}
func (Ended) event()      {}
func (Stopped) event()    {}
func (DialFailed) event() {}
func (Offered) event()    {}
func (Chosen) event()     {}
func (LinkUp) event()     {}
func (LinkDown) event()   {}
func (LinkReset) event()  {}
func (Tick) event()       {}

// Action is an output of Machine.Step. The driver performs actions in order.
type Action interface{ action() }

// Ask requests a session from the controller. Granted or Denied answers it.
type Ask struct {
	// Last is the pair's latest epoch, which this node has left.
	Last uint64
}

// Decline tells the controller that this node does not take a grant.
type Decline struct{ Epoch uint64 }

// Begin creates the session's multiplexer. One End follows it before the next.
type Begin struct{ Grant Grant }

// Established reports that the session has had its first link.
type Established struct{ Epoch uint64 }

// End fails everything in the session, closes its connections and reports it.
type End struct {
	Epoch  uint64
	Reason *fault.Error
	Cause  Cause
}

// Settle answers everyone who waits: with Err or, if that is nil, the session.
type Settle struct{ Err *fault.Error }

// Dial connects to the peer and says Hello. One DialFailed or Offered must
// follow, within a bounded time, unless the session ends first.
type Dial struct {
	// Attempt rises from 1 within an epoch.
	Attempt   uint64
	Path      Path
	Addresses []string
	Hello     Hello
}

// Reject closes a connection, telling the peer why if it awaits an answer.
type Reject struct {
	Conn    ConnID
	Verdict Verdict
}

// Await has the follower answer the hello, if it has not spoken yet, and wait
// for the leader's choice.
type Await struct {
	Conn  ConnID
	Hello Hello
}

// Adopt makes a connection the session's link, in place of any with a lower
// number. The leader first answers the hello, if it has not spoken yet, and
// sends the number. A LinkDown must follow if any of that fails.
type Adopt struct {
	Conn   ConnID
	Hello  Hello
	Number uint64
}

// Drop closes the link of a number, or of a lower one, as soon as it exists. The
// machine already counts it as lost.
type Drop struct {
	Number uint64
	Cause  string
}

func (Drop) action()        {}
func (Ask) action()         {}
func (Decline) action()     {}
func (Begin) action()       {}
func (Established) action() {}
func (End) action()         {}
func (Settle) action()      {}
func (Dial) action()        {}
func (Reject) action()      {}
func (Await) action()       {}
func (Adopt) action()       {}
