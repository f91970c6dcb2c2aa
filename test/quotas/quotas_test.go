package quotas_test

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestAGluttonIsRefusedAuditedAndForgotten(t *testing.T) {
	t.Parallel()
	for name, appetite := range appetites {
		t.Run(name, func(t *testing.T) {
			f := start(t, flagOf(name))
			ctx, observer := fabrictest.Context(t), wefttest.Attach(t, f.Node(1))
			endpoint, err := observer.Listen(ctx, "service", nil)
			must.OK(t, err)
			glutton := gorge(t, f, name)
			if q := quotasOf(t, observer)[name]; q.Limit != appetite.limit || q.Used > q.Limit || q.Used == 0 && name != "rate" || q.Flag != "quota-"+name {
				t.Errorf("Limits reports %+v for a used quota of %d", q, appetite.limit)
			}

			// The same uid on another node is another identity. A notice to the
			// endpoint's owner would be on the glutton's own descriptors.
			if name != "descriptors" {
				channel, err := wefttest.Attach(t, f.Node(2)).Dial(ctx, "n1/service", nil)
				must.OK(t, err)
				must.OK(t, channel.Send(ctx, &weft.Message{}))
				must.OK(t, errOf(endpoint.Recv(ctx, weft.Match{})))
			}

			fabrictest.Eventually(t, "an audit event", func() bool {
				events, err := f.Admin.Events(ctx)
				must.OK(t, err)
				for _, e := range events {
					if a := e.GetAudit(); a.GetTarget() == name && a.GetOutcome() == weftv1.AuditOutcome_AUDIT_OUTCOME_REFUSED {
						return e.GetClient().GetNode() == "n1"
					}
				}
				return false
			})
			glutton.Signal(syscall.SIGKILL)
			must.OK(t, endpoint.Close())
			awaitOnlyAttached(t, observer)
		})
	}
}

func TestAPeerCannotMakeAnAgentAllocatePastItsBudget(t *testing.T) {
	f := start(t, "--quota-peer-memory=8MiB")
	ctx, peer := fabrictest.Context(t), wefttest.Attach(t, f.Node(2))
	must.OK(t, errOf(wefttest.Attach(t, f.Node(1)).Listen(ctx, "service", nil)))
	const mebibyte = 1 << 14 // cells
	refused(t, errOf(peer.Dial(ctx, "n1/service", &weft.DialOptions{Depth: 4 * mebibyte})), "--quota-peer-memory")

	channel, err := peer.Dial(ctx, "n1/service", nil)
	must.OK(t, err)
	for range 20 { // rings that the reader has left no longer count
		must.OK(t, channel.Resize(ctx, mebibyte))
	}
	must.OK(t, channel.Resize(ctx, 8*mebibyte))
	fabrictest.Eventually(t, "the channel to end", func() bool { return channel.Err() != nil })
	refused(t, channel.Err(), "--quota-peer-memory")
	fabrictest.Eventually(t, "all of the budget to be back", func() bool {
		return errOf(peer.Dial(ctx, "n1/service", &weft.DialOptions{Depth: 2 * mebibyte})) == nil
	})
}

func TestBuffersCountAsMappedUntilTheyAreClosed(t *testing.T) {
	f := start(t, "--quota-mapped=8MiB")
	ctx, client := fabrictest.Context(t), wefttest.Attach(t, f.Node(1))
	imported, err := client.Import(ctx, "n2/hub", nil)
	must.OK(t, err)
	for range 4 {
		buffer, err := imported.Alloc(4 << 20)
		must.OK(t, err)
		fabrictest.Eventually(t, "the charge", func() bool { return quotasOf(t, client)["mapped"].Used == 4<<20 })
		must.OK(t, buffer.Close())
		fabrictest.Eventually(t, "the refund", func() bool { return quotasOf(t, client)["mapped"].Used == 0 })
	}
	_, _ = imported.Alloc(9 << 20) // the agent may refuse before this returns
	fabrictest.Eventually(t, "the import to end", func() bool { return imported.Err() != nil })
	refused(t, imported.Err(), "--quota-mapped")
	awaitOnlyAttached(t, client)
}

func TestAnOwnerAtItsQuotasCanStillRevoke(t *testing.T) {
	f := start(t, "--quota-names=1", "--quota-mapped=1MiB", "--quota-mappings=1")
	ctx := fabrictest.Context(t)
	segment, err := wefttest.Attach(t, f.Node(1)).Export(ctx, "full", 1<<20, "rw:*")
	must.OK(t, err)
	imported, err := wefttest.Attach(t, f.Node(2)).Import(ctx, "n1/full", nil)
	must.OK(t, err)
	must.OK(t, segment.Republish(ctx, "rw:node=n1"))
	fabrictest.Eventually(t, "the import to end", func() bool { return imported.Err() != nil })
}

func TestTheDescriptorsChargedCoverThoseReallyOpen(t *testing.T) {
	const most = 200
	f := start(t, fmt.Sprint("--quota-descriptors=", most))
	ctx, client := fabrictest.Context(t), wefttest.Attach(t, f.Node(1))
	must.OK(t, dialling(ctx, client)) // the link is not the client's
	open := func() int {
		files, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", f.Node(1).Pid()))
		must.OK(t, err)
		return len(files)
	}
	before := open()
	var err error
	for i := 0; err == nil && i < most; i++ {
		err = cmp.Or(exporting(1)(ctx, client), importing(ctx, client), dialling(ctx, client))
	}
	refused(t, err, "--quota-descriptors")
	if grown := open() - before; grown > most || grown < most/2 {
		t.Errorf("the agent really opened %d files for a quota of %d", grown, most)
	}
}

func TestTheDefaultsLeaveRoomForRealUse(t *testing.T) {
	f := start(t)
	ctx, client := fabrictest.Context(t), wefttest.Attach(t, f.Node(1))
	for i := range 1000 {
		if err := dialling(ctx, client); err != nil {
			t.Fatal(fmt.Errorf("channel %d: %w", i, err))
		}
	}
	quotas := quotasOf(t, client)
	if quotas["channels"].Used != 1000 || quotas["mapped"].Limit < 100*(10<<30) {
		t.Errorf("with 1,000 channels the quotas are %+v", quotas)
	}
	observer := wefttest.Attach(t, f.Node(1))
	must.OK(t, client.Close())
	awaitOnlyAttached(t, observer)
}
