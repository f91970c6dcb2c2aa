package uplink

import (
	"testing"

	"pgregory.net/rapid"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestBatchesAccountForEveryEventOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := backlog{limit: rapid.IntRange(1, 200).Draw(t, "limit")}
		var sent uint64
		t.Repeat(map[string]func(*rapid.T){
			"report": func(t *rapid.T) {
				for range rapid.IntRange(1, 150).Draw(t, "events") {
					b.add(&weftv1.Event{})
				}
			},
			"acknowledge": func(t *rapid.T) { b.drop(rapid.Uint64Range(0, sent).Draw(t, "acked")) },
			"reconnect":   func(t *rapid.T) { sent = rapid.Uint64Range(0, sent).Draw(t, "stored") },
			"send": func(t *rapid.T) {
				batch := b.after(sent)
				if len(batch) > batchItems || (len(batch) == 0) != (sent == b.last) || len(b.events) > b.limit {
					t.Fatalf("a batch of %d after %d of %d, holding %d", len(batch), sent, b.last, len(b.events))
				}
				for _, event := range batch {
					if sent += max(1, event.GetLost()); event.GetSequence() != sent {
						t.Fatalf("got %v, want number %d", event, sent)
					}
				}
			},
		})
	})
}

func TestOnlyEventsPushedOutCountAsDropped(t *testing.T) {
	u := &Uplink{backlog: backlog{limit: 3}}
	for range 5 {
		u.Report(&weftv1.Event{})
	}
	u.acknowledged(4)
	if got, want := u.Stats(), (Stats{Backlog: 1, Dropped: 2}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
