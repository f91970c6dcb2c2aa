package management

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/dataplane/fault"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// A datagram is either answered, once, under its own transaction, or counted.
func FuzzDatagram(f *testing.F) {
	query, _ := proto.Marshal(&weftv1.TraceQuery{Node: "b"})
	for _, class := range []Class{classPing, classInformation, classCounters, classTrace, testClass} {
		f.Add(datagram{kindRequest, class, 9, query}.appendTo(nil))
		f.Add(datagram{kindRequest, class, 9, []byte{0xff}}.appendTo(nil))
		f.Add(datagram{kindAnswer, class, 9, nil}.appendTo(nil))
	}
	f.Add([]byte{format + 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, b []byte) {
		d, ok := parse(b)
		if ok && !bytes.Equal(d.appendTo(nil), b) {
			t.Fatalf("%x was parsed as %+v", b, d)
		}
		synctest.Test(t, func(t *testing.T) {
			s, replies := start(t, &pipeAgent{}), make(chan []byte, 2)
			s.exchange.Receive("b", b, func(reply []byte) { replies <- bytes.Clone(reply) })
			time.Sleep(time.Second)
			if drops := s.exchange.Drops(); !ok || d.kind != kindRequest {
				if len(replies) > 0 || drops.Late+drops.Malformed != 1 {
					t.Errorf("%d replies, and %+v", len(replies), drops)
				}
			} else if reply, ok := parse(<-replies); !ok || len(replies) > 0 || reply.kind == kindRequest || reply.class != d.class || reply.transaction != d.transaction {
				t.Errorf("%+v was answered with %+v", d, reply)
			}
		})
	})
}

func framed(datagram []byte) []byte {
	return append(binary.LittleEndian.AppendUint16(nil, uint16(len(datagram))), datagram...)
}

// A line yields every datagram before the first that is cut short or too long.
func FuzzLine(f *testing.F) {
	f.Add(slices.Concat(framed([]byte("one")), framed(nil), framed([]byte("three"))[:4]))
	f.Add(slices.Concat(framed(make([]byte, maxDatagramBytes)), framed(make([]byte, maxDatagramBytes+1)), framed(nil)))
	f.Fuzz(func(t *testing.T, b []byte) {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			defer near.Close()
			go func() { _, _ = far.Write(b) }()
			var got []byte
			readLine("b", near, lineIdle, func(_ string, datagram []byte, _ func([]byte)) { got = append(got, framed(datagram)...) })
			rest, ok := bytes.CutPrefix(b, got)
			if !ok || len(rest) >= lengthBytes && int(binary.LittleEndian.Uint16(rest)) <= min(maxDatagramBytes, len(rest)-lengthBytes) {
				t.Errorf("%x was read as %x", b, got)
			}
		})
	})
}

// Whatever bodies a node answers with, a trace ends, and errors name that node.
func FuzzAnswers(f *testing.F) {
	for _, answer := range []proto.Message{
		&weftv1.Counters{NextPeer: "for ever"},
		&weftv1.TraceAnswer{Paths: []*weftv1.PathStatus{{To: "a", Up: true}}},
		&weftv1.NodeInformation{Version: "v1"},
	} {
		b, _ := proto.Marshal(answer)
		f.Add(b)
	}
	f.Add([]byte{0xff})
	f.Fuzz(func(t *testing.T, body []byte) {
		synctest.Test(t, func(t *testing.T) {
			far := &Service{exchange: newExchange(nil)}
			for _, class := range []Class{classPing, classInformation, classCounters, classTrace} {
				bind(t, far.exchange, class, func(context.Context, string, []byte) ([]byte, error) { return body, nil })
			}
			s := start(t, &pipeAgent{far: far, relays: []string{"r"}})
			if trace, err := s.Trace(t.Context(), "b"); err != nil || len(trace.Paths) != 2 {
				t.Errorf("the trace is %+v: %v", trace, err)
			}
			if _, err := s.Counters(t.Context(), "b"); err != nil && fault.From(err).Node != "b" {
				t.Errorf("the counters failed with %#v", err)
			}
		})
	})
}
