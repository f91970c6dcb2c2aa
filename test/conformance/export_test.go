package conformance_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
)

// importOf returns a new import of the user's.
func (w *world) importOf(segment *weft.Segment) *weft.Import {
	w.Helper()
	imported, err := w.user.Import(w.ctx, segment.Name(), nil)
	w.ok(err)
	return imported
}

// reads requires that the segment starts with want, as the import sees it.
func (w *world) reads(imported *weft.Import, want string) {
	w.Helper()
	got := make([]byte, len(want))
	w.ok(imported.Get(w.ctx, got, 0))
	if string(got) != want {
		w.Fatalf("the import reads %q, want %q", got, want)
	}
}

// segmentWrites tries every way of changing the first word, with ones.
func (w *world) segmentWrites(m *weft.Import) []error {
	ones := []byte{1, 1, 1, 1}
	_, spans := m.PutSpans(w.ctx, []weft.Span{{Data: ones}})
	_, writeAt := m.WriteAt(ones, 0)
	_, add := m.Uint32(0).Add(w.ctx, 1)
	_, swap := m.Uint64(0).Swap(w.ctx, 1)
	_, compare := m.Uint64(0).CompareAndSwap(w.ctx, 0, 1)
	window := m.Window()
	_ = window.Put(w.ctx, ones, 0) // Close repeats the error
	return []error{
		spans, writeAt, add, swap, compare, window.Close(w.ctx), m.Put(w.ctx, ones, 0), m.PutAndSignal(w.ctx, ones, 0),
		m.StartPut(w.ctx, ones, 0).Wait(w.ctx), m.Uint32(0).Store(w.ctx, 1),
	}
}

func TestSegmentLifeCycle(t *testing.T) {
	everywhere(t, func(w *world) {
		_, err := w.owner.Create(0, nil)
		w.fails(err, weft.ErrInvalid)
		_, err = w.owner.Create(1<<50, nil)
		w.fails(err, weft.ErrNoMemory)

		segment, err := w.owner.Create(5, nil)
		w.ok(err)
		copy(segment.Bytes(), "first")
		for _, err := range []error{segment.Unpublish(w.ctx), segment.Republish(w.ctx), segment.Signal()} {
			w.fails(err, weft.ErrMisuse)
		}
		name := uniqueName()
		w.fails(segment.Publish(w.ctx, "a/b"), weft.ErrInvalid)
		w.fails(segment.Publish(w.ctx, name, "everyone"), weft.ErrInvalid)
		w.ok(segment.Publish(w.ctx, name, "read:*"))
		w.fails(segment.Publish(w.ctx, uniqueName()), weft.ErrMisuse)
		first := w.importOf(segment)
		w.reads(first, "first")

		w.ok(segment.Unpublish(w.ctx))
		w.ok(segment.Publish(w.ctx, name))
		w.fails(first.Get(w.ctx, nil, 0), weft.ErrRevoked)
		second := w.importOf(segment)
		w.ok(second.Put(w.ctx, []byte("again"), 0))
		w.ok(second.Close())
		w.fails(second.Put(w.ctx, []byte("later"), 0), weft.ErrClosed)
		third := w.importOf(segment)
		w.reads(third, "again")

		w.ok(segment.Close())
		w.fails(third.Get(w.ctx, nil, 0), weft.ErrRevoked)
		<-third.Done()
		w.fails(third.Err(), weft.ErrRevoked)
		w.fails(segment.Publish(w.ctx, name), weft.ErrClosed)
		w.fails(segment.WaitSignal(w.ctx), weft.ErrClosed)
	})
}

func TestSegmentNamesAreUniqueOnANode(t *testing.T) {
	everywhere(t, func(w *world) {
		name := uniqueName()
		segment, err := w.owner.Export(w.ctx, name, 4)
		w.ok(err)
		copy(segment.Bytes(), "mine")
		for _, rival := range []*weft.Client{w.owner, w.attach(0)} {
			_, err = rival.Export(w.ctx, name, 4)
			if w.fails(err, weft.ErrNameTaken).Uncertain {
				w.Error("a refused name may have been published")
			}
		}
		if _, err = w.user.Export(w.ctx, name, 4); (err == nil) != (w.user.Node() != w.owner.Node()) {
			w.Errorf("exporting %s's name on %s: %v", w.owner.Node(), w.user.Node(), err)
		}
		w.reads(w.importOf(segment), "mine")
	})
}

