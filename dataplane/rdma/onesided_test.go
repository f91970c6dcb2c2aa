package rdma

import (
	"bytes"
	"errors"
	"math"
	"runtime"
	"testing"

	"pgregory.net/rapid"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
)

const readWrite = link.RemoteRead | link.RemoteWrite

func TestTransfersAboveTheLargestMessage(t *testing.T) {
	a, b := linkPair(t, testFabric(t))
	n := a.pieceBytes + 4097
	near, local := registered(t, a, n, link.LocalWrite)
	far, remote := registered(t, b, n+1, readWrite)
	data := noise(1, n)
	copy(near, data)
	performWell(t, a, transfer(link.Write, local, 0, remote, 1, n))
	if far[0] != 0 || !bytes.Equal(far[1:], data) {
		t.Fatal("the write is not all there at its completion")
	}
	clear(near)
	performWell(t, a, transfer(link.Read, local, 0, remote, 1, n))
	if !bytes.Equal(near, data) {
		t.Fatal("the read differs")
	}
}

// A batch must do what copying in the same order does.
func TestOperationsTakeEffectInOrder(t *testing.T) {
	const size = 2048
	a, b := linkPair(t, testFabric(t))
	near, local := registered(t, a, 2*size, link.LocalWrite)
	far, remote := registered(t, b, size, readWrite)
	rapid.Check(t, func(r *rapid.T) {
		wantNear, wantFar := noise(1, 2*size), noise(2, size)
		copy(near, wantNear)
		copy(far, wantFar)
		var ops []link.Op
		for range rapid.IntRange(1, 12).Draw(r, "operations") {
			n := rapid.IntRange(0, size).Draw(r, "length")
			offset, at := rapid.IntRange(0, size-n).Draw(r, "offset"), rapid.IntRange(0, size-n).Draw(r, "at")
			if rapid.Bool().Draw(r, "read") {
				copy(wantNear[size+offset:][:n], wantFar[at:])
				ops = append(ops, transfer(link.Read, local, size+offset, remote, at, n))
			} else {
				offset += size * rapid.IntRange(0, 1).Draw(r, "from what was read")
				copy(wantFar[at:][:n], wantNear[offset:])
				ops = append(ops, transfer(link.Write, local, offset, remote, at, n))
			}
		}
		performWell(t, a, ops...)
		if !bytes.Equal(near, wantNear) || !bytes.Equal(far, wantFar) {
			r.Fatal("the memory differs from the model")
		}
	})
}

func TestFullSendQueueHoldsOperationsButNotTheStream(t *testing.T) {
	a, b := linkPair(t, testFabric(t))
	const n = 3 * opSlots
	near, local := registered(t, a, n, 0)
	far, remote := registered(t, b, n, readWrite)
	copy(near, noise(1, n))
	ops := make([]link.Op, n)
	for i := range ops {
		ops[i] = transfer(link.Write, local, i, remote, i, 1)
	}
	posted, err := a.Post(ops)
	if more, _ := a.Post(ops[posted:]); err != nil || posted != opSlots-1 || more != 0 {
		t.Fatalf("posted %d and then %d: %v", posted, more, err)
	}
	carry(t, a, b, noise(2, 1000))
	for left, done := posted, make([]link.Completion, 7); left > 0; {
		succeed(t, sleepOn(a, link.Readable))
		polled, err := a.Poll(done)
		succeed(t, err)
		left -= polled
	}
	performWell(t, a, ops[posted:]...)
	if !bytes.Equal(near, far) {
		t.Fatal("the writes differ")
	}
}

func TestRefusedKeyResetsTheLink(t *testing.T) {
	f := testFabric(t)
	_, stranger := linkPair(t, f)
	for name, c := range map[string]struct {
		access        link.Access
		verb          link.Verb
		at            int
		dead, foreign bool
	}{
		"write without the right": {access: link.RemoteRead, verb: link.Write},
		"read without the right":  {access: link.RemoteWrite, verb: link.Read},
		"beyond the end":          {access: readWrite, verb: link.Write, at: 4096 - 7},
		"dead key, write":         {access: readWrite, verb: link.Write, dead: true},
		"dead key, read":          {access: readWrite, verb: link.Read, dead: true},
		"key of another link":     {access: readWrite, verb: link.Write, foreign: true},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := linkPair(t, f)
			near, local := registered(t, a, 8, link.LocalWrite)
			copy(near, "contents")
			_, good := registered(t, b, 8, readWrite)
			owner := b
			if c.foreign {
				owner = stranger
			}
			far, remote := registered(t, owner, 4096, c.access)
			if c.dead {
				succeed(t, remote.Close())
			}
			done := perform(t, a, transfer(c.verb, local, 0, remote, c.at, 8), transfer(link.Write, local, 0, good, 0, 8))
			if !fault.Has(done[0].Err, fault.Revoked) || fault.Has(done[1].Err, fault.Revoked) || !errors.Is(done[1].Err, link.ErrRevoked) {
				t.Fatalf("the completions are %v", done)
			}
			if string(near) != "contents" || !bytes.Equal(far, make([]byte, len(far))) {
				t.Error("the refused operation changed memory")
			}
			_, _ = b.Write([][]byte{{1}}) // Soft-RoCE tells the owner only when it sends
			for _, end := range []*conn{a, b} {
				if err := failureOf(end); !errors.Is(err, link.ErrRevoked) {
					t.Errorf("an end failed with %v", err)
				}
			}
		})
	}
}

