package rdma

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

// Both ends write and read pieces of any size, in any order. The link lasts
// from case to case, so that cases start all over the rings.
func TestStreamsArriveWholeInBothDirections(t *testing.T) {
	a, b := linkPair(t, testFabric(t))
	ends, source := [2]*conn{a, b}, noise(1, 2*ringBytes)
	size := rapid.OneOf(rapid.IntRange(0, 300), rapid.IntRange(0, ringBytes/4), rapid.SampledFrom([]int{1, 4096, ringBytes + 1}))
	buffer := make([]byte, ringBytes+1)
	rapid.Check(t, func(t *rapid.T) {
		var owed [2][]byte // to each end
		for range rapid.IntRange(1, 8).Draw(t, "steps") {
			end, n := rapid.IntRange(0, 1).Draw(t, "end"), size.Draw(t, "size")
			cut := rapid.IntRange(0, n).Draw(t, "cut")
			if rapid.Bool().Draw(t, "write") {
				data := source[cut/2:][:n]
				taken, err := ends[end].Write([][]byte{data[:cut], nil, data[cut:]})
				if err != nil {
					t.Fatal(err)
				}
				owed[1-end] = append(owed[1-end], data[:taken]...)
				continue
			}
			got, err := ends[end].Read([][]byte{buffer[:cut], nil, buffer[cut:n]})
			if err != nil || !bytes.HasPrefix(owed[end], buffer[:got]) {
				t.Fatalf("read %d bytes that were not written, or failed: %v", got, err)
			}
			owed[end] = owed[end][got:]
		}
		for end, want := range owed {
			if got, err := readUpTo(ends[end], len(want)); err != nil || !bytes.Equal(got, want) {
				t.Fatalf("the last %d bytes differ, or failed: %v", len(want), err)
			}
		}
	})
}

func TestFullRingHoldsTheWriterUntilCreditComes(t *testing.T) {
	a, b := linkPair(t, testFabric(t))
	carry(t, a, b, noise(1, creditBytes)) // the next lap starts inside the ring
	data := noise(2, ringBytes)
	succeed(t, writeAll(a, data))
	head, err := readUpTo(b, creditBytes-1)
	succeed(t, err)
	carry(t, b, a, []byte("any credit would have come before this"))
	if n, err := a.Write([][]byte{{0}}); n != 0 || err != nil {
		t.Fatalf("a full ring took %d bytes: %v", n, err)
	}
	woken := make(chan error, 1)
	go func() { woken <- sleepOn(a, link.Writable) }()
	tail, err := readUpTo(b, ringBytes-len(head))
	succeed(t, errors.Join(err, <-woken))
	if !bytes.Equal(append(head, tail...), data) {
		t.Fatal("the bytes changed over the ring's end")
	}
	carry(t, a, b, noise(3, 5*ringBytes+7))
}

func TestSleepersWakeForEveryMessage(t *testing.T) {
	a, b := linkPair(t, testFabric(t))
	const rounds = 500
	echoed := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < rounds && err == nil; i++ {
			var data []byte
			if data, err = readUpTo(b, 1); err == nil {
				err = writeAll(b, data)
			}
		}
		echoed <- err
	}()
	for i := range rounds {
		succeed(t, writeAll(a, []byte{byte(i)}))
		if got, err := readUpTo(a, 1); err != nil || got[0] != byte(i) {
			t.Fatalf("round %d: %v, %v", i, got, err)
		}
	}
	succeed(t, <-echoed)
	succeed(t, a.Notify(link.Readable, func() {}))
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.wake == nil {
		t.Fatal("an idle link woke its user")
	}
}

func TestStalledLinkLeavesReceivesForTheRest(t *testing.T) {
	f := testFabric(t)
	flooder, stalled := linkPair(t, f)
	a, b := linkPair(t, f)
	data := noise(1, 4*receiveSlots)
	succeed(t, writeAllSingly(flooder, data))
	carry(t, a, b, data)
	if got, err := readUpTo(stalled, len(data)); err != nil || !bytes.Equal(got, data) {
		t.Fatalf("the stalled link lost bytes: %v", err)
	}
}

