package mux

import (
	"bytes"
	"slices"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/tcp/tcptest"
)

// A fake is a peer that writes whatever bytes the test likes to a real agent. It
// acknowledges nothing.
type fake struct {
	agent      *agent
	link       link.Link
	unread     []byte
	lastOpened streamID
	woken      chan struct{}
}

// newMuteFake returns a fake that has not greeted its agent.
func newMuteFake(tb testing.TB) *fake {
	mine, theirs := tcptest.Pair(tb, link.Unix)
	f := &fake{agent: newAgent(tb, "fake"), link: mine, lastOpened: 1, woken: make(chan struct{}, 1)}
	f.agent.Attach(newCable(mine, theirs, true).far)
	f.agent.call(func() { f.agent.returnTime = 0 }) // a fake returns no key
	f.take(greetingBytes)
	return f
}

func newFake(tb testing.TB) *fake {
	f := newMuteFake(tb)
	f.send(greeting(0))
	return f
}

func greeting(received uint64) []byte {
	b := make([]byte, greetingBytes)
	putGreeting(b, received)
	return b
}

func frame(kind frameKind, lane port.Lane, id streamID, payload ...[]byte) []byte {
	b := append(make([]byte, headerBytes), slices.Concat(payload...)...)
	header{kind: kind, lane: lane, stream: id, length: len(b) - headerBytes}.put(b)
	return b
}

func opFrame(id streamID, o operation) []byte {
	b := make([]byte, opBytes)
	o.put(b)
	return frame(frameOp, 0, id, b)
}

func keyFrame(id streamID, k key) []byte {
	b := make([]byte, keyBytes)
	k.put(b)
	return frame(frameKey, 0, id, b)
}

func record(kind ring.Kind, body []byte) []byte {
	b := make([]byte, recordHeaderBytes+len(body))
	putRecord(b, kind, 0, body)
	return b
}

func u32(n uint32) []byte { return le.AppendUint32(nil, n) }
func u64(n uint64) []byte { return le.AppendUint64(nil, n) }

func (f *fake) wait(when link.Interest) {
	f.agent.tb.Helper()
	check(f.agent.tb, f.link.Notify(when, func() {
		select {
		case f.woken <- struct{}{}:
		default:
		}
	}))
	receive(f.agent, f.woken)
}

// send writes the bytes, or as many as the agent takes before it hangs up.
func (f *fake) send(pieces ...[]byte) {
	for b := slices.Concat(pieces...); len(b) > 0; {
		n, err := f.link.Write([][]byte{b})
		if err != nil {
			return
		}
		if b = b[n:]; n == 0 {
			f.wait(link.Writable)
		}
	}
}

func (f *fake) take(n int) []byte {
	f.agent.tb.Helper()
	for len(f.unread) < n {
		f.unread = slices.Grow(f.unread, n)
		got, err := f.link.Read([][]byte{f.unread[len(f.unread):n]})
		if err != nil {
			f.agent.tb.Fatalf("the link ended with %v, and the session with %v", err, f.agent.Err())
		}
		if f.unread = f.unread[:len(f.unread)+got]; got == 0 {
			f.wait(link.Readable)
		}
	}
	b := f.unread
	f.unread = nil
	return b
}

// next returns the agent's next frame that is not an ack or about its keys.
func (f *fake) next() (header, []byte) {
	f.agent.tb.Helper()
	for {
		h, ok := parseHeader(f.take(headerBytes))
		if !ok {
			f.agent.tb.Fatalf("the agent sent the malformed header %+v", h)
		}
		if payload := f.take(h.length); h.kind != frameAck && h.kind != frameKey && h.kind != frameWithdrawn {
			return h, payload
		}
	}
}

func (f *fake) expect(kind frameKind) []byte {
	f.agent.tb.Helper()
	h, payload := f.next()
	if h.kind != kind {
		f.agent.tb.Fatalf("got a frame of kind %d with %.100q, want kind %d", h.kind, payload, kind)
	}
	return payload
}

func (f *fake) expectFault(kind frameKind) *fault.Error {
	f.agent.tb.Helper()
	return fault.Parse(f.expect(kind))
}

// settle returns once the agent has acted on all that was sent, and checks that
// it had no answer to any of it.
func (f *fake) settle() {
	f.agent.tb.Helper()
	f.openImport(nil, false)
}

// openImport imports mem, or leaves the import paused if that is nil.
func (f *fake) openImport(mem *shm.Region, writable bool) (streamID, *Served) {
	f.agent.tb.Helper()
	f.lastOpened += 2
	f.send(frame(frameOpenImport, 0, f.lastOpened))
	f.expect(frameAccept)
	s := receive(f.agent, f.agent.imports)
	if mem != nil {
		s.Serve(mem, writable)
	}
	return f.lastOpened, s
}

func (f *fake) openChannel() (streamID, *port.Port) {
	f.agent.tb.Helper()
	f.lastOpened += 2
	f.send(frame(frameOpenChannel, 0, f.lastOpened, appendGeometry(nil, shallow)))
	f.expect(frameAccept)
	return f.lastOpened, f.agent.accepted()
}

// export has the agent import from the fake.
func (f *fake) export() (streamID, *client) {
	f.agent.tb.Helper()
	c, agents := newClient(f.agent)
	opened := make(chan error, 1)
	go func() {
		_, err := f.agent.OpenImport(f.agent.tb.Context(), nil, agents)
		opened <- err
	}()
	h, _ := f.next()
	f.send(frame(frameAccept, 0, h.stream))
	check(f.agent.tb, receive(f.agent, opened))
	return h.stream, c
}

// The streams of a scene, by the fake's ids.
const (
	sceneExport   streamID = 2 // the agent's client waits for a get of sceneGetBytes
	sceneChannel  streamID = 3
	sceneReadOnly streamID = 5
	sceneWritable streamID = 7
	scenePaused   streamID = 9
	sceneNext     streamID = 11

	sceneBytes    = 64 << 10
	sceneGetBytes = 100
)

// A scene is a fake with a stream of every kind.
type scene struct {
	*fake
	client   *client
	channel  *port.Port
	served   []*Served
	readOnly *shm.Region
}

func newScene(tb testing.TB) *scene {
	s := &scene{fake: newFake(tb), readOnly: segment(tb, 1, sceneBytes)}
	_, s.client = s.export()
	s.client.post(get(0, sceneGetBytes))
	s.expect(frameOp)
	_, s.channel = s.openChannel()
	for i, mem := range []*shm.Region{s.readOnly, segment(tb, 2, sceneBytes), nil} {
		_, served := s.openImport(mem, i > 0)
		s.served = append(s.served, served)
	}
	return s
}

// checkEnded checks that every stream has ended, and the read-only memory is as it was.
func (s *scene) checkEnded() {
	s.agent.tb.Helper()
	receive(s.agent, s.client.Done())
	receive(s.agent, s.channel.Done())
	for _, served := range s.served {
		receive(s.agent, served.Done())
	}
	if !bytes.Equal(s.readOnly.Bytes(), noise(1, sceneBytes)) {
		s.agent.tb.Error("the read-only segment has changed")
	}
}