func TestMalformedOperationsLeaveTheLinkSound(t *testing.T) {
	a, b := linkPair(t, testFabric(t))
	_, local := registered(t, a, 64, 0)
	_, closed := registered(t, a, 64, 0)
	succeed(t, closed.Close())
	_, remote := registered(t, b, 64, readWrite)
	for name, op := range map[string]link.Op{
		"no verb":              transfer(0, local, 0, remote, 0, 1),
		"no region":            transfer(link.Write, nil, 0, remote, 0, 1),
		"closed region":        transfer(link.Write, closed, 0, remote, 0, 1),
		"region of another":    transfer(link.Write, remote, 0, remote, 0, 1),
		"beyond the region":    transfer(link.Write, local, 1, remote, 0, 64),
		"negative offset":      transfer(link.Write, local, -1, remote, 0, 1),
		"negative length":      transfer(link.Write, local, 0, remote, 0, -1),
		"read without a right": transfer(link.Read, local, 0, remote, 0, 1),
		"wrapping address":     {Verb: link.Write, Local: local, Length: 2, Remote: link.Remote{Addr: math.MaxUint64}},
		"unaligned atomic":     transfer(link.FetchAdd, nil, 0, remote, 1, 0),
	} {
		if n, err := a.Post([]link.Op{op}); n != 0 || !fault.Has(err, fault.Invalid) {
			t.Errorf("%s: posted %d: %v", name, n, err)
		}
	}
	performWell(t, a, transfer(link.Write, local, 0, remote, 0, 64))
}

func TestAtomicsOnlyWhereCoherent(t *testing.T) {
	plain, _ := linkPair(t, testFabric(t))
	_, posting := plain.Post([]link.Op{{Verb: link.FetchAdd}})
	_, registering := plain.Register([]byte{1}, link.RemoteAtomic)
	if plain.CoherentAtomics() || !errors.Is(posting, errNoAtomics) || !errors.Is(registering, errNoAtomics) {
		t.Fatalf("a device with incoherent atomics gave %v and %v", posting, registering)
	}

	// No CPU touches the word meanwhile, so any device's atomics will do.
	f := fabricOn(t, claimsCoherence{testHardware()}, Options{})
	a, b := linkPair(t, f)
	_, word := registered(t, b, 8, link.RemoteAtomic)
	at := word.Remote()
	done := performWell(t, a,
		link.Op{Verb: link.FetchAdd, Remote: at, Operand: 5},
		link.Op{Verb: link.CompareSwap, Remote: at, Compare: 4, Operand: 7},
		link.Op{Verb: link.CompareSwap, Remote: at, Compare: 5, Operand: 9},
		link.Op{Verb: link.FetchAdd, Remote: at})
	for i, want := range []uint64{0, 5, 5, 9} {
		if done[i].Old != want {
			t.Errorf("atomic %d found %d, not %d", i, done[i].Old, want)
		}
	}

	theirs := offerFirst(t, f).conn.own
	theirs.CoherentAtomics = false
	if mixed, err := offerFirst(t, f).Connect(theirs.encode()); err != nil || mixed.CoherentAtomics() {
		t.Fatalf("a link with one incoherent end has atomics, or failed: %v", err)
	}
}

func TestCloseCompletesWhatWasPosted(t *testing.T) {
	f := testFabric(t)
	p, silent := offerFirst(t, f), offerFirst(t, f)
	l, err := p.Connect(silent.Params())
	succeed(t, err)
	_, local := registered(t, l, 8, 0)
	_, err = l.Post([]link.Op{{ID: 7, Verb: link.Write, Local: local, Length: 8}})
	succeed(t, errors.Join(err, l.Close()))
	done := make([]link.Completion, 2)
	if n, err := l.Poll(done); n != 1 || err != nil || done[0].ID != 7 || done[0].Err == nil {
		t.Fatalf("polled %v, %v", done[:n], err)
	}
	if n, err := l.Poll(done); n != 0 || err == nil {
		t.Fatalf("polled %d more: %v", n, err)
	}
}

func TestNothingAllocatesOnTheWay(t *testing.T) {
	a, b := linkPair(t, testFabric(t))
	_, local := registered(t, a, 64, 0)
	_, remote := registered(t, b, 64, readWrite)
	ops, done := []link.Op{transfer(link.Write, local, 0, remote, 0, 64)}, make([]link.Completion, 1)
	bufs := [][]byte{{1}}
	once := func(step func() (int, error)) {
		for ; ; runtime.Gosched() {
			if n, err := step(); err != nil {
				t.Fatal(err)
			} else if n > 0 {
				return
			}
		}
	}
	if n := testing.AllocsPerRun(100, func() {
		once(func() (int, error) { return a.Post(ops) })
		once(func() (int, error) { return a.Poll(done) })
		once(func() (int, error) { return a.Write(bufs) })
		once(func() (int, error) { return b.Read(bufs) })
	}); n != 0 {
		t.Fatalf("%v allocations a round", n)
	}
}
