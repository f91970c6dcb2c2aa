package wire

import (
	"bytes"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/dataplane/ring"
)

// Whatever decodes must encode to the same bytes.

func FuzzEnvelope(f *testing.F) {
	f.Add(append((&Envelope{Flags: Answer, ID: 1, Length: 2, Words: []uint32{3}, Origin: "n1"}).Append(nil), "hi"...))
	f.Add((&Envelope{Flags: Lent, Region: 1, Length: 1 << 40}).Append(nil))
	f.Fuzz(func(t *testing.T, record []byte) {
		var e Envelope
		if inline, ok := e.Parse(Message, record); ok && !bytes.Equal(append(e.Append(nil), inline...), record) {
			t.Errorf("%x decoded as %+v", record, e)
		}
	})
}

// A Loan is a short way to write and read one kind of envelope.
func FuzzLoan(f *testing.F) {
	f.Add((&Envelope{Flags: Lent, Region: 1, Offset: 2, Length: 1 << 40}).Append(nil))
	f.Add((&Envelope{Flags: Lent, BodyElement: 1, Region: 1, Length: 2}).Append(nil))
	f.Add((&Envelope{Flags: Streamed, Length: 2}).Append(nil))
	f.Fuzz(func(t *testing.T, record []byte) {
		loan, ok := ParseLoan(record)
		if !ok {
			return
		}
		var e Envelope
		_, _ = e.Parse(Message, record)
		e.ID = 0 // which a loan does not use
		var short [LoanBytes]byte
		if loan.Put(&short); !bytes.Equal(short[:], e.Append(nil)) {
			t.Errorf("%x decoded as %+v and as %+v", record, loan, e)
		}
	})
}

func FuzzOp(f *testing.F) {
	dialer, acceptor, err := port.Pair(ImportGeometry)
	if err != nil {
		f.Fatal(err)
	}
	defer dialer.Discard(fault.New(fault.Closed, "done"))
	defer acceptor.Release()
	for kind, length := range map[ring.Kind]int{Put: 3, Get: getBytes, PutShared: sharedBytes, Atomic: atomicBytes, Signal: 0} {
		f.Add(uint8(kind), uint64(9), make([]byte, length))
	}
	f.Fuzz(func(t *testing.T, kind uint8, tag uint64, body []byte) {
		op, ok := ParseOp(ring.Kind(kind), tag, body)
		if !ok {
			return
		}
		op.TryWrite(dialer.Tx(port.Requests))
		rx := acceptor.Rx(port.Requests)
		defer rx.Advance()
		if gotKind, gotTag, got := rx.Peek(); gotKind != op.Kind || gotTag != tag || !bytes.Equal(got, body) || op.Length > MaxSharedBytes {
			t.Errorf("%x decoded as %+v", body, op)
		}
	})
}