func TestBadNoticeFailsOnlyItsLink(t *testing.T) {
	f := testFabric(t)
	a, b := linkPair(t, f)
	for name, n := range map[string]notice{
		"unknown": 0, "no progress": noticeData, "overrun": noticeData.at(ringBytes + 1),
		"credit for nothing": noticeCredit.at(1), "misplaced end": noticeEnd.at(1),
	} {
		liar, victim := linkPair(t, f)
		liar.mu.Lock()
		liar.stage(verbs.OpWriteImmediate, 0, 0, n)
		liar.submit()
		liar.mu.Unlock()
		if err := failureOf(victim); !fault.Has(err, fault.Corrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
	carry(t, a, b, noise(1, 100))
}

func TestWritingPastTheEndStopsTheQueuePair(t *testing.T) {
	liar, victim := linkPair(t, testFabric(t))
	liar.mu.Lock()
	liar.stage(verbs.OpWriteImmediate, 0, 0, noticeEnd)
	liar.submit()
	liar.mu.Unlock()
	if err := failureOf(victim); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	if err := writeAllSingly(liar, make([]byte, 4*receiveSlots)); !fault.Has(err, fault.Unreachable) {
		t.Fatalf("the flood went on: %v", err)
	}
}

func writeAllSingly(l link.Link, data []byte) (err error) {
	for i := 0; i < len(data) && err == nil; i++ {
		err = writeAll(l, data[i:i+1])
	}
	return err
}

func TestCloseDeliversLastWordsThenEOF(t *testing.T) {
	a, b := linkPair(t, testFabric(t))
	succeed(t, writeAll(a, []byte("goodbye")))
	succeed(t, errors.Join(a.Close(), a.Close()))
	if got, err := readUpTo(b, 100); string(got) != "goodbye" || !errors.Is(err, io.EOF) {
		t.Fatalf("read %q, %v", got, err)
	}
	if _, err := a.Write([][]byte{{1}}); !fault.Has(err, fault.Closed) {
		t.Errorf("Write after Close: %v", err)
	}
	if _, err := a.Register([]byte{1}, 0); !fault.Has(err, fault.Closed) {
		t.Errorf("Register after Close: %v", err)
	}
	succeed(t, sleepOn(a, link.Readable))
}

func TestSilentPeerExhaustsTheRetries(t *testing.T) {
	f := testFabric(t)
	p, q := offerFirst(t, f), offerFirst(t, f)
	l, err := p.Connect(q.Params())
	succeed(t, errors.Join(err, q.Close()))
	succeed(t, writeAll(l, []byte{1}))
	if err := failureOf(l); !fault.Has(err, fault.Unreachable) || !strings.Contains(err.Error(), "retries") {
		t.Fatal(err)
	}
}

func TestCloseLeaksNothing(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	h := testHardware()
	before := resourcesOf(t, h)
	f := fabricOn(t, h, Options{})
	for range 3 {
		a, b := linkPair(t, f)
		registered(t, a, 4096, link.RemoteRead)
		carry(t, a, b, noise(1, 100))
		succeed(t, errors.Join(a.Close(), b.Close(), offerFirst(t, f).Close()))
		if _, err := offerFirst(t, f).Connect([]byte{paramsVersion}); !fault.Has(err, fault.Corrupt) {
			t.Fatalf("Connect with short parameters: %v", err)
		}
		if open := len(f.openHubs()); open != 0 {
			t.Fatalf("%d devices are open with no link", open)
		}
	}
	linkPair(t, f)
	offerFirst(t, f)
	if resourcesOf(t, h) == before {
		t.Fatal("the count of resources misses open links")
	}
	succeed(t, f.Close())
	if after := resourcesOf(t, h); after != before {
		t.Fatalf("held %s before, and %s after", before, after)
	}
}
