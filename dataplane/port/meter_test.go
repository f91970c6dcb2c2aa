package port

import (
	"testing"

	"github.com/weftfabric/weft/dataplane/ring"
)

func TestWrittenCountOutlastsResizeAndRelease(t *testing.T) {
	dialer, acceptor := pair(t)
	dialer.Meter()
	acceptor.Meter()
	tx := dialer.Tx(Requests)
	tx.TryWrite(1, 0, make([]byte, 100))                 // two cells
	if err := tx.Resize(2 * ring.MinCells); err != nil { // one
		t.Fatal(err)
	}
	tx.TryWrite(1, 0, nil)
	dialer.Tx(Control).TryWrite(1, 0, nil)
	acceptor.Tx(Replies).TryWrite(1, 0, nil)
	dialer.Discard(over)
	got := [...]uint64{dialer.TakeWritten(), dialer.TakeWritten(), acceptor.TakeWritten()}
	if want := [...]uint64{5 * ring.CellBytes, 0, ring.CellBytes}; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
