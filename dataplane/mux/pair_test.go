package mux

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/dataplane/tcp/tcptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// hangTime is how long a wait may last before it counts as a hang.
const hangTime = 30 * time.Second

var (
	shallow = port.Geometry{ring.MinCells, ring.MinCells, ring.MinCells}
	deep    = port.Geometry{1 << 14, ring.MinCells, 1 << 14}

	errOver    = fault.New(fault.Closed, "the test is over")
	errRevoked = fault.New(fault.Revoked, "the exporter has changed its mind")
	errCut     = errors.New("the test cut the link")
)

// An agent is one end of a session. It accepts every open, and passes on to the
// test what an application would get.
type agent struct {
	*Mux
	tb       testing.TB
	channels chan *port.Port
	imports  chan *Served
	signals  chan uint64
	downs    chan link.Link
	// hang closes after hangTime.
	hang <-chan struct{}
}

// newAgent returns an agent that never takes a link for silent, so that no test
// depends on the load of the machine.
func newAgent(tb testing.TB, peer string) *agent {
	const room = 1024
	a := &agent{
		tb: tb, channels: make(chan *port.Port, room), imports: make(chan *Served, room),
		signals: make(chan uint64, room), downs: make(chan link.Link, room),
	}
	if _, isBenchmark := tb.(*testing.B); !isBenchmark {
		ctx, cancel := context.WithTimeout(context.Background(), hangTime)
		tb.Cleanup(cancel)
		a.hang = ctx.Done()
	}
	a.Mux = New(Config{Peer: peer, Acceptor: a, LinkDown: func(l link.Link, _ error) { a.downs <- l }})
	a.call(func() { a.patience = time.Hour })
	tb.Cleanup(func() {
		a.Close(errOver)
		for len(a.channels) > 0 {
			(<-a.channels).Discard(errOver)
		}
	})
	return a
}

func (a *agent) AcceptChannel(ctx context.Context, request []byte, g port.Geometry) (*port.Port, []byte, error) {
	switch {
	case string(request) == "wait":
		<-ctx.Done()
		return nil, nil, ctx.Err()
	case g.Bytes() > deep.Bytes():
		return nil, nil, fault.New(fault.Refused, "the rings are too deep")
	}
	mine, theirs, err := port.Pair(g)
	if err != nil {
		return nil, nil, err
	}
	select {
	case a.channels <- theirs:
	default:
		theirs.Discard(errOver)
	}
	return mine, request, nil
}

func (a *agent) AcceptImport(_ context.Context, request []byte, s *Served) ([]byte, error) {
	s.OnSignal(func(n uint64) {
		select {
		case a.signals <- n:
		default:
		}
	})
	select {
	case a.imports <- s:
		return request, nil
	default:
		return nil, fault.New(fault.Limit, "the test takes no more imports")
	}
}

// A pair is a session between two agents, of which near opens the streams.
type pair struct {
	tb        testing.TB
	near, far *agent
}

// newPair returns a session that has no link yet.
func newPair(tb testing.TB) *pair {
	return &pair{tb: tb, near: newAgent(tb, "far"), far: newAgent(tb, "near")}
}

// connected returns a session over a link of that kind.
func connected(tb testing.TB, kind link.Kind) *pair {
	p := newPair(tb)
	p.attach(tcptest.Pair(tb, kind))
	return p
}

func (p *pair) attach(near, far link.Link) {
	p.near.Attach(near)
	p.far.Attach(far)
}

// throttle gives the session a new link, of which near's end writes only what
// the valve lets through. The valve starts open.
func (p *pair) throttle() *valve {
	near, far := tcptest.Pair(p.tb, link.Unix)
	v := &valve{Link: near, allowed: math.MaxInt}
	p.attach(v, far)
	return v
}

// channel returns the applications' ends of a new channel.
func (p *pair) channel(g port.Geometry) (dialer, acceptor *port.Port) {
	dialer, agents := ports(p.tb, g)
	_, err := p.near.OpenChannel(p.tb.Context(), nil, agents)
	check(p.tb, err)
	return dialer, p.far.accepted()
}

