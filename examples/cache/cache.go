package main

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/weftfabric/weft"
)

// maxReads is how often a get reads a slot that is torn, before it is a miss.
const maxReads = 8

// cache is one goroutine's view of all the shards. A get returns a miss or a
// whole value that was set for its key, never one older than this view's last
// successful set of it. Its handles end with the client.
type cache struct {
	shards []shard
	// torn counts the reads that overlapped a write.
	torn int
}

type shard struct {
	memory *weft.Reconnecting[*weft.Import]
	sets   *weft.Reconnecting[*weft.Channel]
	// run is the newest that has taken a set from this view. The two handles learn
	// of a restart separately, so for a moment memory may still show an older one.
	// Hosts' clocks must agree to within the time that a shard takes to move.
	run uint64
}

// openCache names no nodes, so a shard may come back on any.
func openCache(ctx context.Context, client *weft.Client, shards int) (*cache, error) {
	c := &cache{shards: make([]shard, shards)}
	for i := range c.shards {
		memory, err := client.ImportReconnecting(ctx, shardName(i), &weft.ImportOptions{Wait: true})
		if err != nil {
			return nil, fmt.Errorf("waiting for shard %d: %w", i, err)
		}
		sets, err := client.DialReconnecting(ctx, shardName(i), &weft.DialOptions{Wait: true})
		if err != nil {
			return nil, fmt.Errorf("waiting for shard %d: %w", i, err)
		}
		c.shards[i] = shard{memory: memory, sets: sets}
	}
	return c, nil
}

// get waits for a shard that is away, until ctx ends.
func (c *cache) get(ctx context.Context, key string) (value string, found bool, err error) {
	index, offset := locate(key, len(c.shards))
	shard := &c.shards[index]
	for range maxReads {
		var s slot
		var lost bool
		err := shard.memory.Do(ctx, func(m *weft.Import, _ uint64) error {
			err := m.Get(ctx, s[:], offset)
			lost = err != nil && m.Err() != nil
			return err
		})
		if lost {
			continue // a get changes nothing, so it is safe to repeat
		}
		if err != nil {
			return "", false, err
		}
		switch e, err := s.decode(); {
		case err != nil:
			c.torn++
		case e.key == key && key != "" && e.run >= shard.run:
			return e.value, true, nil
		default:
			return "", false, nil
		}
	}
	return "", false, nil
}

// set is not repeated when it fails. It may have happened, and a second one could
// then undo a later set by somebody else.
func (c *cache) set(ctx context.Context, key, value string) error {
	index, _ := locate(key, len(c.shards))
	shard := &c.shards[index]
	return shard.sets.Do(ctx, func(channel *weft.Channel, _ uint64) error {
		var reply weft.Message
		if err := channel.Call(ctx, &weft.Message{Type: typeSet, Words: []uint32{uint32(len(key))}, Body: []byte(key + value)}, &reply); err != nil {
			return err
		}
		if _, err := binary.Decode(reply.Body, binary.LittleEndian, &shard.run); err != nil {
			return fmt.Errorf("%s does not answer as a shard: %w", shardName(index), err)
		}
		return nil
	})
}
