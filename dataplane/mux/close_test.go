package mux

import (
	"context"
	"errors"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/tcp/tcptest"
	"github.com/weftfabric/weft/dataplane/wire"
)

type holdings struct{ descriptors, mappings int }

func held(t *testing.T) holdings {
	descriptors, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	check(t, err)
	return holdings{len(descriptors), strings.Count(string(maps), "memfd:weft-")}
}

// startOpen opens a channel that the peer never answers.
func (p *pair) startOpen(ctx context.Context) <-chan error {
	_, agents := ports(p.tb, shallow)
	streams := p.far.Stats().Streams
	opened := make(chan error, 1)
	go func() {
		_, err := p.near.OpenChannel(ctx, []byte("wait"), agents)
		opened <- err
	}()
	eventually(p.tb, "the open arrived", func() bool { return p.far.Stats().Streams > streams })
	return opened
}

// It counts what the whole process holds, so it cannot run in parallel.
func TestCloseLetsGoOfEverything(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // finalizers would hide leaks
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for _, kind := range []link.Kind{link.Unix, link.TCP, link.TLS} {
		before := held(t)
		near, far := tcptest.Pair(t, kind)
		p := newPair(t)
		p.attach(near, far)

		// The test lets go only of what applications hold. The rest is up to Close.
		dialer, acceptor := p.channel(shallow)
		check(t, dialer.Tx(port.Control).Resize(128))
		p.far.read(acceptor, port.Control)
		p.stall(dialer)
		mem, file, err := shm.Create("segment", bufferBytes)
		check(t, err)
		busy, _ := p.serve(mem, true)
		paused, served := p.serve(mem, true)
		served.Pause()
		check(t, errors.Join(busy.Share(bufferID, file), paused.Share(bufferID, file), file.Close()))
		paused.postBulk(wire.PutShared)
		p.far.await("a put waits", func() bool { return served.backlog.len() > 0 })
		busy.post(get(0, 8))
		busy.done()

		p.near.Close(nil)
		p.far.Close(nil)
		mem.Release()
		for _, application := range []*port.Port{dialer, acceptor, busy.Port, paused.Port} {
			wantCode(t, p.near.ended(application), fault.SessionEnded)
			application.Release()
		}
		eventually(t, "all was let go", func() bool {
			now := held(t)
			return now.descriptors <= before.descriptors && now.mappings <= before.mappings
		})
	}
}

func TestCloseReachesThePeerAndEveryCaller(t *testing.T) {
	t.Parallel()
	p := connected(t, link.TLS)
	dialer, acceptor := p.channel(shallow)
	opened := p.startOpen(t.Context())
	p.far.Close(fault.New(fault.SessionEnded, "the operator said so"))

	_, agents := ports(t, shallow)
	waiting := fault.From(receive(p.near, opened))
	_, later := p.near.OpenChannel(t.Context(), nil, agents)
	for _, err := range []*fault.Error{waiting, fault.From(later), p.near.Err(), p.near.ended(dialer)} {
		if wantCode(t, err, fault.SessionEnded); err.Error() != "node far: the operator said so" {
			t.Errorf("got %v", err)
		}
	}
	wantCode(t, p.far.ended(acceptor), fault.SessionEnded)

	late, _ := tcptest.Pair(t, link.Unix)
	p.near.Attach(late)
	if _, err := late.Write([][]byte{{0}}); err == nil {
		t.Error("an ended session left a new link open")
	}
}

func TestARefusedOrAbandonedOpenLeavesNothing(t *testing.T) {
	t.Parallel()
	p := connected(t, link.Unix)
	ctx, cancel := context.WithCancel(t.Context())
	opened := p.startOpen(ctx)
	if cancel(); !errors.Is(receive(p.near, opened), context.Canceled) {
		t.Error("the open did not end with its context")
	}
	_, agents := ports(t, port.Geometry{1 << 15, 1 << 15, 64})
	_, err := p.near.OpenChannel(t.Context(), nil, agents)
	wantCode(t, fault.From(err), fault.Refused)
	_, err = p.near.OpenChannel(t.Context(), make([]byte, maxRequestBytes+1), agents)
	wantCode(t, fault.From(err), fault.TooLarge)
	if agents.Err() != nil {
		t.Errorf("a failed open ended its port: %v", agents.Err())
	}
	for _, a := range []*agent{p.near, p.far} {
		a.await("the streams are gone", func() bool { return len(a.streams) == 0 && a.accepting == 0 })
	}
}

func TestAChannelEndsWhenBothEndsCloseWithFullLanes(t *testing.T) {
	t.Parallel()
	p := connected(t, link.Unix)
	dialer, acceptor := p.channel(shallow)
	p.stall(dialer)
	for tx, n := acceptor.Tx(port.Replies), 0; n < 100 && tx.Wait(p.far.hang, 0); n++ {
		tx.TryWrite(1, 0, nil)
	}
	dialer.Close(errOver)
	acceptor.Close(errOver)
	eventually(t, "the channel is gone", func() bool { return p.near.Stats().Streams+p.far.Stats().Streams == 0 })
}
