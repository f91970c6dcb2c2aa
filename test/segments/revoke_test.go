package segments_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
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

const (
	revokedBytes = 1 << 20
	// scribble is what importers write, and secret what the owner writes once
	// they are revoked.
	scribble, secret = 'x', 's'
)

// victim writes without a pause until it is revoked. Then it writes again by
// every means, and prints whether it can read the secret by a get, and by other means.
func victim(args []string) error {
	ctx := context.Background()
	imported, err := importAsRole(args[0])
	if err != nil {
		return err
	}
	conn, grant, files, err := rawImport(args[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	var mappings [][]byte
	if grant.Mapped {
		mapping, err := imported.Map(ctx)
		if err != nil {
			return err
		}
		defer mapping.Close()
		own, err := unix.Mmap(int(files[0].Fd()), 0, revokedBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return err
		}
		mappings = [][]byte{mapping.Bytes(), own}
	}
	data := bytes.Repeat([]byte{scribble}, revokedBytes)
	write := func() error {
		for _, memory := range mappings {
			copy(memory, data)
		}
		return imported.Put(ctx, data, 0)
	}
	if err = write(); err == nil {
		fmt.Println("writing")
	}
	for err == nil {
		err = write()
	}
	for _, err := range []error{err, write(), imported.Uint32(0).Store(ctx, scribble)} {
		if !errors.Is(err, weft.ErrRevoked) {
			return fmt.Errorf("want ErrRevoked, got: %w", err)
		}
	}
	if grant.Mapped {
		writeEveryWay(files[0])
	}
	pause("written")

	clear(data)
	if err := imported.Get(ctx, data, 0); err != nil && !errors.Is(err, weft.ErrRevoked) {
		return err
	}
	fmt.Println("get", bytes.Contains(data, []byte{secret}), "raw", bytes.Contains(bytes.Join(mappings, nil), []byte{secret}))
	return nil
}

// outlive stops a victim in the middle of its writes, revokes it, and lets it go on.
func outlive(t *testing.T, on *fabrictest.Node, segment *weft.Segment, stillReads bool, revoke func() error) {
	t.Helper()
	p := on.StartRole(t, "victim", segment.Name())
	p.Stdout.Expect(t, "writing")
	p.Freeze(t)
	for range 2000 { // more than its socket holds
		must.OK(t, segment.Signal())
	}
	must.OK(t, revoke())
	if bytes.Count(segment.Bytes(), []byte{scribble}) != revokedBytes {
		t.Fatal("the revocation lost what had been written")
	}
	fill(segment.Bytes(), secret)

	p.Signal(syscall.SIGCONT)
	p.Stdout.Expect(t, "written")
	if n := revokedBytes - bytes.Count(segment.Bytes(), []byte{secret}); n != 0 {
		t.Fatalf("the revoked importer changed %d bytes", n)
	}
	fill(segment.Bytes(), secret) // again, in case it has written over its view of them
	proceed(t, p)
	p.Stdout.Expect(t, fmt.Sprint("get ", stillReads, " raw false"))
	p.Succeed(t)
}

func TestAStoppedImporterIsRevoked(t *testing.T) {
	for name, c := range map[string]struct {
		allow      []weft.Rule // nil to unpublish
		stillReads bool
	}{
		"unpublish":     {nil, false},
		"shut out":      {[]weft.Rule{"rw:node=n3"}, false},
		"all demoted":   {[]weft.Rule{"read:*"}, true},
		"a writer left": {[]weft.Rule{"read:*", "rw:node=n3"}, true},
	} {
		for _, on := range []*fabrictest.Node{node(1), node(2)} {
			t.Run(name+" on "+on.Name(), func(t *testing.T) {
				t.Parallel()
				ctx, segment := fabrictest.Context(t), export(t, node(1), revokedBytes)
				near, far := importOn(t, node(1), segment.Name()), importOn(t, node(3), segment.Name())
				outlive(t, on, segment, c.stillReads, func() error {
					if c.allow == nil {
						return segment.Unpublish(ctx)
					}
					return segment.Republish(ctx, c.allow...)
				})
				for imported, remains := range map[*weft.Import]bool{near: c.stillReads, far: c.allow != nil} {
					got := make([]byte, revokedBytes)
					err := imported.Get(ctx, got, 0)
					if remains && (err != nil || !bytes.Equal(got, segment.Bytes())) || !remains && !errors.Is(err, weft.ErrRevoked) {
						t.Errorf("an importer that remains (%v) got %q... and %v", remains, got[:4], err)
					}
				}
			})
		}
	}
}

func TestRevocationHoldsWithoutTheAgentThatSawTheImport(t *testing.T) {
	t.Parallel()
	ctx, n := fabrictest.Context(t), fabrictest.Start(t, fabrictest.Options{Nodes: 1}).Node(1)

	// A new agent cannot say who holds the memory, so any Republish moves it,
	// and a mapped writer follows.
	segment := export(t, n, revokedBytes)
	writer := importOn(t, n, segment.Name())
	mapping, err := writer.Map(ctx)
	must.OK(t, err)
	n.Restart(t)
	must.OK(t, segment.Republish(ctx, "rw:*"))
	must.OK(t, writer.Put(ctx, []byte{1}, 0))
	if !mapping.Stale() || segment.Bytes()[0] != 1 {
		t.Error("the writer did not follow a move")
	}

	outlive(t, n, segment, false, func() error {
		n.Kill()
		return segment.Unpublish(ctx)
	})
}

func TestAPublishThatFailedLeavesNoWayIn(t *testing.T) {
	t.Parallel()
	ctx, n := fabrictest.Context(t), fabrictest.Start(t, fabrictest.Options{Nodes: 1}).Node(1)
	segment, err := wefttest.Attach(t, n).Create(pageBytes, nil)
	must.OK(t, err)
	before := inodeAt(t, segment.Bytes())

	n.Stop(t) // it gets the request, and answers too late
	brief, cancel := context.WithTimeout(ctx, fabrictest.Timeout/200)
	defer cancel()
	err = segment.Publish(brief, "late", "rw:*")
	n.Resume()
	if failure, typed := errors.AsType[*weft.Error](err); !typed || !failure.Uncertain || !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want an uncertain time-out", err)
	}
	must.OK(t, segment.Publish(ctx, "late", "rw:node=elsewhere"))
	if inodeAt(t, segment.Bytes()) == before {
		t.Error("the segment kept memory that the first rules may have let out")
	}
}

func TestRemainingImportersLoseNothingInAMove(t *testing.T) {
	t.Parallel()
	ctx, segment := fabrictest.Context(t), export(t, node(1), revokedBytes, "rw:*")
	adders := startAdders(t, segment, 2, 3)
	client := wefttest.Attach(t, node(1))
	for range 20 {
		imported, err := client.Import(ctx, segment.Name(), nil)
		must.OK(t, err)
		before := inodeAt(t, segment.Bytes())
		must.OK(t, segment.Republish(ctx, "rw:node=n2", "rw:node=n3"))
		if inodeAt(t, segment.Bytes()) == before {
			t.Fatal("the segment did not move")
		}
		must.OK(t, errors.Join(segment.Republish(ctx, "rw:*"), imported.Close()))
	}
	requireSums(t, segment, stopAdders(t, adders))
}

// cramped exports a segment, and then has no room for another.
func cramped(args []string) error {
	ctx := context.Background()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	segment, err := client.Export(ctx, args[0], revokedBytes)
	if err != nil {
		return err
	}
	var roomy unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_FSIZE, &roomy); err != nil {
		return err
	}
	if err := unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: revokedBytes / 2, Max: roomy.Max}); err != nil {
		return err
	}
	pause("exported")
	for _, err := range []error{segment.Unpublish(ctx), segment.Republish(ctx, "read:*")} {
		if failure, typed := errors.AsType[*weft.Error](err); !typed || failure.Uncertain || !errors.Is(err, weft.ErrNoMemory) {
			return fmt.Errorf("want a certain ErrNoMemory, got: %w", err)
		}
	}
	pause("failed", segment.Name())
	fmt.Printf("%s\n", segment.Bytes()[:5])
	return errors.Join(unix.Setrlimit(unix.RLIMIT_FSIZE, &roomy), segment.Unpublish(ctx))
}

