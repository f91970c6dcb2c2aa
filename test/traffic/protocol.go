// Package traffic is a load that checks itself, for tests that inject faults.
//
// Each worker is a process with an endpoint and a segment, and has a flow to
// every other worker. A round of a flow is numbered messages, an atomic add, a
// put, and a call in which the target looks for that put in its own memory.
//
// It is not API.
package traffic

import (
	"encoding/binary"
	"math/rand/v2"
)

// The types of message. The words of each begin with the sender's run, the
// channel's id and the message's number in that channel.
const (
	// typeData has pattern(number) as its body.
	typeData = iota + 1
	// typeOpen has the sender's name as its body. The reply is the target's run
	// and the offset of the sender's slot.
	typeOpen
	// typeCheck has a fourth word, the number of the last completed put. The reply
	// repeats the words.
	typeCheck
)

// A segment is its owner's run, then slots. Each run of a sender has a slot:
//
//	0            u64  the counter
//	8            puts with even numbers
//	8+maxBytes   puts with odd numbers
//
// Puts alternate, so one that fails half-way leaves the last completed one whole.
const (
	maxBytes     = 96 << 10
	slotBytes    = 8 + 2*maxBytes
	slotsPerName = 4 // so that the last writes of a killed run harm no later one
	maxWorkers   = 8
	segmentBytes = 8 + maxWorkers*slotsPerName*slotBytes
)

func putOffset(slot int64, number uint32) int64 { return slot + 8 + int64(number%2)*maxBytes }

// pattern returns the bytes that go with a number. Most are short.
func pattern(number uint32) []byte {
	var seed [32]byte
	binary.LittleEndian.PutUint32(seed[:], number)
	source := rand.NewChaCha8(seed)
	longest := uint64(512)
	if number%7 == 0 {
		longest = maxBytes
	}
	p := make([]byte, 8+source.Uint64()%(longest-8))
	_, _ = source.Read(p) // never fails
	return p
}

// Progress is what one run of a worker has done on one flow.
type Progress struct {
	// Rounds counts the rounds that were completed.
	Rounds int
	// Ends counts the connections that failed.
	Ends int
	// Epoch is that of the latest connection.
	Epoch uint64
	// LastError is why the latest connection, or attempt at one, failed.
	LastError string
}

// report is a line of a worker's output: a broken guarantee, or news of a flow.
type report struct {
	Violation string
	Target    string
	Progress  Progress
}
