package formats_test

import (
	"bytes"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/tcp/tcptest"
	"github.com/weftfabric/weft/internal/must"
)

// pagePeer talks to a real session with nothing but the numbers on the page.
type pagePeer struct {
	t     *testing.T
	doc   string
	link  link.Link
	woken chan struct{}

	// What the real end serves.
	segment *shm.Region
	ports   chan *port.Port
}

func newPagePeer(t *testing.T) *pagePeer {
	mine, theirs := tcptest.Pair(t, link.Unix)
	segment, file, err := shm.Create("segment", 4096)
	_ = must.Get(file, err).Close()
	p := &pagePeer{t: t, doc: page(t, "link.md"), link: mine, woken: make(chan struct{}, 1), segment: segment, ports: make(chan *port.Port, 1)}
	session := mux.New(mux.Config{Acceptor: p})
	t.Cleanup(func() {
		session.Close(nil)
		segment.Release()
	})
	session.Attach(theirs)

	greeting := make([]byte, stated(t, p.doc, `begins each link with (\d+) bytes`))
	copy(greeting[p.at("magic"):], "WMUX")
	le.PutUint32(greeting[p.at("version"):], uint32(stated(t, p.doc, "`version` \\| u32: (\\d+)")))
	p.write(greeting)
	if got := p.read(len(greeting)); !bytes.Equal(got, greeting) {
		t.Fatalf("the greeting is %v, and the page says %v", got, greeting)
	}
	return p
}

func (p *pagePeer) AcceptChannel(_ context.Context, request []byte, g port.Geometry) (*port.Port, []byte, error) {
	dialer, acceptor, err := port.Pair(g)
	p.ports <- acceptor
	return dialer, request, err
}

func (p *pagePeer) AcceptImport(_ context.Context, request []byte, s *mux.Served) ([]byte, error) {
	s.Serve(p.segment, true)
	return request, nil
}

// at returns a field's offset or a frame's kind.
func (p *pagePeer) at(name string) int { return numbered(p.t, p.doc, name) }

// write takes no more than an empty socket holds.
func (p *pagePeer) write(b []byte) {
	if n := must.Get(p.link.Write([][]byte{b})); n != len(b) {
		p.t.Fatalf("the link took %d bytes of %d", n, len(b))
	}
}

func (p *pagePeer) read(n int) []byte {
	b := make([]byte, n)
	for rest := b; ; {
		if rest = rest[must.Get(p.link.Read([][]byte{rest})):]; len(rest) == 0 {
			return b
		}
		must.OK(p.t, p.link.Notify(link.Readable, func() {
			select {
			case p.woken <- struct{}{}:
			default:
			}
		}))
		select {
		case <-p.woken:
		case <-time.After(time.Minute):
			p.t.Fatal("the session has fallen silent")
		}
	}
}

// A route is a stream, by this end's id, and a lane of it.
type route struct {
	stream uint64
	lane   byte
}

func (p *pagePeer) send(kind string, to route, parts ...[]byte) {
	header, payload := make([]byte, p.at("payload")), slices.Concat(parts...)
	header[p.at("kind")], header[p.at("lane")] = byte(p.at(kind)), to.lane
	le.PutUint32(header[p.at("length"):], uint32(len(payload)))
	le.PutUint64(header[p.at("stream"):], to.stream)
	p.write(append(header, payload...))
}

// expect returns the payload of the next frame that is no ack.
func (p *pagePeer) expect(kind string, from route) []byte {
	p.t.Helper()
	for {
		header := p.read(p.at("payload"))
		payload := p.read(int(le.Uint32(header[p.at("length"):])))
		got := route{le.Uint64(header[p.at("stream"):]), header[p.at("lane")]}
		if got.stream != 0 {
			got.stream ^= 1
		}
		switch gotKind := int(header[p.at("kind")]); {
		case gotKind == p.at("ack"):
		case gotKind != p.at(kind) || got != from:
			p.t.Fatalf("got kind %d on %+v with %q, and the page has %s on %+v", gotKind, got, payload, kind, from)
		default:
			return payload
		}
	}
}

