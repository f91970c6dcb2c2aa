package session

// Cause is why a session ended, as one of a few kinds.
type Cause uint8

// The causes.
const (
	// PeerLeft: the peer has ended the session, or broken its protocol.
	PeerLeft Cause = iota
	// Shutdown: this agent is stopping.
	Shutdown
	// PeerRestarted: another run of the peer's agent has appeared.
	PeerRestarted
	// LinkLost: it had a link, and then none for LinkTimeout.
	LinkLost
	// NeverLinked: no link could be made.
	NeverLinked
	// ByController: an operator has ended it, or the controller knows it to be over.
	ByController
	// Excluded: the configuration has shut one of the nodes out.
	Excluded
	// Causes is how many there are.
	Causes
)

// String returns the cause's name in metrics, which is API.
func (c Cause) String() string {
	return [Causes]string{"peer_left", "shutdown", "peer_restarted", "link_lost", "unreachable", "controller", "excluded"}[c]
}
