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
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/agent/internal/membership"
	"github.com/weftfabric/weft/agent/internal/state"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/internal/must"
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
	must.OK(f, err)
	r := &rig{credentials: map[string]*pki.Credentials{}}
	for _, node := range []string{"a", "m", "z"} {
		must.OK(f, authority.Issue(filepath.Join(dir, node), pki.RoleNode, node))
		r.credentials[node], err = pki.Load(filepath.Join(dir, node))
		must.OK(f, err)
	}
	r.folder, err = state.Open(filepath.Join(dir, "state"))
	must.OK(f, err)
	f.Cleanup(func() { must.OK(f, r.folder.Close()) })
	return r
}

func listenOnLoopback(t *testing.T) *net.TCPListener {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must.OK(t, err)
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
	members, err := membership.New(membership.Agent{})
	must.OK(t, err)
	m = New(Config{
		Membership:  members,
		Credentials: r.credentials["m"], State: r.folder, Listener: listenOnLoopback(t), Controller: controller,
		Acceptor:  func(string, uint64, func() map[string]string) mux.Acceptor { return nil },
		Labels:    func() map[string]string { return nil },
		Plaintext: true, Log: slog.New(slog.DiscardHandler),
	})
	m.Handle(weftv1.LinkPurpose_LINK_PURPOSE_MANAGEMENT, func(*Conn) {})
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
	must.OK(t, err)
	t.Cleanup(func() { _ = c.Close() })
	must.OK(t, c.SetDeadline(time.Now().Add(hangTime)))
	_, _ = c.Write(b) // The manager may hang up before it has read all.
	return c
}

func encode(tb testing.TB, message proto.Message) []byte {
	b, err := proto.Marshal(message)
	must.OK(tb, err)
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
