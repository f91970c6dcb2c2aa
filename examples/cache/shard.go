package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/weftfabric/weft"
)

// typeSet is a call whose body is a key and a value, and whose one word is the
// key's length. The reply's body is the shard's run.
const typeSet = 1

func shardName(index int) string { return fmt.Sprint("cache-", index) }

// serveShard is the only writer of its segment, and runs no code for a get.
func serveShard(ctx context.Context, client *weft.Client, index int) error {
	run := uint64(time.Now().UnixNano())
	segment, err := client.Export(ctx, shardName(index), slotsPerShard*slotBytes, weft.Rule(fmt.Sprint("read:uid=", os.Getuid())))
	if err != nil {
		return err
	}
	// Handlers run one at a time, so this needs no lock.
	set := func(_ context.Context, r *weft.Request) {
		if len(r.Words) != 1 || int(r.Words[0]) > len(r.Body) {
			_ = r.Fail(errors.New("a set needs one word, the length of its key"))
			return
		}
		key, value := string(r.Body[:r.Words[0]]), string(r.Body[r.Words[0]:])
		s, err := encode(entry{run, key, value})
		if err != nil {
			_ = r.Fail(err)
			return
		}
		_, offset := locate(key, 1)
		copy(segment.Bytes()[offset:], s[:])
		_ = r.Reply(&weft.Message{Body: binary.LittleEndian.AppendUint64(nil, run)})
	}
	endpoint, err := client.Listen(ctx, shardName(index), &weft.ListenOptions{Handlers: map[uint8]weft.Handler{typeSet: set}})
	if err != nil {
		return err
	}
	fmt.Println("serving", endpoint.Name())
	<-ctx.Done()
	return endpoint.Close()
}
