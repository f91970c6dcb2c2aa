package main

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc64"
)

// A shard's segment is an array of slots, and a key has one place in it. A slot
// that was never written is all zeros, which is valid and holds no key.
//
//	 0  checksum      u64  of the rest of the slot
//	 8  run           u64  when the shard's process started, in Unix nanoseconds
//	16  key length    u16
//	18  value length  u16
//	20  key, value, zeros
//
// A get copies bytes in no promised order while the shard may be writing them,
// so a version number at each end would not show every torn read. A checksum does.
const (
	slotBytes     = 1024
	slotsPerShard = 4096

	runOffset         = 8
	keyLengthOffset   = 16
	valueLengthOffset = 18
	keyOffset         = 20
)

type slot [slotBytes]byte

type entry struct {
	run        uint64
	key, value string
}

var (
	errTorn  = errors.New("the slot was read while it was being written")
	crcTable = crc64.MakeTable(crc64.ECMA)
	// emptySum is folded into each checksum, to make that of an empty slot zero.
	emptySum = crc64.Checksum(make([]byte, slotBytes-runOffset), crcTable)
)

// locate returns the key's shard, and its slot's offset in that shard's segment.
func locate(key string, shards int) (shard int, offset int64) {
	hash := sha256.Sum256([]byte(key))
	return int(binary.LittleEndian.Uint32(hash[:]) % uint32(shards)), int64(binary.LittleEndian.Uint32(hash[4:])%slotsPerShard) * slotBytes
}

func (s *slot) checksum() uint64 { return crc64.Checksum(s[runOffset:], crcTable) ^ emptySum }

func encode(e entry) (s slot, err error) {
	if e.key == "" || len(e.key)+len(e.value) > slotBytes-keyOffset {
		return s, fmt.Errorf("a key needs at least 1 byte, and may have %d together with its value", slotBytes-keyOffset)
	}
	binary.LittleEndian.PutUint64(s[runOffset:], e.run)
	binary.LittleEndian.PutUint16(s[keyLengthOffset:], uint16(len(e.key)))
	binary.LittleEndian.PutUint16(s[valueLengthOffset:], uint16(len(e.value)))
	copy(s[keyOffset:], e.key+e.value)
	binary.LittleEndian.PutUint64(s[:], s.checksum())
	return s, nil
}

func (s *slot) decode() (entry, error) {
	keyEnd := keyOffset + int(binary.LittleEndian.Uint16(s[keyLengthOffset:]))
	valueEnd := keyEnd + int(binary.LittleEndian.Uint16(s[valueLengthOffset:]))
	if binary.LittleEndian.Uint64(s[:]) != s.checksum() || valueEnd > slotBytes {
		return entry{}, errTorn
	}
	return entry{binary.LittleEndian.Uint64(s[runOffset:]), string(s[keyOffset:keyEnd]), string(s[keyEnd:valueEnd])}, nil
}
