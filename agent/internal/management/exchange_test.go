package management

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/weftfabric/weft/dataplane/fault"
)

var (
	testClass = Class{ID: 200, Version: 3}
	toB       = Path{Node: "b", Address: "b:1"}
)

// wire is a datagram transport from node a to node b.
type wire struct {
	a, b *Exchange
	// fate returns a delay for each copy of a datagram that is to arrive.
	fate    func(request bool) []time.Duration
	sent    chan struct{}
	dropped int
}

func newWire(fate func(request bool) []time.Duration) *wire {
	w := &wire{fate: fate, sent: make(chan struct{}, 4*maxPending+4)}
	w.a, w.b = newExchange(w), newExchange(nil)
	return w
}

func perfect(bool) []time.Duration { return []time.Duration{time.Millisecond} }
func lossy(bool) []time.Duration   { return nil }

func (*wire) Open(context.Context, Path) error { return nil }
func (w *wire) Drop(Path)                      { w.dropped++ }

func (w *wire) Send(_ Path, request []byte) {
	w.sent <- struct{}{}
	w.carry(true, request, func(request []byte) {
		w.b.Receive("a", request, func(answer []byte) {
			w.carry(false, answer, func(answer []byte) { w.a.Receive("b", answer, nil) })
		})
	})
}

func (w *wire) carry(request bool, b []byte, arrive func([]byte)) {
	b = bytes.Clone(b)
	for _, delay := range w.fate(request) {
		time.AfterFunc(delay, func() { arrive(b) })
	}
}

func bind(t *testing.T, e *Exchange, class Class, respond Responder) *Binding {
	t.Helper()
	b, err := e.Bind(class, respond)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func wantCode(t *testing.T, err error, code fault.Code) {
	t.Helper()
	if !fault.Has(err, code) {
		t.Errorf("got %v, want an error of code %d", err, code)
	}
}

func TestASilentNodeIsAskedFourTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, began := newWire(lossy), time.Now()
		_, _, err := bind(t, w.a, testClass, nil).Query(t.Context(), toB, nil)
		wantCode(t, err, fault.Unreachable)
		if took := time.Since(began); len(w.sent) != 4 || took != 800*time.Millisecond || w.dropped != 1 || len(w.a.pending) != 0 {
			t.Errorf("%d requests in %v; %d drops of the path; %d pending", len(w.sent), took, w.dropped, len(w.a.pending))
		}
	})
}

// Whatever is lost, repeated or delayed, a query succeeds exactly if an answer
// comes in time, and every other answer is counted as late.
func TestQueriesOverABadNetwork(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		// No two arrivals tie, as 7 ms does not divide one to three time-outs.
		fates := rapid.SliceOfN(rapid.SliceOfNDistinct(rapid.IntRange(0, 150), 0, 2, rapid.ID), 4, 4).Draw(rt, "delays")
		body := rapid.SliceOfN(rapid.Byte(), 1, maxBodyBytes).Draw(rt, "body")
		var got []byte
		var err error
		var late, answers uint64
		var inTime bool
		synctest.Test(t, func(t *testing.T) {
			try := 0
			w := newWire(func(request bool) (delays []time.Duration) {
				if !request {
					return []time.Duration{time.Microsecond}
				}
				for _, n := range fates[try] {
					delay := time.Duration(n) * 7 * time.Millisecond
					delays, answers = append(delays, delay), answers+1
					inTime = inTime || time.Duration(try)*queryTimeout+delay < 4*queryTimeout
				}
				try++
				return delays
			})
			bind(t, w.b, testClass, echo)
			got, _, err = bind(t, w.a, testClass, nil).Query(t.Context(), toB, body)
			time.Sleep(time.Minute)
			late = w.a.Drops().Late
		})
		if inTime {
			answers--
		}
		if inTime != (err == nil) || inTime && !bytes.Equal(got, body) || late != answers {
			rt.Fatalf("in time: %t; error: %v; %d late, want %d", inTime, err, late, answers)
		}
	})
}

func TestBindingsAreByClassAndVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWire(perfect)
		responder := bind(t, w.b, testClass, echo)
		_, err := w.b.Bind(testClass, echo)
		wantCode(t, err, fault.NameTaken)
		_, _, err = bind(t, w.a, Class{testClass.ID, testClass.Version + 1}, nil).Query(t.Context(), toB, nil)
		wantCode(t, err, fault.NoHandler)

		asker := bind(t, w.a, testClass, nil)
		if _, roundTrip, err := asker.Query(t.Context(), toB, nil); err != nil || roundTrip != 2*time.Millisecond {
			t.Errorf("a query took %v: %v", roundTrip, err)
		}
		_, _, err = asker.Query(t.Context(), toB, make([]byte, maxBodyBytes+1))
		wantCode(t, err, fault.TooLarge)

		responder.Unbind()
		_, _, err = asker.Query(t.Context(), toB, nil)
		wantCode(t, err, fault.NoHandler)
		bind(t, w.b, testClass, func(context.Context, string, []byte) ([]byte, error) { return nil, errors.New("no") })
		responder.Unbind() // must spare its successor
		_, _, err = asker.Query(t.Context(), toB, nil)
		wantCode(t, err, fault.Refused)
		if drops := w.b.Drops(); drops != (Drops{Unbound: 2}) {
			t.Errorf("the responder dropped %+v", drops)
		}
	})
}

func TestThePendingTableIsBoundedAndUnbindingEmptiesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, began := newWire(lossy), time.Now()
		asker, errs := bind(t, w.a, testClass, nil), make(chan error)
		query := func() error {
			_, _, err := asker.Query(t.Context(), toB, nil)
			return err
		}
		for range maxPending {
			go func() { errs <- query() }()
		}
		synctest.Wait()
		wantCode(t, query(), fault.Limit)
		asker.Unbind()
		for range maxPending {
			wantCode(t, <-errs, fault.Closed)
		}
		wantCode(t, query(), fault.Closed)
		if time.Since(began) != 0 || len(w.a.pending) != 0 {
			t.Errorf("after %v, %d are pending", time.Since(began), len(w.a.pending))
		}
	})
}

func TestOnlyTheNodeThatWasAskedCanAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWire(lossy)
		answer := datagram{kind: kindAnswer, class: testClass, transaction: w.a.lastTransaction + 1}
		time.AfterFunc(time.Millisecond, func() { w.a.Receive("c", answer.appendTo(nil), nil) })
		_, _, err := bind(t, w.a, testClass, nil).Query(t.Context(), toB, nil)
		if wantCode(t, err, fault.Unreachable); w.a.Drops().Late != 1 {
			t.Errorf("the drops are %+v", w.a.Drops())
		}
	})
}

func TestOneNodeCannotOccupyEveryResponder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e, calls := newExchange(nil), make(chan string, maxServing)
		slow := bind(t, e, testClass, func(ctx context.Context, from string, _ []byte) ([]byte, error) {
			calls <- from
			<-ctx.Done()
			return nil, nil
		})
		request := func(from string, transaction uint64) {
			e.Receive(from, datagram{kind: kindRequest, class: testClass, transaction: transaction}.appendTo(nil), func([]byte) {})
		}
		for i := range uint64(maxServingEach + 5) {
			request("a", i)
		}
		request("c", 1)
		request("c", 1) // a retry, which the first answer will serve
		slow.Unbind()
		if len(calls) != maxServingEach+1 || e.Drops().Busy != 5 || len(e.serving) != 0 {
			t.Errorf("%d calls, %+v, %d nodes being served", len(calls), e.Drops(), len(e.serving))
		}
	})
}