func TestImportWaitsForThePublish(t *testing.T) {
	everywhere(t, func(w *world) {
		name := uniqueName()
		address := w.owner.Node() + "/" + name
		var imported *weft.Import
		wait := background(func() (err error) {
			imported, err = w.user.Import(w.ctx, address, &weft.ImportOptions{Wait: true})
			return err
		})
		_, err := w.user.Import(w.ctx, address, nil)
		w.fails(err, weft.ErrNotFound)
		_, err = w.owner.Export(w.ctx, name, 7)
		w.ok(err)
		w.ok(wait())
		if imported.Size() != 7 || imported.Node() != w.owner.Node() {
			w.Errorf("imported %d bytes on %s", imported.Size(), imported.Node())
		}
	})
}

func TestAccessListsGrantByEachCondition(t *testing.T) {
	everywhere(t, func(w *world) {
		rule := func(format string, value int) weft.Rule { return weft.Rule(fmt.Sprintf(format, value)) }
		uid, gid, node := os.Geteuid(), os.Getegid(), weft.Rule("node="+w.user.Node())
		for _, c := range []struct {
			allow       []weft.Rule
			read, write bool
		}{
			{nil, true, true},
			{[]weft.Rule{"read:*"}, true, false},
			{[]weft.Rule{"rw:" + node}, true, true},
			{[]weft.Rule{"rw:node=elsewhere"}, false, false},
			{[]weft.Rule{"rw:node=elsewhere", "read:" + node}, true, false},
			{[]weft.Rule{"read:*", rule("rw:uid=%d", uid)}, true, true},
			{[]weft.Rule{rule("rw:uid=%d,", uid+1) + node}, false, false},
			{[]weft.Rule{rule("read:gid=%d,", gid) + node}, true, false},
			{[]weft.Rule{rule("read:gid=%d", gid+1)}, false, false},
			{[]weft.Rule{"rw:namespace=default"}, true, true},
			{[]weft.Rule{"rw:namespace=web", "rw:serviceaccount=default/web", "rw:label.zone=nowhere"}, false, false},
		} {
			w.Logf("rules %q", c.allow)
			segment, err := w.owner.Export(w.ctx, uniqueName(), 8, c.allow...)
			w.ok(err)
			endpoint, err := w.owner.Listen(w.ctx, uniqueName(), &weft.ListenOptions{Allow: c.allow})
			w.ok(err)
			imported, importErr := w.user.Import(w.ctx, segment.Name(), nil)
			_, dialErr := w.user.Dial(w.ctx, endpoint.Name(), nil)
			if !c.read {
				w.fails(importErr, weft.ErrPermission)
				w.fails(dialErr, weft.ErrPermission)
				continue
			}
			w.ok(errors.Join(importErr, dialErr))
			for _, err := range w.segmentWrites(imported) {
				if c.write {
					w.ok(err)
				} else {
					w.fails(err, weft.ErrPermission)
				}
			}
			if word, err := imported.Uint64(0).Load(w.ctx); err != nil || (word != 0) != c.write {
				w.Errorf("after the writes the word is %d (%v)", word, err)
			}
		}
	})
}

func TestRepublishTakesRightsFromPresentImporters(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, fewer := range [][]weft.Rule{{"read:*"}, {"read:*", "rw:node=elsewhere"}} {
			segment, imported := w.shared(8)
			address := &segment.Bytes()[0]
			w.ok(segment.Republish(w.ctx, "rw:*"))
			w.ok(imported.Put(w.ctx, []byte("old"), 0))
			w.fails(segment.Republish(w.ctx, "nonsense"), weft.ErrInvalid)

			w.ok(segment.Republish(w.ctx, fewer...))
			for _, err := range w.segmentWrites(imported) {
				w.fails(err, weft.ErrRevoked)
			}
			w.reads(imported, "old")
			copy(segment.Bytes(), "new")
			w.reads(imported, "new")

			w.ok(segment.Republish(w.ctx, "rw:*"))
			w.reads(imported, "new")
			w.fails(imported.Put(w.ctx, []byte("bad"), 0), weft.ErrRevoked)
			w.ok(w.importOf(segment).Put(w.ctx, []byte("end"), 0))

			w.ok(segment.Republish(w.ctx, "rw:node=elsewhere"))
			w.fails(imported.Get(w.ctx, make([]byte, 3), 0), weft.ErrRevoked)
			if !bytes.HasPrefix(segment.Bytes(), []byte("end")) || address != &segment.Bytes()[0] {
				w.Errorf("the segment holds %q, or has changed its address", segment.Bytes())
			}
		}
	})
}

