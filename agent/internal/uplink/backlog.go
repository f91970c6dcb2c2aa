package uplink

import weftv1 "github.com/weftfabric/weft/proto/weft/v1"

// backlog holds the newest events that no controller has acknowledged.
type backlog struct {
	limit int
	// events have consecutive sequence numbers that end with last.
	events []*weftv1.Event
	last   uint64
	// overflowed counts the events that went for want of room.
	overflowed uint64
}

func (b *backlog) add(event *weftv1.Event) {
	b.last++
	event.Sequence = b.last
	b.events = append(b.events, event)
	if len(b.events) > b.limit {
		b.drop(b.dropped() + 1)
		b.overflowed++
	}
}

// dropped returns the number of the newest event that is no longer held.
func (b *backlog) dropped() uint64 { return b.last - uint64(len(b.events)) }

// drop forgets the events up to a number.
func (b *backlog) drop(sequence uint64) {
	if sequence > b.dropped() {
		n := min(sequence, b.last) - b.dropped()
		clear(b.events[:n])
		b.events = b.events[n:]
	}
}

// after returns the next batch for a controller that has the events up to a
// number. It starts with a gap if the next event is no longer held.
func (b *backlog) after(sequence uint64) []*weftv1.Event {
	var batch []*weftv1.Event
	if dropped := b.dropped(); sequence < dropped {
		batch = append(batch, &weftv1.Event{Type: weftv1.EventType_EVENT_TYPE_GAP, Sequence: dropped, Lost: dropped - sequence})
		sequence = dropped
	}
	held := b.events[min(sequence, b.last)-b.dropped():]
	return append(batch, held[:min(len(held), batchItems-len(batch))]...)
}
