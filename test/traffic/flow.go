package traffic

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/weftfabric/weft"
)

const (
	messagesPerRound = 12
	roundPause       = 40 * time.Millisecond
	connectPause     = 100 * time.Millisecond
	// hangAfter is longer than any run of faults that a test injects.
	hangAfter = 50 * time.Second
)

// errChanged means that the target or the session changed during a connect.
var errChanged = errors.New("the channel and the import lead to different runs or epochs")

// flow sends from one worker to another, over one connection after another.
type flow struct {
	*worker
	target   string // node/name
	progress Progress
	ended    error // of the last connection

	// These hold for as long as the target's run does.
	targetRun uint32
	slot      int64
	put       uint32 // the last that completed
	sum       uint64 // the counter, as last seen
	unsure    uint64 // adds since then that may have happened

	channel    *weft.Channel
	segment    *weft.Import
	id, number uint32
}

func (f *flow) keepSending() {
	for {
		err := f.bounded(f.connect)
		if err == nil {
			for ; err == nil; err = f.bounded(f.round) {
				f.say(report{Target: f.target, Progress: f.progress})
				time.Sleep(roundPause)
			}
			f.ended = err
			f.progress.Ends++
		}
		f.progress.LastError = err.Error()
		f.say(report{Target: f.target, Progress: f.progress})
		f.disconnect()
		time.Sleep(connectPause)
	}
}

func (f *flow) bounded(step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), hangAfter)
	defer cancel()
	err := step(ctx)
	if _, typed := errors.AsType[*weft.Error](err); ctx.Err() != nil {
		f.violate("a call to %s hung for %v: %v", f.target, hangAfter, err)
	} else if err != nil && !typed && !errors.Is(err, errChanged) {
		f.violate("to %s: %v", f.target, err)
	}
	return err
}

func (f *flow) disconnect() {
	if f.channel != nil {
		f.channel.Close()
	}
	if f.segment != nil {
		f.segment.Close()
	}
	f.channel, f.segment = nil, nil
}

func (f *flow) connect(ctx context.Context) (err error) {
	if f.channel, err = f.client.Dial(ctx, f.target, nil); err != nil {
		return err
	}
	if f.segment, err = f.client.Import(ctx, f.target, nil); err != nil {
		return err
	}
	f.id, f.number = rand.Uint32(), 0
	var reply weft.Message
	if err := f.channel.Call(ctx, f.message(typeOpen, []byte(f.name)), &reply); err != nil {
		return err
	}
	run, err := f.segment.Uint32(0).Load(ctx)
	if err != nil {
		return err
	}
	epoch := f.channel.Epoch()
	if run != reply.Words[0] || epoch != f.segment.Epoch() {
		return errChanged
	}
	// Only the end of its target or of its session may end a connection.
	switch sessionEnded := errors.Is(f.ended, weft.ErrSessionEnded); {
	case run != f.targetRun:
		f.targetRun, f.slot, f.put, f.sum, f.unsure = run, int64(reply.Words[1]), 0, 0, 0
	case !sessionEnded || epoch <= f.progress.Epoch:
		f.violate("%s lived on, and the epoch went from %d to %d, but the connection ended: %v", f.target, f.progress.Epoch, epoch, f.ended)
	}
	f.progress.Epoch = epoch
	return nil
}

func (f *flow) message(typ uint32, body []byte, more ...uint32) *weft.Message {
	m := &weft.Message{Type: typ, Words: append([]uint32{f.run, f.id, f.number}, more...), Body: body}
	f.number++
	return m
}

// round begins with the check of the round before, which may have been in
// another session.
func (f *flow) round(ctx context.Context) error {
	if err := f.check(ctx); err != nil {
		return err
	}
	for range messagesPerRound {
		if err := f.channel.Send(ctx, f.message(typeData, pattern(f.number))); err != nil {
			return err
		}
	}
	if err := f.add(ctx); err != nil {
		return err
	}
	if err := f.segment.Put(ctx, pattern(f.put+1), putOffset(f.slot, f.put+1)); err != nil {
		return err
	}
	f.put++
	f.progress.Rounds++
	return nil
}

func (f *flow) add(ctx context.Context) error {
	sum, err := f.segment.Uint64(f.slot).Add(ctx, 1)
	if err != nil {
		if failure, typed := errors.AsType[*weft.Error](err); typed && failure.Uncertain {
			f.unsure++
		}
		return err
	}
	if sum <= f.sum || sum > f.sum+f.unsure+1 {
		f.violate("an add at %s took the counter from %d to %d, after %d uncertain ones", f.target, f.sum, sum, f.unsure)
	}
	f.sum, f.unsure = sum, 0
	return nil
}

// check has the target look for the last put. Since the call is numbered too, it
// also shows that every message before it has arrived.
func (f *flow) check(ctx context.Context) error {
	var reply weft.Message
	request := f.message(typeCheck, nil, f.put)
	if err := f.channel.Call(ctx, request, &reply); err != nil {
		return err
	}
	if !slices.Equal(reply.Words, request.Words) {
		return fmt.Errorf("call %v got the reply to %v", request.Words, reply.Words)
	}
	return nil
}
