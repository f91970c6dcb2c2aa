package uplink

// Stats is the state of the uplink.
type Stats struct {
	Attached bool
	// Attachments counts the streams that a controller has admitted.
	Attachments uint64
	// Backlog is how many events no controller has acknowledged, and Dropped how
	// many have been pushed out of it.
	Backlog int
	Dropped uint64
}

// Stats returns the present state.
func (u *Uplink) Stats() Stats {
	u.mu.Lock()
	defer u.mu.Unlock()
	return Stats{Attached: u.attached, Attachments: u.attachments, Backlog: len(u.backlog.events), Dropped: u.backlog.overflowed}
}
