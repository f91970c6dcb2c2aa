package mux

import (
	"bytes"
	"testing"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/tcp/tcptest"
)

func TestOnlyItsOwnPongEndsAMeasurement(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	f.settle()
	first, second := f.agent.MeasureRoundTrip(), f.agent.MeasureRoundTrip()
	number := le.Uint64(f.expect(framePing))

	f.send(frame(framePong, 0, 0, u64(number+1)), frame(framePing, 0, 0, u64(7)))
	if got := f.expect(framePong); !bytes.Equal(got, u64(7)) {
		t.Errorf("a ping of 7 got the pong %v", got)
	}
	if got := f.agent.Stats().RoundTrip; got != 0 {
		t.Errorf("the wrong pong gave a round trip of %v", got)
	}

	f.send(frame(framePong, 0, 0, u64(number)))
	receive(f.agent, first)
	receive(f.agent, second)
	if f.agent.Stats().RoundTrip <= 0 {
		t.Error("the right pong gave no round trip")
	}

	unanswered := f.agent.MeasureRoundTrip()
	_, next := tcptest.Pair(t, link.Unix)
	f.agent.Attach(next)
	receive(f.agent, unanswered)
	if got := f.agent.Stats().RoundTrip; got != 0 {
		t.Errorf("a new link has the last one's round trip, %v", got)
	}
}
