package tcp_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/tcp/tcptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func eachKind(t *testing.T, test func(t *testing.T, a, b link.Link)) {
	for _, kind := range []link.Kind{link.Unix, link.TCP, link.TLS} {
		t.Run(string(kind), func(t *testing.T) {
			a, b := tcptest.Pair(t, kind)
			if a.Kind() != kind || b.Addr() == "" {
				t.Errorf("got a %s link to %q", a.Kind(), b.Addr())
			}
			test(t, a, b)
		})
	}
}

func notify(t *testing.T, l link.Link, when link.Interest) <-chan struct{} {
	t.Helper()
	woken := make(chan struct{})
	if err := l.Notify(when, func() { close(woken) }); err != nil {
		t.Fatal(err)
	}
	return woken
}

func await(t *testing.T, woken <-chan struct{}) {
	t.Helper()
	select {
	case <-woken:
	case <-time.After(10 * time.Second):
		t.Fatal("the link did not wake its user")
	}
}

// scatter cuts the start of b into a few buffers of very different sizes.
func scatter(r *rand.Rand, b []byte) (bufs [][]byte) {
	for range 1 + r.IntN(5) {
		n := min(len(b), r.IntN(1<<r.IntN(19)))
		bufs, b = append(bufs, b[:n]), b[n:]
	}
	return bufs
}

func TestBytesArriveInOrder(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b link.Link) {
		r := rand.New(rand.NewPCG(1, 2))
		want, got := make([]byte, 8<<20), make([]byte, 8<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(want)
		for sent, received := 0, 0; received < len(want); {
			n, err := a.Write(scatter(r, want[sent:]))
			m, readErr := b.Read(scatter(r, got[received:]))
			if err := errors.Join(err, readErr); err != nil {
				t.Fatal(err)
			}
			sent, received = sent+n, received+m
		}
		if !bytes.Equal(got, want) {
			t.Error("the bytes changed on the way")
		}
	})
}

func TestReaderIsWokenForEachByteAndForTheEnd(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b link.Link) {
		one := [][]byte{make([]byte, 1)}
		if n, err := b.Read(one); n != 0 || err != nil {
			t.Fatalf("an empty link gave %d, %v", n, err)
		}
		woken := notify(t, b, link.Readable)
		if _, err := a.Write([][]byte{[]byte("abc")}); err != nil {
			t.Fatal(err)
		}
		for _, want := range []byte("abc") {
			await(t, woken)
			if n, err := b.Read(one); n != 1 || err != nil || one[0][0] != want {
				t.Fatalf("got %d bytes %q, %v; want %q", n, one, err, want)
			}
			woken = notify(t, b, link.Readable)
		}
		_ = a.Close()
		var err error
		for range 2 { // the first wake-up may be spurious
			await(t, woken)
			if _, err = b.Read(one); err != nil {
				break
			}
			woken = notify(t, b, link.Readable)
		}
		if !errors.Is(err, io.EOF) {
			t.Errorf("after the peer closed: %v", err)
		}
		if _, err := a.Write(one); !errors.Is(err, net.ErrClosed) {
			t.Errorf("writing a closed link: %v", err)
		}
	})
}

func TestFullLinkPushesBackThenWakesItsWriter(t *testing.T) {
	eachKind(t, func(t *testing.T, a, b link.Link) {
		chunk := [][]byte{make([]byte, 1<<20)}
		queued := 0
		for n := 1; n > 0; queued += n {
			var err error
			if n, err = a.Write(chunk); err != nil || queued > 64<<20 {
				t.Fatalf("after %d bytes that nobody read: %v", queued, err)
			}
		}
		woken := notify(t, a, link.Writable)
		for queued > 0 {
			_, flushErr := a.Flush()
			n, err := b.Read(chunk)
			if err := errors.Join(flushErr, err); err != nil {
				t.Fatal(err)
			}
			queued -= n
		}
		await(t, woken)
	})
}
