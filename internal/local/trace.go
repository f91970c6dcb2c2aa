package local

import "time"

// Trace is the answer to OpTrace: the ways between two nodes, just probed.
type Trace struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Session is nil if the two have none.
	Session *TraceSession `json:"session"`
	// Paths lead from From to To, in order of preference.
	Paths []TracePath `json:"paths"`
	// Back are the direct paths from To to From, if To could be asked.
	Back []TraceHop `json:"back"`
	// Peer is what To says of itself, if it could be asked.
	Peer *TracePeer `json:"peer"`
	// Notes say what could not be found out, and why.
	Notes []string `json:"notes"`
}

// TraceSession is a session and its link, as From sees them.
type TraceSession struct {
	Epoch uint64 `json:"epoch"`
	// Link is the transport, and is empty between links.
	Link          string `json:"link"`
	Address       string `json:"address,omitempty"`
	Via           string `json:"via,omitempty"`
	BytesSent     uint64 `json:"bytes_sent"`
	BytesReceived uint64 `json:"bytes_received"`
	Resumes       uint64 `json:"resumes"`
	// HardwareBytes is the data of this end's one-sided operations in a device.
	HardwareBytes uint64 `json:"hardware_bytes"`
}

// TracePath is one way, probed from end to end.
type TracePath struct {
	TraceHop
	Via string `json:"via,omitempty"`
	// Route marks the path that the session takes or, with none, would take.
	Route bool `json:"route"`
	// Hops are a relayed path's two halves, with an item for each address.
	Hops []TraceHop `json:"hops,omitempty"`
}

// TraceHop is the outcome of one node's probe of another.
type TraceHop struct {
	From      string        `json:"from"`
	To        string        `json:"to"`
	Address   string        `json:"address,omitempty"`
	Up        bool          `json:"up"`
	RoundTrip time.Duration `json:"rtt_ns,omitempty"`
	Error     string        `json:"error,omitempty"`
}

// TracePeer describes the far agent.
type TracePeer struct {
	Version        string        `json:"version"`
	Uptime         time.Duration `json:"uptime_ns"`
	ConfigRevision uint64        `json:"config_revision"`
	// Attached is whether it has a stream to a controller.
	Attached bool              `json:"attached"`
	Sessions uint32            `json:"sessions"`
	Clients  uint32            `json:"clients"`
	Drops    map[string]uint64 `json:"drops"`
}