func (a *agent) accepted() *port.Port {
	p := receive(a, a.channels)
	a.tb.Cleanup(func() { p.Discard(errOver) })
	return p
}

// serve returns both ends of a new import of mem.
func (p *pair) serve(mem *shm.Region, writable bool) (*client, *Served) {
	c, agents := newClient(p.near)
	_, err := p.near.OpenImport(p.tb.Context(), nil, agents)
	check(p.tb, err)
	s := receive(p.far, p.far.imports)
	s.Serve(mem, writable)
	return c, s
}

func ports(tb testing.TB, g port.Geometry) (applications, agents *port.Port) {
	applications, agents, err := port.Pair(g)
	check(tb, err)
	tb.Cleanup(func() {
		applications.Discard(errOver)
		agents.Discard(errOver)
	})
	return applications, agents
}

// segment returns shared memory full of noise(seed, size).
func segment(tb testing.TB, seed uint64, size int) *shm.Region {
	mem, file, err := shm.Create("segment", int64(size))
	check(tb, err)
	check(tb, file.Close())
	tb.Cleanup(mem.Release)
	copy(mem.Bytes(), noise(seed, size))
	return mem
}

func noise(seed uint64, size int) []byte {
	var key [32]byte
	le.PutUint64(key[:], seed)
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(b)
	return b
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantCode(tb testing.TB, err *fault.Error, code fault.Code) {
	tb.Helper()
	if err == nil || err.Code != code {
		tb.Fatalf("got the error %#v, want code %d", err, code)
	}
}

func receive[T any](a *agent, c <-chan T) (v T) {
	a.tb.Helper()
	select {
	case v = <-c:
	case <-a.hang:
		a.tb.Fatalf("a wait hangs; the session's error is %v", a.Err())
	}
	return v
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for start := time.Now(); !holds(); time.Sleep(200 * time.Microsecond) {
		if time.Since(start) > hangTime {
			tb.Fatalf("it never came about that %s", what)
		}
	}
}

// await waits for a condition on the pump's state.
func (a *agent) await(what string, holds func() bool) {
	a.tb.Helper()
	eventually(a.tb, what, func() (ok bool) {
		if !a.call(func() { ok = holds() }) {
			a.tb.Fatalf("the session ended before %s: %v", what, a.Err())
		}
		return ok
	})
}

// limit cuts bufs down to n bytes.
func limit(bufs [][]byte, n int) (cut [][]byte) {
	for _, b := range bufs {
		b = b[:min(len(b), n)]
		cut, n = append(cut, b), n-len(b)
	}
	return cut
}

// A valve is a link that is as slow as the test likes.
type valve struct {
	link.Link
	mu      sync.Mutex
	allowed int // bytes
	wake    func()
}

// allow lets the next n bytes through, and no more.
func (v *valve) allow(n int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.allowed = n; v.wake != nil {
		v.wake()
	}
}

// pass is allow that waits until the bytes have gone.
func (v *valve) pass(tb testing.TB, n int) {
	tb.Helper()
	v.allow(n)
	eventually(tb, "the link took what it was allowed", func() bool {
		v.mu.Lock()
		defer v.mu.Unlock()
		return v.allowed == 0
	})
}

func (v *valve) Write(bufs [][]byte) (int, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	n, err := v.Link.Write(limit(bufs, v.allowed))
	v.allowed -= n
	return n, err
}

func (v *valve) Notify(when link.Interest, wake func()) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.wake = wake; v.allowed == 0 {
		when &^= link.Writable
	}
	return v.Link.Notify(when, wake)
}

// A fuse is a link that fails once it has read that many bytes, and loses the rest.
type fuse struct {
	link.Link
	left int
}

func (f *fuse) Read(bufs [][]byte) (int, error) {
	n, err := f.Link.Read(limit(bufs, f.left))
	if f.left -= n; f.left == 0 {
		err = errCut
	}
	return n, err
}
