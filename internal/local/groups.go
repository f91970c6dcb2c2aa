package local

// MaxGroupSize is the most members that a group may have.
const MaxGroupSize = 1024

// Join asks for a place in a group.
type Join struct {
	Size uint32 `json:"size"`
	// Rank is nil for the lowest that nobody asks for.
	Rank   *uint32 `json:"rank,omitempty"`
	Member Member  `json:"member"`
}

// Member is a client in a group. Its names are on its node.
type Member struct {
	// Node is set by the controller.
	Node string `json:"node,omitempty"`
	// Barrier is the endpoint that takes the member's barrier messages. Its name
	// is random, and tells a repeated Join from another client's.
	Barrier     string `json:"barrier"`
	Endpoint    string `json:"endpoint,omitempty"`
	Segment     string `json:"segment,omitempty"`
	SegmentSize int64  `json:"segment_size,omitempty"`
}

// Roster is a group that is full.
type Roster struct {
	// ID is random and not zero. It tells the group from others of its name.
	ID uint64 `json:"id"`
	// Members are in order of rank.
	Members []Member `json:"members"`
}

// Selector picks the nodes that have all of Labels and Is, and none of Not.
type Selector struct {
	Labels map[string]string `json:"labels,omitempty"`
	Is     Traits            `json:"is,omitempty"`
	Not    Traits            `json:"not,omitempty"`
}

// Traits is a set of bits. Package weft documents each beside its exported twin.
type Traits uint32

// The traits.
const (
	Self Traits = 1 << iota
	Neighbour
	Origin
	Compute
	Up

	AllTraits = Self | Neighbour | Origin | Compute | Up
)
