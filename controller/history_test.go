package controller_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	ct "github.com/weftfabric/weft/controller/controllertest"
	"github.com/weftfabric/weft/internal/must"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestACursorIsRefusedAfterEtcdIsRestoredOrWiped(t *testing.T) {
	t.Parallel()
	c := ct.New(t).Start()
	publishMany := func(n int) (last string) {
		a := attach(t, c, "n1", hello(1))
		for i := range n {
			a.report(about(publish, fmt.Sprint("s", i)))
		}
		events := c.Events()
		return events[len(events)-1].GetCursor()
	}
	resume := func(cursor string) error {
		_, err := must.Get(c.API().WatchEvents(t.Context(), &weftv1.WatchEventsRequest{Cursor: cursor})).Recv()
		return err
	}
	kept := publishMany(1)
	c.Stop()
	backup := t.TempDir()
	equal(t, os.CopyFS(backup, os.DirFS(c.Config.DataDir)), nil)
	c.Start()
	lost := publishMany(3)
	c.Stop()

	// Each new history grows past the revision of the old cursors.
	c.Config.DataDir = backup
	c.Start()
	publishMany(20)
	equal(t, resume(kept), nil)
	hasCode(t, resume(lost), codes.OutOfRange)
	c.Stop()

	c.Config.DataDir = t.TempDir()
	c.Start()
	hasCode(t, resume(lost), codes.OutOfRange)
	publishMany(20)
	hasCode(t, resume(kept), codes.OutOfRange)
	hasCode(t, resume(lost), codes.OutOfRange)
}

func TestAWatcherThatDoesNotReadHoldsNothingUpAndIsTold(t *testing.T) {
	t.Parallel()
	c := ct.New(t)
	c.Config.EventHistory = 64
	a := attach(t, c.Start(), "n1", hello(1))
	slow := must.Get(c.API().WatchEvents(t.Context(), &weftv1.WatchEventsRequest{}))
	must.Get(slow.Recv())
	// Far more than gRPC buffers for a stream that is not read.
	for range 48 {
		var events []*weftv1.Event
		for range 64 {
			event := about(publish, "s")
			event.Entry.Allow = []string{strings.Repeat("x", 4000)}
			events = append(events, event)
		}
		a.report(events...)
	}
	ct.Await(t, "the history is trimmed", func() bool { return len(c.Events()) <= 2*64 })
	for sequence := uint64(0); ; {
		page, err := slow.Recv()
		if err != nil {
			hasCode(t, err, codes.OutOfRange)
			return
		}
		for _, event := range page.GetEvents() {
			sequence++
			equal(t, event.GetSequence(), sequence)
		}
		if sequence == a.sequence {
			t.Fatal("the controller kept every event for the watcher")
		}
	}
}

func TestAnotherReplicaTakesOverAWatchAndTheTrimming(t *testing.T) {
	t.Parallel()
	first := ct.New(t)
	externalEtcd(t, first)
	first.Config.EventHistory = 5
	first.Start()
	a := attach(t, first, "n1", hello(1))
	for i := range 10 {
		a.report(about(publish, fmt.Sprint("s", i)))
	}
	ct.Await(t, "the first replica is elected, and trims", func() bool { return len(first.Events()) == 5 })
	second := first.Replica().Start()
	a = attach(t, second, "n1", hello(1))
	cursor := first.Events()[4].GetCursor()
	first.Stop()

	watch := must.Get(second.API().WatchEvents(t.Context(), &weftv1.WatchEventsRequest{Cursor: cursor}))
	for i := range 10 {
		a.report(about(publish, fmt.Sprint("t", i)))
		equal(t, must.Get(watch.Recv()).GetEvents()[0].GetSequence(), a.sequence)
	}
	ct.Await(t, "the second replica trims", func() bool { return len(second.Events()) == 5 })
}
