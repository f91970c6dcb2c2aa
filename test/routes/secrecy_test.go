package routes_test

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

// tap forwards connections to an agent, and keeps a copy of both directions.
type tap struct {
	listener net.Listener

	mu    sync.Mutex
	seen  []byte
	conns []net.Conn
}

func newTap(t *testing.T) *tap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.OK(t, err)
	p := &tap{listener: listener}
	t.Cleanup(p.close)
	return p
}

func (p *tap) address() string { return p.listener.Addr().String() }

func (p *tap) serve(target string) {
	for near, err := p.listener.Accept(); err == nil; near, err = p.listener.Accept() {
		far, err := net.Dial("tcp", target)
		if err != nil {
			_ = near.Close()
			continue
		}
		p.mu.Lock()
		p.conns = append(p.conns, near, far)
		p.mu.Unlock()
		go p.copy(near, far)
		go p.copy(far, near)
	}
}

func (p *tap) copy(to, from net.Conn) {
	_, _ = io.Copy(to, io.TeeReader(from, p))
	_ = to.Close()
}

func (p *tap) Write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen = append(p.seen, b...)
	return len(b), nil
}

func (p *tap) bytes() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seen
}

func (p *tap) close() {
	_ = p.listener.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		_ = c.Close()
	}
}

func TestRelaySeesNoPlaintext(t *testing.T) {
	t.Parallel()
	taps, flags := map[string]*tap{}, map[string][]string{}
	for _, name := range []string{"n1", "n2", "n3"} {
		taps[name] = newTap(t)
		flags[name] = []string{"--advertise=" + taps[name].address()}
	}
	f, ctx := start(t, fabrictest.Options{Nodes: 3, Plaintext: true, AgentFlags: flags}), fabrictest.Context(t)
	for _, n := range f.Nodes {
		go taps[n.Name()].serve(n.Address())
	}
	client, _ := f.export()
	segment, err := client.Import(ctx, "n2/data", nil)
	must.OK(t, err)
	secret := []byte("for n2's eyes only")
	payload := bytes.Repeat(secret, 10000)
	must.OK(t, segment.Put(ctx, payload, 0))
	if !bytes.Contains(taps["n1"].bytes(), secret) && !bytes.Contains(taps["n2"].bytes(), secret) {
		t.Fatal("the taps miss plaintext on the direct link")
	}

	f.allow("n3")
	taps["n1"].close()
	taps["n2"].close()
	f.awaitRoute("n3")
	got := make([]byte, len(payload))
	must.OK(t, segment.Put(ctx, payload, 0))
	must.OK(t, segment.Get(ctx, got, 0))
	if !bytes.Equal(got, payload) {
		t.Error("the data changed on its way")
	}
	// The put and the get each enter the relay and leave it.
	if seen := taps["n3"].bytes(); len(seen) < 4*len(payload) || bytes.Contains(seen, secret) {
		t.Errorf("the relay passed %d bytes, with the secret at %d", len(seen), bytes.Index(seen, secret))
	}
}
