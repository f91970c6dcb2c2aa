package faults

import (
	"bytes"
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

// traffic repeats operations, each on its own goroutine, and counts them.
type traffic struct {
	group  errgroup.Group
	over   atomic.Bool
	counts []*atomic.Int64
}

func (tr *traffic) repeat(operation func() error) *atomic.Int64 {
	count := new(atomic.Int64)
	tr.counts = append(tr.counts, count)
	tr.group.Go(func() error {
		defer tr.over.Store(true)
		for ; !tr.over.Load(); count.Add(1) {
			if err := operation(); err != nil {
				return err
			}
		}
		return nil
	})
	return count
}

func (tr *traffic) flows(t *testing.T, when string) {
	t.Helper()
	for _, count := range tr.counts {
		goal := count.Load() + 20
		fabrictest.Eventually(t, "traffic "+when, func() bool { return tr.over.Load() || count.Load() >= goal })
	}
	if tr.over.Load() {
		t.Fatal("traffic failed ", when, ": ", tr.end())
	}
}

func (tr *traffic) end() error {
	tr.over.Store(true)
	return tr.group.Wait()
}

func TestSameHostTrafficRidesThroughAgentRestarts(t *testing.T) {
	t.Parallel()
	fabric := fabrictest.Start(t, fabrictest.Options{})
	ctx, node := fabrictest.Context(t), fabric.Node(1)
	s, client, far := startServer(t, node, "steady"), wefttest.Attach(t, node), wefttest.Attach(t, fabric.Node(2))
	channel, err := client.Dial(ctx, "steady", nil)
	must.OK(t, err)
	imported, err := client.Import(ctx, "steady", nil)
	must.OK(t, err)
	mapping, err := imported.Map(ctx)
	must.OK(t, err)
	want := wefttest.Noise(0, segmentBytes)

	var tr traffic
	defer tr.end() //nolint:errcheck // for a test that has failed already
	sent := tr.repeat(func() error { return channel.SendSync(ctx, &weft.Message{Body: whole(40_000)}) })
	tr.repeat(func() error { return call(ctx, channel) })
	added := tr.repeat(func() error {
		if !bytes.Equal(mapping.Bytes()[8:], want[8:]) || mapping.Stale() {
			return errors.New("the mapping has changed")
		}
		_, err := imported.Uint64(0).Add(ctx, 1)
		return err
	})
	for how, outage := range map[string]func(){
		"killed": node.Kill, "terminated": func() { node.Terminate(t) }, "stopped": func() { node.Stop(t) },
	} {
		outage()
		tr.flows(t, "with the agent "+how)
		node.Restart(t)
		tr.flows(t, "after the restart")
		fabric.AwaitUp(t)
		// The server's program has done nothing to bring its names back.
		for _, user := range []*weft.Client{client, far} {
			fresh, err := user.Dial(ctx, "steady", &weft.DialOptions{Wait: true})
			must.OK(t, err)
			must.OK(t, call(ctx, fresh))
			again, err := user.Import(ctx, "n1/steady", nil)
			must.OK(t, err)
			got := make([]byte, segmentBytes-8)
			if must.OK(t, again.Get(ctx, got, 8)); !bytes.Equal(got, want[8:]) {
				t.Fatalf("with the agent %s, the contents changed", how)
			}
		}
	}
	must.OK(t, tr.end())
	s.awaitReceived(t, int(sent.Load()))
	le.PutUint64(want, le.Uint64(want)+uint64(added.Load()))
	s.holds(t, want)
}

func TestNamesAreKeptOverARestartForAsLongAsTheirOwnerLives(t *testing.T) {
	t.Parallel()
	node := fabrictest.Start(t, fabrictest.Options{Nodes: 1}).Node(1)
	ctx, rival := fabrictest.Context(t), wefttest.Attach(t, node)
	stopped, diesDuring, diesAfter := startServer(t, node, "stopped"), startServer(t, node, "during"), startServer(t, node, "after")
	dropped := startServer(t, node, "dropped")
	take := func(name string) error {
		_, segmentErr := rival.Export(ctx, name, 8)
		_, endpointErr := rival.Listen(ctx, name, nil)
		if (segmentErr == nil) != (endpointErr == nil) {
			t.Fatalf("%s: the segment gave %v and the endpoint %v", name, segmentErr, endpointErr)
		}
		return segmentErr
	}
	stopped.Freeze(t)
	diesAfter.Freeze(t)
	node.Kill()
	diesDuring.Kill()
	dropped.do(t, "unpublish")
	node.Restart(t)
	node.Restart(t) // an agent passes on the names that it only kept

	must.OK(t, take("during"))
	wefttest.Fails(t, take("stopped"), weft.ErrNameTaken)
	wefttest.Fails(t, take("after"), weft.ErrNameTaken)
	diesAfter.Kill()
	must.OK(t, take("after"))
	fabrictest.Eventually(t, "a name that was given up in the outage", func() bool {
		_, err := rival.Export(ctx, "dropped", 8)
		return err == nil
	})

	_, err := rival.Import(ctx, "stopped", nil)
	wefttest.Fails(t, err, weft.ErrUnreachable)
	stopped.Signal(syscall.SIGCONT)
	imported, err := rival.Import(ctx, "stopped", nil)
	must.OK(t, err)
	got := make([]byte, segmentBytes)
	must.OK(t, imported.Get(ctx, got, 0))
	stopped.holds(t, got)
}

func TestRevocationsHoldOverARestart(t *testing.T) {
	t.Parallel()
	node := fabrictest.Start(t, fabrictest.Options{Nodes: 1}).Node(1)
	ctx, client := fabrictest.Context(t), wefttest.Attach(t, node)
	type grant struct {
		server
		imported *weft.Import
		// descriptor is the memory, in the hands of one who will not let go.
		descriptor *barePort
	}
	grants := map[string]grant{}
	for _, name := range []string{"before", "narrowed", "during", "spanning", "after"} {
		s, b := startServer(t, node, name, "rw:*"), attachBare(t, node)
		imported, err := client.Import(ctx, name, nil)
		must.OK(t, err)
		_, fds := b.must(request("import", "n1", name))
		grants[name] = grant{s, imported, &barePort{bare: b, memory: fds[0]}}
	}
	grants["before"].do(t, "republish rw:node=elsewhere")
	grants["narrowed"].do(t, "republish read:*")
	node.Kill()
	grants["during"].do(t, "unpublish")
	wefttest.Fails(t, grants["during"].imported.Put(ctx, []byte{1}, 0), weft.ErrRevoked)
	fmt.Fprintln(grants["spanning"].Stdin, "republish rw:node=elsewhere")
	node.Restart(t)
	grants["spanning"].Stdout.Expect(t, "<nil>")
	grants["after"].do(t, "republish rw:node=elsewhere") // this agent never saw the imports

	for name, g := range grants {
		g.descriptor.store(0, wefttest.Noise(9, 64))
		wefttest.Fails(t, g.imported.Put(ctx, wefttest.Noise(9, 64), 0), weft.ErrRevoked)
		again, err := client.Import(ctx, "n1/"+name, nil)
		if err == nil {
			err = again.Put(ctx, wefttest.Noise(9, 64), 0)
		}
		if name == "during" {
			wefttest.Fails(t, err, weft.ErrNotFound)
		} else {
			wefttest.Fails(t, err, weft.ErrPermission)
		}
		g.holds(t, wefttest.Noise(0, segmentBytes))
	}
}

func TestANameIsFoundWithoutItsNodeAfterItMoves(t *testing.T) {
	t.Parallel()
	fabric := fabrictest.Start(t, fabrictest.Options{Nodes: 3})
	ctx, user := fabrictest.Context(t), wefttest.Attach(t, fabric.Node(3))
	foundOn := func(node *fabrictest.Node) {
		t.Helper()
		channel, err := user.Dial(ctx, "mobile", &weft.DialOptions{Wait: true})
		must.OK(t, err)
		must.OK(t, call(ctx, channel))
		imported, err := user.Import(ctx, "mobile", &weft.ImportOptions{Wait: true})
		must.OK(t, err)
		if channel.Node() != node.Name() || imported.Node() != node.Name() {
			t.Fatalf("found on %s and %s, want %s", channel.Node(), imported.Node(), node.Name())
		}
	}
	for _, k := range []int{1, 2, 1} {
		s := startServer(t, fabric.Node(k), "mobile")
		foundOn(fabric.Node(k))
		s.Kill()
	}

	first, second := startServer(t, fabric.Node(1), "mobile"), startServer(t, fabric.Node(2), "mobile")
	fabrictest.Eventually(t, "a name on two nodes to be refused", func() bool {
		_, err := user.Dial(ctx, "mobile", &weft.DialOptions{Wait: true})
		return errors.Is(err, weft.ErrInvalid)
	})

	// The directory goes on listing a dead host's names until it counts as down.
	fabric.Node(1).Kill()
	first.Kill()
	foundOn(fabric.Node(2))
	second.holds(t, wefttest.Noise(0, segmentBytes))
}

// A notice that is still in the agent would die with it, and end the import.
func TestAnImportReturnsOnlyOnceTheOwnerHasItsTether(t *testing.T) {
	t.Parallel()
	ctx, node := fabrictest.Context(t), fabrictest.Start(t, fabrictest.Options{Nodes: 1}).Node(1)
	owner, client := attachBare(t, node), wefttest.Attach(t, node)
	status := owner.memfd(4096, le.AppendUint64(nil, 1), sizeSeals|unix.F_SEAL_FUTURE_WRITE)
	owner.must(frame(`{"id":2,"op":"publish","kind":"segment","name":"page","publication":{"id":1,"generation":1,"allow":["rw:*"]}}`),
		owner.memfd(4096, nil, sizeSeals), status)
	socket, err := owner.conn.SyscallConn()
	must.OK(t, err)
	for i := range 100 {
		imported, err := client.Import(ctx, "page", nil)
		must.OK(t, err)
		var waiting int
		must.OK(t, socket.Control(func(fd uintptr) { waiting, err = unix.IoctlGetInt(int(fd), unix.SIOCINQ) }))
		if waiting == 0 {
			t.Fatalf("import %d returned before the owner's notice had left the agent (%v)", i, err)
		}
		owner.read()
		must.OK(t, imported.Close())
	}
	for range 600 { // more than the socket of an owner that has stopped can hold
		imported, err := client.Import(ctx, "page", nil)
		must.OK(t, err)
		must.OK(t, imported.Close())
	}
}
