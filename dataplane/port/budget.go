package port

// Cost is memory that a process holds on somebody's behalf.
type Cost struct {
	// Allocated is bytes that this process made, and Mapped those of another.
	Allocated, Mapped int64
	Mappings          int64
}

// Budget is asked before memory is held, and told when it no longer is. Its
// methods do not block, and are safe for concurrent use.
type Budget interface {
	// Take returns a *fault.Error if there is no room.
	Take(Cost) error
	Give(Cost)
	// Close gives back whatever is left. Later calls count nothing.
	Close()
}

// unlimited is the Budget that refuses nothing.
type unlimited struct{}

// Take always succeeds.
func (unlimited) Take(Cost) error { return nil }

// Give does nothing.
func (unlimited) Give(Cost) {}

// Close does nothing.
func (unlimited) Close() {}

func mappedCost(bytes int64) Cost { return Cost{Mapped: bytes, Mappings: 1} }

func allocatedCost(bytes int64) Cost { return Cost{Allocated: bytes, Mappings: 1} }
