package uplink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	heartbeatEvery = 500 * time.Millisecond
	// silenceLimit is how long a controller may send nothing before it is left.
	silenceLimit = 5 * time.Second
	// batchItems is the protocol's bound on the items of a batch or a chunk.
	batchItems = 64
	// windowEvents bounds the events that are sent and not yet acknowledged.
	windowEvents = 2 * batchItems
)

var errSilent = fmt.Errorf("the controller sent nothing for %v", silenceLimit)

type stream = weftv1.ControlService_AttachClient

// reattach runs one stream after another until ctx ends.
func (u *Uplink) reattach(ctx context.Context) {
	pause := backoff.ExponentialBackOff{InitialInterval: retryFirst, RandomizationFactor: 0.3, Multiplier: 1.6, MaxInterval: retryCap}
	var logged string
	for {
		began := time.Now()
		err := u.attach(ctx)
		if ctx.Err() != nil {
			return
		}
		u.heedExclusion(err)
		if time.Since(began) > retryCap {
			pause.Reset()
			logged = ""
		}
		if err.Error() != logged {
			logged = err.Error()
			u.config.Log.Warn("no controller; existing sessions go on", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause.NextBackOff()):
		}
	}
}

// attach runs one stream and returns why it ended.
func (u *Uplink) attach(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
	defer func() {
		if !silence.Stop() {
			err = errSilent
		}
	}()

	group, ctx := errgroup.WithContext(ctx)
	s, err := u.client.Attach(ctx)
	if err != nil {
		return err
	}
	welcome, err := u.greet(s, silence)
	if err != nil {
		return err
	}
	u.setAttached(true)
	defer u.setAttached(false)
	u.config.Log.Info("attached to a controller", "node_id", welcome.GetNode().GetId())
	u.deliver(&weftv1.AttachResponse{Body: &weftv1.AttachResponse_Welcome{Welcome: welcome}})

	group.Go(func() error {
		// Send says only io.EOF when the stream has ended; Recv says why.
		if err := u.send(ctx, s, welcome.GetAckedSequence()); !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		for {
			response, err := s.Recv()
			if err != nil {
				return err
			}
			silence.Reset(silenceLimit)
			u.deliver(response)
		}
	})
	return group.Wait()
}

// greet waits for the welcome for as long as the controller sends heartbeats.
func (u *Uplink) greet(s stream, silence *time.Timer) (*weftv1.Welcome, error) {
	hello := &weftv1.AttachRequest_Hello{Hello: u.hello(u.config.Handler.Floor())}
	if err := s.Send(&weftv1.AttachRequest{Body: hello}); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	for {
		response, err := s.Recv()
		if err != nil {
			return nil, err
		}
		silence.Reset(silenceLimit)
		if welcome := response.GetWelcome(); welcome != nil {
			return welcome, nil
		}
		if response.GetHeartbeat() == nil {
			return nil, errors.New("the controller did not begin with a welcome: check its version")
		}
	}
}

func (u *Uplink) setAttached(attached bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.attached = attached; attached {
		u.attachments++
	}
	for _, r := range u.requests {
		r.sent = false
	}
}

func (u *Uplink) deliver(response *weftv1.AttachResponse) {
	u.delivering.Lock()
	defer u.delivering.Unlock()
	handler := u.config.Handler
	switch body := response.GetBody().(type) {
	case *weftv1.AttachResponse_Welcome:
		u.acknowledged(body.Welcome.GetAckedSequence())
		_ = u.use(body.Welcome.GetConfig()) // It has logged the error.
		handler.Welcome(body.Welcome.GetNode())
	case *weftv1.AttachResponse_Ack:
		u.acknowledged(body.Ack.GetSequence())
	case *weftv1.AttachResponse_Grant:
		u.granted(body.Grant)
		handler.Grant(body.Grant)
	case *weftv1.AttachResponse_Refusal:
		if err := u.refused(body.Refusal); err != nil {
			handler.Refuse(body.Refusal.GetPeer(), err)
		}
	case *weftv1.AttachResponse_SessionEnd:
		u.ended(body.SessionEnd)
		handler.End(body.SessionEnd)
	case *weftv1.AttachResponse_Peer:
		handler.Peer(body.Peer)
	case *weftv1.AttachResponse_ConfigStep:
		u.configure(body.ConfigStep)
	case *weftv1.AttachResponse_Revoke:
		handler.Revoke(body.Revoke)
	}
}

func (u *Uplink) acknowledged(sequence uint64) {
	u.mu.Lock()
	u.acked = sequence
	u.backlog.drop(sequence)
	u.mu.Unlock()
	u.wakeSender()
}

// sender is the sending half of one stream.
type sender struct {
	*Uplink
	stream stream
	// sent is the number of the last event that the controller has or will get.
	sent uint64
	// The full state is owed at the start and after each gap. It goes out once
	// the events up to stateAfter have.
	stateOwed  bool
	stateAfter uint64
}

func (u *Uplink) send(ctx context.Context, to stream, acked uint64) error {
	u.mu.Lock()
	s := sender{Uplink: u, stream: to, sent: acked, stateOwed: true, stateAfter: u.backlog.last}
	u.mu.Unlock()
	heartbeat := time.NewTicker(heartbeatEvery)
	defer heartbeat.Stop()
	for {
		if err := s.flush(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-u.wake:
		case <-heartbeat.C:
			if err := to.Send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_Heartbeat{Heartbeat: &weftv1.Heartbeat{}}}); err != nil {
				return err
			}
		}
	}
}

// flush sends the answer to a step, session requests, one batch of events, and
// the state if it is due.
func (s *sender) flush() error {
	if answer := s.answer.Swap(nil); answer != nil {
		if err := s.stream.Send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_ConfigAnswer{ConfigAnswer: answer}}); err != nil {
			return err
		}
	}
	for _, r := range s.unsentRequests() {
		if err := s.stream.Send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_SessionRequest{SessionRequest: r}}); err != nil {
			return err
		}
	}
	if batch := s.nextBatch(); len(batch) > 0 {
		if err := s.stream.Send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_Events{Events: &weftv1.EventBatch{Events: batch}}}); err != nil {
			return err
		}
		s.wakeSender()
	}
	if s.stateOwed && s.sent >= s.stateAfter {
		s.stateOwed = false
		return s.sendState()
	}
	return nil
}

func (s *sender) nextBatch() []*weftv1.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sent >= s.acked+windowEvents {
		return nil
	}
	batch := s.backlog.after(s.sent)
	if len(batch) == 0 {
		return nil
	}
	if batch[0].GetType() == weftv1.EventType_EVENT_TYPE_GAP && !s.stateOwed {
		s.stateOwed, s.stateAfter = true, s.backlog.last
	}
	s.sent = batch[len(batch)-1].GetSequence()
	return batch
}

// sendState sends a state that may be ahead of the events sent so far. Those
// that follow set and remove whole entries, so the directory ends up right.
func (s *sender) sendState() error {
	entries, sessions := s.config.Handler.State()
	var chunks []*weftv1.StateChunk
	for part := range slices.Chunk(sessions, batchItems) {
		chunks = append(chunks, &weftv1.StateChunk{Sessions: part})
	}
	for part := range slices.Chunk(entries, batchItems) {
		chunks = append(chunks, &weftv1.StateChunk{Entries: part})
	}
	for _, chunk := range append(chunks, &weftv1.StateChunk{Last: true}) {
		if err := s.stream.Send(&weftv1.AttachRequest{Body: &weftv1.AttachRequest_State{State: chunk}}); err != nil {
			return err
		}
	}
	return nil
}
