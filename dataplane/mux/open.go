package mux

import (
	"bytes"
	"context"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/wire"
)

const (
	// maxStreams bounds a session's channels and imports together.
	maxStreams = 16384
	// MaxOpening bounds one end's opens in progress; more wait.
	MaxOpening = 256
	// maxAccepting leaves room for calls whose opener has given up.
	maxAccepting = 2 * MaxOpening
)

var errAbandoned = fault.New(fault.Closed, "the opener gave up")

// OpenChannel joins p, of which the agent is the Acceptor side, to the port that
// the peer's Acceptor returns for request. On success the Mux has accepted p and
// owns it. On failure p is untouched, and the error is ctx's or a *fault.Error.
func (m *Mux) OpenChannel(ctx context.Context, request []byte, p *port.Port) (reply []byte, err error) {
	return m.open(ctx, frameOpenChannel, appendGeometry(nil, p.Geometry()), request, p)
}

// OpenImport is OpenChannel for a port of wire.ImportGeometry, whose operations
// go to the Served that the peer's Acceptor takes on.
func (m *Mux) OpenImport(ctx context.Context, request []byte, p *port.Port) (reply []byte, err error) {
	if p.Geometry() != wire.ImportGeometry {
		return nil, fault.New(fault.Invalid, "an import needs rings of %v cells, not %v", wire.ImportGeometry, p.Geometry())
	}
	return m.open(ctx, frameOpenImport, nil, request, p)
}

func (m *Mux) open(ctx context.Context, kind frameKind, prefix, request []byte, p *port.Port) ([]byte, error) {
	if p.Side() != port.Acceptor {
		return nil, fault.New(fault.Invalid, "an open needs the Acceptor side of a port")
	}
	if len(request) > maxRequestBytes {
		return nil, fault.New(fault.TooLarge, "a request of %d bytes is over the limit of %d", len(request), maxRequestBytes)
	}
	select {
	case m.openSlots <- struct{}{}:
		defer func() { <-m.openSlots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	o := &opening{kind: kind, port: p, answered: make(chan struct{})}
	if !m.call(func() { o.start(m, append(prefix, request...)) }) {
		return nil, m.err.At(m.config.Peer)
	}
	select {
	case <-o.answered:
	case <-ctx.Done():
		m.call(func() { o.close(errAbandoned) }) // does nothing if the answer came first
	}
	switch o.err {
	case nil:
		return o.reply, nil
	case errAbandoned:
		return nil, ctx.Err()
	default:
		return nil, o.err
	}
}

// An opening is an open of this end's that the peer has not answered.
type opening struct {
	strand
	kind frameKind
	port *port.Port

	answered chan struct{} // closed once reply or err is set
	reply    []byte
	err      *fault.Error
}

func (o *opening) start(m *Mux, payload []byte) {
	if len(m.streams) >= maxStreams {
		o.ended = true
		o.release(errTooManyStreams().At(m.config.Peer))
		return
	}
	m.lastOpened += 2
	m.add(m.lastOpened, o)
	m.emitBytes(o.kind, o.id, payload)
}

func errTooManyStreams() *fault.Error {
	return fault.New(fault.Limit, "the session has its limit of %d channels and imports: close some", maxStreams)
}

func (o *opening) handle(h header, payload []byte) bool {
	if h.kind != frameAccept {
		return false
	}
	o.ended, o.reply = true, bytes.Clone(payload)
	o.port.Accept()
	if o.kind == frameOpenChannel {
		o.m.addChannel(o.id, o.port)
	} else {
		o.m.addImporter(o.id, o.port)
	}
	close(o.answered)
	return true
}

func (o *opening) release(reason *fault.Error) {
	o.err = reason
	close(o.answered)
}

// takeOpen acts on an open of the peer's.
func (m *Mux) takeOpen(h header, request []byte) bool {
	var g port.Geometry
	ok := true
	if h.kind == frameOpenChannel {
		g, request, ok = parseGeometry(request)
	}
	if !ok || h.stream != m.lastTaken+2 || len(request) > maxRequestBytes {
		return false
	}
	m.lastTaken = h.stream
	if refusal := m.refusal(); refusal != nil {
		m.emitFault(frameClose, h.stream, refusal)
		return true
	}
	m.accepting++
	ctx, cancel := context.WithCancel(context.Background())
	if h.kind == frameOpenChannel {
		a := &awaited{cancel: cancel}
		m.add(h.stream, a)
		go a.acceptChannel(ctx, bytes.Clone(request), g)
	} else {
		s := &Served{cancel: cancel, done: make(chan struct{})}
		m.add(h.stream, s)
		go s.acceptImport(ctx, bytes.Clone(request))
	}
	return true
}

func (m *Mux) refusal() *fault.Error {
	switch {
	case m.config.Acceptor == nil:
		return fault.New(fault.Refused, "the node takes no channels or imports")
	case len(m.streams) >= maxStreams:
		return errTooManyStreams()
	case m.accepting >= maxAccepting:
		return fault.New(fault.Limit, "%d opens are in progress already: try again later", maxAccepting)
	default:
		return nil
	}
}

// answer passes the Acceptor's result to the pump, which calls start if the
// stream is then open. It reports whether it is.
func (s *strand) answer(reply []byte, err error, start func()) (open bool) {
	if err == nil && len(reply) > maxRequestBytes {
		err = fault.New(fault.TooLarge, "a reply of %d bytes is over the limit of %d", len(reply), maxRequestBytes)
	}
	s.m.call(func() {
		s.m.accepting--
		if err != nil {
			s.close(fault.From(err))
		}
		if open = !s.ended; open {
			s.m.emitBytes(frameAccept, s.id, reply)
			start()
		}
	})
	return open
}

// An awaited is a channel of the peer's that the Acceptor has not answered.
type awaited struct {
	strand
	cancel context.CancelFunc
}

func (a *awaited) release(*fault.Error) { a.cancel() }

func (a *awaited) acceptChannel(ctx context.Context, request []byte, g port.Geometry) {
	defer a.cancel()
	p, reply, err := a.m.config.Acceptor.AcceptChannel(ctx, request, g)
	if err != nil {
		p = nil
	} else if p == nil || p.Side() != port.Dialer || p.Geometry() != g {
		err = fault.New(fault.Internal, "the agent made a port that does not match the channel")
	}
	if !a.answer(reply, err, func() { a.m.addChannel(a.id, p) }) && p != nil {
		p.Discard(fault.New(fault.PeerGone, "the channel was given up while it was being opened").At(a.m.config.Peer))
	}
}

func (s *Served) acceptImport(ctx context.Context, request []byte) {
	defer s.cancel()
	reply, err := s.m.config.Acceptor.AcceptImport(ctx, request, s)
	s.answer(reply, err, func() {
		s.accepted = true
		s.bell.Heat()
	})
}
