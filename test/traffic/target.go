package traffic

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"

	"github.com/weftfabric/weft"
)

// target checks what a worker receives. Its endpoint runs one handler at a time.
type target struct {
	run     uint32
	memory  []byte
	violate func(format string, args ...any)

	next   map[uint32]uint32 // by channel: the number that is due
	slots  map[uint32]*slot  // by the sender's run
	names  []string          // of senders, in order of their slots
	opened map[string]int    // by name: how many runs
}

type slot struct {
	offset  int64
	checked uint32 // the number of the last put that was found
}

func newTarget(run uint32, memory []byte, violate func(string, ...any)) *target {
	binary.LittleEndian.PutUint32(memory, run)
	return &target{run: run, memory: memory, violate: violate, next: map[uint32]uint32{}, slots: map[uint32]*slot{}, opened: map[string]int{}}
}

func (t *target) handle(_ context.Context, r *weft.Request) {
	if reply := t.receive(&r.Message); reply != nil {
		_ = r.Reply(&weft.Message{Words: reply}) // The caller sees any failure.
	}
}

func (t *target) receive(m *weft.Message) (reply []uint32) {
	run, channel, number := m.Words[0], m.Words[1], m.Words[2]
	if number != t.next[channel] {
		t.violate("message %d from %v came in place of %d", number, m.From, t.next[channel])
	}
	t.next[channel] = number + 1
	switch m.Type {
	case typeOpen:
		return []uint32{t.run, uint32(t.open(run, string(m.Body)).offset)}
	case typeCheck:
		if s := t.slots[run]; s != nil {
			t.check(s, m.Words[3], m.From)
		}
		return m.Words
	}
	if !bytes.Equal(m.Body, pattern(number)) {
		t.violate("message %d from %v is damaged", number, m.From)
	}
	return nil
}

func (t *target) open(run uint32, name string) *slot {
	if t.slots[run] == nil {
		if t.opened[name]++; t.opened[name] == 1 {
			t.names = append(t.names, name)
		}
		offset := 8 + (slices.Index(t.names, name)*slotsPerName+t.opened[name]%slotsPerName)*slotBytes
		clear(t.memory[offset:][:slotBytes])
		t.slots[run] = &slot{offset: int64(offset)}
	}
	return t.slots[run]
}

// check finds a completed put and wipes it. The next check shows whether it was
// written again.
func (t *target) check(s *slot, number uint32, from *weft.Peer) {
	if number == s.checked {
		return // The reply was lost with its session.
	}
	s.checked = number
	want := pattern(number)
	found := t.memory[putOffset(s.offset, number):][:len(want)]
	if !bytes.Equal(found, want) {
		t.violate("completed put %d from %v is missing", number, from)
	}
	clear(found)
	if before := t.memory[putOffset(s.offset, number-1):][:maxBytes]; bytes.Count(before, []byte{0}) != maxBytes {
		t.violate("completed put %d from %v was written again", number-1, from)
	}
}
