package peers

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/agent/internal/state"
	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// hangTime is how long a wait may last before it counts as a hang.
	hangTime = 30 * time.Second

	fakeIncarnation = 7
	fakeEpoch       = 5
)

// A rig holds what outlasts one input: the Manager is node m, between fakes a,
// which leads it, and z, which it leads.
type rig struct {
	credentials map[string]*pki.Credentials
	folder      *state.Folder
}

func newRig(f *testing.F) *rig {
	dir := f.TempDir()
	authority, err := pki.OpenAuthority(filepath.Join(dir, "ca"), "fuzz")
	must(f, err)
	r := &rig{credentials: map[string]*pki.Credentials{}}
	for _, node := range []string{"a", "m", "z"} {
		must(f, authority.Issue(filepath.Join(dir, node), pki.RoleNode, node))
		r.credentials[node], err = pki.Load(filepath.Join(dir, node))
		must(f, err)
	}
	r.folder, err = state.Open(filepath.Join(dir, "state"))
	must(f, err)
	f.Cleanup(func() { must(f, r.folder.Close()) })
	return r
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func listenOnLoopback(t *testing.T) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	return listener
}

// directory is a controller that grants nothing, and gives every node the same addresses.
type directory []string

func (directory) RequestSession(string, uint64, uint64) error { return nil }
func (directory) Report(*weftv1.Event)                        {}
func (d directory) LookupNode(_ context.Context, name string) (*weftv1.Node, error) {
	return &weftv1.Node{Name: name, Addresses: d}, nil
}

// start runs a Manager until stop is called or the test ends.
func (r *rig) start(t *testing.T, controller directory) (m *Manager, stop func()) {
	m = New(Config{
		Credentials: r.credentials["m"], State: r.folder, Listener: listenOnLoopback(t), Controller: controller,
		Acceptor:  func(string, uint64, func() map[string]string) mux.Acceptor { return nil },
		Labels:    func() map[string]string { return nil },
		Plaintext: true, Log: slog.New(slog.DiscardHandler),
	})
	m.floor = 0 // every input may use the same epoch
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		m.Run(ctx)
		close(stopped)
	}()
	stop = func() {
		cancel()
		select {
		case <-stopped:
		case <-time.After(hangTime):
			t.Error("the manager does not stop")
		}
	}
	t.Cleanup(stop)
	return m, stop
}

// say connects to m as a node and sends b.
func (r *rig) say(t *testing.T, m *Manager, node string, b []byte) *tls.Conn {
	c, err := tls.Dial("tcp", m.cfg.Listener.Addr().String(), r.credentials[node].ClientTLS(pki.HasRole(pki.RoleNode)))
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	must(t, c.SetDeadline(time.Now().Add(hangTime)))
	_, _ = c.Write(b) // The manager may hang up before it has read all.
	return c
}

func encode(tb testing.TB, message proto.Message) []byte {
	b, err := proto.Marshal(message)
	must(tb, err)
	return b
}

func delimited(tb testing.TB, messages ...proto.Message) (b []byte) {
	for _, message := range messages {
		b = protowire.AppendBytes(b, encode(tb, message))
	}
	return b
}

func decode(r *bufio.Reader, message proto.Message) error {
	return protodelim.UnmarshalOptions{MaxSize: maxMessageBytes}.UnmarshalFrom(r, message)
}

func checkHungUp(t *testing.T, r io.Reader) (rest []byte) {
	t.Helper()
	rest, err := io.ReadAll(r)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the manager keeps the connection open")
	}
	return rest
}

var (
	managementHello = &weftv1.LinkHello{MinVersion: minVersion, MaxVersion: maxVersion, Purpose: weftv1.LinkPurpose_LINK_PURPOSE_MANAGEMENT}
	hugeLength      = protowire.AppendVarint(nil, 1<<62)
)

// The hello starts out right for a granted session, which the fuzzer could not
// guess, and fields are appended that override it. With raw, only rest is sent.
func FuzzGreeting(f *testing.F) {
	r := newRig(f)
	choice := delimited(f, &weftv1.LinkChoice{Number: 1})
	for _, fields := range []*weftv1.LinkHello{
		{}, {Plaintext: true}, {LostLink: 1<<64 - 1}, {MinVersion: maxVersion + 1}, {Purpose: 9}, managementHello,
		{SourceIncarnation: 1}, {TargetIncarnation: 1}, {Epoch: fakeEpoch - 1}, {Epoch: fakeEpoch + 1},
	} {
		f.Add(encode(f, fields), choice, true, false)
		f.Add(encode(f, fields), []byte("WMUX"), false, false)
	}
	f.Add([]byte{}, hugeLength, false, true)
	f.Fuzz(func(t *testing.T, fields, rest []byte, fakeLeads, raw bool) {
		node := "z"
		if fakeLeads {
			node = "a"
		}
		m, stop := r.start(t, nil)
		m.Grant(&weftv1.SessionGrant{Epoch: fakeEpoch, Incarnation: r.folder.Incarnation(), Peer: &weftv1.Node{Name: node, Incarnation: fakeIncarnation}})
		if !raw {
			granted := encode(t, &weftv1.LinkHello{
				MinVersion: minVersion, MaxVersion: maxVersion, Purpose: weftv1.LinkPurpose_LINK_PURPOSE_SESSION,
				SourceIncarnation: fakeIncarnation, TargetIncarnation: r.folder.Incarnation(), Epoch: fakeEpoch,
			})
			rest = append(protowire.AppendBytes(nil, append(granted, fields...)), rest...)
		}
		var hello, answer weftv1.LinkHello
		wellFormed := decode(bufio.NewReader(bytes.NewReader(rest)), &hello) == nil
		c := r.say(t, m, node, rest)
		_ = c.CloseWrite()
		answers := bufio.NewReader(c)
		accepted := decode(answers, &answer) == nil && answer.GetRefusal() == weftv1.LinkRefusal_LINK_REFUSAL_UNSPECIFIED

		rightSession := hello.GetPurpose() == weftv1.LinkPurpose_LINK_PURPOSE_SESSION && hello.GetEpoch() == fakeEpoch &&
			hello.GetSourceIncarnation() == fakeIncarnation && hello.GetTargetIncarnation() == r.folder.Incarnation()
		deserved := wellFormed && hello.GetMinVersion() <= maxVersion && hello.GetMaxVersion() >= minVersion &&
			(rightSession || hello.GetPurpose() == weftv1.LinkPurpose_LINK_PURPOSE_MANAGEMENT)
		// A hang-up with bytes unread can lose the answer, so only a short hello must get one.
		if accepted && !deserved || !accepted && !raw && len(fields) == 0 && len(rest) < 100 {
			t.Errorf("the hello {%v} was answered with {%v}", &hello, &answer)
		}
		stop()
		checkHungUp(t, answers)
	})
}