func TestEveryOperationFailsAsRevokedAfterUnpublish(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, operation := range []func(*weft.Import) error{
			func(m *weft.Import) error { return m.Signal(w.ctx) },
			func(m *weft.Import) error { return m.WaitSignal(w.ctx) },
			func(m *weft.Import) error { return m.StartGet(w.ctx, make([]byte, 1<<20), 0).Wait(w.ctx) },
			func(m *weft.Import) error { _, err := m.Uint32(0).Load(w.ctx); return err },
			func(m *weft.Import) error { return w.segmentWrites(m)[0] },
		} {
			segment, imported := w.shared(1 << 20)
			w.ok(segment.Unpublish(w.ctx))
			if node := w.fails(operation(imported), weft.ErrRevoked).Node; node != w.owner.Node() {
				w.Errorf("the error names node %q", node)
			}
		}
	})
}

func TestRebindKeepsImportersConnected(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, allow := range [][]weft.Rule{{"rw:*"}, {"read:*"}, {"read:*", "rw:node=elsewhere"}} {
			segment, imported := w.shared(3, allow...)
			memory := segment.Bytes()
			copy(memory, "old")
			longer, err := w.owner.Create(4, nil)
			w.ok(err)
			published, _ := w.shared(3, "read:*")
			for _, unfit := range []*weft.Segment{nil, segment, longer, published} {
				w.fails(segment.Rebind(w.ctx, unfit), weft.ErrInvalid)
			}
			w.reads(imported, "old")

			w.ok(published.Unpublish(w.ctx))
			fresh, err := w.owner.Create(3, nil)
			w.ok(err)
			for text, next := range map[string]*weft.Segment{"one": fresh, "two": published} {
				copy(next.Bytes(), text)
				w.ok(segment.Rebind(w.ctx, next))
				w.reads(imported, text)
				w.fails(next.Publish(w.ctx, uniqueName()), weft.ErrClosed)
				copy(memory, "own")
				w.reads(imported, "own")
			}
			w.ok(segment.Signal())
			w.ok(imported.WaitSignal(w.ctx))
		}
	})
}

func TestOnlyTheExportersHostMaps(t *testing.T) {
	everywhere(t, func(w *world) {
		segment, imported := w.shared(4096)
		mapping, err := imported.Map(w.ctx)
		if w.user.Node() != w.owner.Node() {
			w.fails(err, weft.ErrNotMappable)
			return
		}
		w.ok(err)
		mapping.Bytes()[0] = 1
		w.ok(segment.Republish(w.ctx, "rw:*"))
		if segment.Bytes()[0] != 1 || mapping.Stale() {
			w.Fatal("the mapping is not the segment's memory, though it lost no right")
		}
		w.ok(segment.Unpublish(w.ctx))
		if mapping.Bytes()[0] = 2; segment.Bytes()[0] != 1 || !mapping.Stale() {
			w.Error("the mapping is still the segment's memory")
		}
	})
}

func TestAnEndedContextStartsNoOperation(t *testing.T) {
	everywhere(t, func(w *world) {
		segment, imported := w.shared(8)
		ended := *w
		ended.ctx = endedContext(w.T)
		for i, err := range append(ended.segmentWrites(imported), imported.Signal(ended.ctx)) {
			if i != 1 && !errors.Is(err, context.Canceled) { // WriteAt has no context
				w.Errorf("operation %d: %v", i, err)
			}
		}
		w.ok(imported.Get(w.ctx, nil, 0))
		if !bytes.Equal(segment.Bytes(), []byte{1, 1, 1, 1, 0, 0, 0, 0}) {
			w.Errorf("the segment holds %v", segment.Bytes())
		}
	})
}

func endedContext(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(fabrictest.Context(t))
	cancel()
	return ctx
}