func (p *pagePeer) expectExactly(kind string, from route, parts ...[]byte) {
	p.t.Helper()
	if got, want := p.expect(kind, from), slices.Concat(parts...); !bytes.Equal(got, want) {
		p.t.Fatalf("%s holds %v, and the page says %v", kind, got, want)
	}
}

func u32(n int) []byte { return le.AppendUint32(nil, uint32(n)) }
func u64(n int) []byte { return le.AppendUint64(nil, uint64(n)) }

func TestAPeerFromThePageUsesAChannel(t *testing.T) {
	const depth, kind, tag = 64, 9, 77
	p := newPagePeer(t)
	first := uint64(stated(t, p.doc, `streams that it opens (\d+),`))
	requests, replies, request := route{first, 0}, route{first, 2}, []byte(`{"name": "inbox"}`)
	p.send("open channel", requests, u32(depth), u32(depth), u32(depth), request)
	p.expectExactly("accept", requests, request)
	application := <-p.ports
	defer application.Discard(fault.New(fault.Closed, "the test is over"))

	record := slices.Concat([]byte{2, 0, 0, kind}, u64(tag), []byte("hi"))
	share, rx := depth/stated(t, p.doc, `freed at least N / (\d+)`), application.Rx(port.Requests)
	p.send("records", requests, bytes.Repeat(record, share))
	for range share {
		rx.Wait(t.Context().Done())
		if gotKind, gotTag, body := rx.Peek(); gotKind != kind || gotTag != tag || string(body) != "hi" {
			t.Fatalf("the application read %d, %d, %q", gotKind, gotTag, body)
		}
		rx.Advance()
	}
	p.send("resize", route{first, 1}, u32(2*depth))
	control := application.Rx(port.Control)
	control.Wait(t.Context().Done())
	if gotKind, cells, _ := control.Peek(); int(gotKind) != stated(t, p.doc, `the record of kind (\d+)`) || cells != 2*depth {
		t.Fatalf("the resize shows as kind %d and %d cells", gotKind, cells)
	}
	p.expectExactly("credit", requests, u32(share), u32(0))

	application.Tx(port.Replies).TryWrite(kind, tag, []byte("hi"))
	p.expectExactly("records", replies, record)
	application.Close(fault.New(fault.Refused, "enough"))
	if reason := fault.Parse(p.expect("close", requests)); reason.Code != fault.Refused {
		t.Fatalf("the channel ended with %v", reason)
	}
}

func TestAPeerFromThePageUsesAnImport(t *testing.T) {
	p := newPagePeer(t)
	stream, request, data := route{stream: uint64(stated(t, p.doc, `streams that it opens (\d+),`))}, []byte(`{"name": "table"}`), []byte("contents")
	op := func(name string, offset int) {
		p.send("op", stream, []byte{byte(stated(t, p.doc, `u8 kind \(.*?(\d) `+name)), 0, 0, 0}, u32(len(data)), u64(offset), u64(0), u64(0))
	}
	p.send("open import", stream, request)
	p.expectExactly("accept", stream, request)

	op("put", 100)
	p.send("data", stream, data)
	p.expectExactly("done", stream, u64(0))
	op("get", 100)
	p.expectExactly("data", stream, data)
	p.expectExactly("done", stream, u64(0))
	op("get", 4096)
	if reason := fault.Parse(p.expect("failed", stream)); reason.Code != fault.OutOfRange {
		t.Fatalf("a get past the end failed with %v", reason)
	}

	p.send("ping", route{}, u64(5))
	p.expectExactly("pong", route{}, u64(5))
	p.send("credit", stream, u32(1), u32(0)) // an import has none
	if reason := fault.Parse(p.expect("goodbye", route{})); reason.Code != fault.Corrupt {
		t.Fatalf("a frame out of turn ended the session with %v", reason)
	}
}