// Each request up to the first malformed one is answered, and nothing else.
func FuzzManagementRequests(f *testing.F) {
	r := newRig(f)
	echo := delimited(f, &weftv1.ManagementRequest{Transaction: 1, Class: ping.class, Version: ping.version, Body: []byte("hello")})
	f.Add(slices.Concat(echo, delimited(f, &weftv1.ManagementRequest{Transaction: 2, Class: 99}), echo))
	f.Add(slices.Concat(echo, hugeLength, echo))
	f.Add(echo[:len(echo)-1])
	f.Fuzz(func(t *testing.T, b []byte) {
		// What fits one TLS record is read whole, so the hang-up loses no answer.
		b = b[:min(len(b), 1000)]
		m, _ := r.start(t, nil)
		requests := bufio.NewReader(bytes.NewReader(b))
		c := r.say(t, m, "z", append(delimited(t, managementHello), b...))
		responses := bufio.NewReader(c)
		must(t, decode(responses, &weftv1.LinkHello{}))
		for request := new(weftv1.ManagementRequest); decode(requests, request) == nil; {
			want := &weftv1.ManagementResponse{Transaction: request.GetTransaction(), Unbound: true}
			if (binding{request.GetClass(), request.GetVersion()}) == ping {
				want.Unbound, want.Body = false, request.GetBody()
			}
			got := new(weftv1.ManagementResponse)
			must(t, decode(responses, got))
			if _, bound := responders[binding{request.GetClass(), request.GetVersion()}]; bound && want.GetUnbound() {
				want.Unbound, want.Body = false, got.GetBody() // only ping's body is known here
			}
			if !proto.Equal(got, want) {
				t.Fatalf("{%v} was answered with {%v}", request, got)
			}
		}
		_ = c.CloseWrite()
		if rest := checkHungUp(t, responses); len(rest) > 0 {
			t.Errorf("a malformed request was answered with %x", rest)
		}
	})
}

// Whatever a listener answers, a ping ends in success or a typed error that names it.
func FuzzManagementResponses(f *testing.F) {
	r := newRig(f)
	f.Add(delimited(f, managementHello, &weftv1.ManagementResponse{Transaction: 9}, &weftv1.ManagementResponse{Transaction: 1}))
	f.Add(delimited(f, managementHello, &weftv1.ManagementResponse{Transaction: 1, Unbound: true}, &weftv1.ManagementResponse{Transaction: 1}))
	f.Add(delimited(f, &weftv1.LinkHello{MaxVersion: maxVersion, Refusal: weftv1.LinkRefusal_LINK_REFUSAL_BUSY}))
	f.Add(delimited(f, &weftv1.LinkHello{MinVersion: maxVersion + 1}))
	f.Add(append(delimited(f, managementHello), hugeLength...))
	f.Fuzz(func(t *testing.T, b []byte) {
		listener := tls.NewListener(listenOnLoopback(t), r.credentials["z"].ServerTLS())
		m, stop := r.start(t, directory{listener.Addr().String()})
		var fake sync.WaitGroup
		fake.Go(func() {
			for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
				fake.Go(func() {
					defer c.Close()
					_, _ = c.Write(b)
					_ = c.(*tls.Conn).CloseWrite()
					_, _ = io.Copy(io.Discard, c)
				})
			}
		})
		ctx, cancel := context.WithTimeout(t.Context(), hangTime)
		defer cancel()
		_, err := m.Ping(ctx, "z")
		stop()
		_ = listener.Close()
		fake.Wait()
		if typed, ok := errors.AsType[*fault.Error](err); err != nil && (!ok || typed.Node != "z") {
			t.Errorf("the ping failed with %#v", err)
		}
		if len(m.queries.pending)+len(m.queries.lines) > 0 {
			t.Errorf("%d queries and %d lines are left", len(m.queries.pending), len(m.queries.lines))
		}
	})
}