func TestAFailedMoveChangesNothing(t *testing.T) {
	t.Parallel()
	ctx, name := fabrictest.Context(t), wefttest.UniqueName()
	owner := node(1).StartRole(t, "cramped", name)
	owner.Stdout.Expect(t, "exported")
	name = "n1/" + name
	near, far := importOn(t, node(1), name), importOn(t, node(2), name)
	mapping, err := near.Map(ctx)
	must.OK(t, err)
	must.OK(t, near.Put(ctx, []byte("a"), 0))

	proceed(t, owner)
	owner.Stdout.Expect(t, "failed "+name)
	mapping.Bytes()[1] = 'b'
	for i, imported := range []io.WriterAt{near, far, importOn(t, node(1), name)} {
		_, err := imported.WriteAt([]byte{'c' + byte(i)}, int64(2+i))
		must.OK(t, err)
	}
	if mapping.Stale() {
		t.Error("the mapping went stale")
	}
	proceed(t, owner)
	owner.Stdout.Expect(t, "abcde")
	owner.Succeed(t)
	if err := near.Put(ctx, nil, 0); !errors.Is(err, weft.ErrRevoked) {
		t.Errorf("once there was room: %v", err)
	}
}

func TestAMappedWriterLosesNoAtomicInAMove(t *testing.T) {
	t.Parallel()
	ctx, n := fabrictest.Context(t), fabrictest.Start(t, fabrictest.Options{Nodes: 1}).Node(1)
	segment := export(t, n, 8*revokedBytes)
	writer := importOn(t, n, segment.Name())
	_, word := ownWords(t, segment)
	for range 4 {
		n.Restart(t) // so that Republish must move
		before, start := inodeAt(t, segment.Bytes()), word.Load()
		var moved atomic.Bool
		var sure, unsure uint64
		var group errgroup.Group
		group.Go(func() error {
			for last := false; !last; {
				last = moved.Load()
				_, err := writer.Uint64(wideOffset).Add(ctx, 1)
				switch failure, _ := errors.AsType[*weft.Error](err); {
				case err == nil:
					sure++
				case errors.Is(err, weft.ErrStale) && failure.Uncertain && writer.Err() == nil:
					unsure++
				default:
					return err
				}
			}
			return nil
		})
		fabrictest.Eventually(t, "the first add", func() bool { return word.Load() != start || writer.Err() != nil })
		err := segment.Republish(ctx)
		moved.Store(true)
		must.OK(t, errors.Join(err, group.Wait()))
		if inodeAt(t, segment.Bytes()) == before {
			t.Fatal("the segment did not move")
		}
		if got := word.Load() - start; got < sure || got > sure+unsure || unsure > 1 {
			t.Fatalf("%d adds succeeded and %d were uncertain, but the word rose by %d", sure, unsure, got)
		}
	}
}
