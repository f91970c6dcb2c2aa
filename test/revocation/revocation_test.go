package revocation_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/fabrictest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// The agent has its stream to only one of the replicas.
func TestServedImportersAreCutOffThroughEitherReplica(t *testing.T) {
	w := newWorld(t, nil)
	segment := w.export(1, "read:*", "rw:node=n2")
	copy(segment.Bytes(), "old")
	var former *weftv1.Entry
	for _, address := range w.ControllerAddresses() {
		near, far := w.importOn(1), w.importOn(2)
		if _, err := near.Map(fabrictest.Context(t)); !errors.Is(err, weft.ErrNotMappable) {
			t.Fatalf("the agent does not serve the reader on its host: %v", err)
		}
		replica, err := admin.Dial([]string{address}, w.Dir.AdminCredentials())
		w.ok(err)
		defer replica.Close()
		through := *w
		through.Fabric = &fabrictest.Fabric{Admin: replica}
		entry := through.listedAs(none)
		if former != nil {
			_, err := replica.RevokeSegment(w.ctx, former)
			w.contains(fmt.Sprint(err), "published anew")
			w.ok(w.get(far))
		}

		through.revoke(entry, done)
		w.revoked(w.get(near))
		w.revoked(far.Put(w.ctx, []byte("bad"), 0))
		w.contains(far.Err().Error(), "an admin has revoked")
		w.refusedEverywhere()
		through.revoke(entry, done)

		<-segment.Revoked()
		w.revoked(segment.Republish(w.ctx, "rw:*"))
		w.ok(segment.Unpublish(w.ctx))
		w.unlisted()
		w.ok(segment.Publish(w.ctx, w.name, "read:*", "rw:node=n2"))
		select {
		case <-segment.Revoked():
			t.Fatal("the new publication counts as revoked")
		default:
		}
		w.contains(string(segment.Bytes()), "old")
		former = entry
	}
	fabrictest.Eventually(t, "the audit event", func() bool {
		events, err := w.Admin.Events(w.ctx)
		w.ok(err)
		return slices.ContainsFunc(events, func(e *weftv1.Event) bool {
			a := e.GetAudit()
			return a.GetAction() == "segment.revoke" && a.GetTarget() == "n1/default/"+w.name && a.GetOutcome() == weftv1.AuditOutcome_AUDIT_OUTCOME_DONE
		})
	})
}

func TestItIsPendingUntilAStoppedOwnerHasMoved(t *testing.T) {
	for _, restart := range []string{"never", "before", "after"} {
		t.Run("restart-"+restart, func(t *testing.T) {
			var own *fabrictest.Options
			if restart != "never" {
				own = &fabrictest.Options{}
			}
			w := newWorld(t, own)
			owner := w.startOwner()
			near, kept := w.importOn(1), w.descriptor()
			if restart == "before" {
				w.restartAgent() // The next agent has seen no import.
			}
			entry := w.listedAs(none)
			far, err := w.attach(2).Import(w.ctx, "n1/"+w.name, &weft.ImportOptions{Wait: true})
			w.ok(err)
			owner.Freeze(t)

			w.revoke(entry, pending)
			w.revoked(w.get(far))
			if restart == "after" {
				w.restartAgent()
			}
			w.refusedEverywhere()
			w.revoke(w.listedAs(pending), pending)

			owner.Signal(syscall.SIGCONT)
			owner.Stdout.Expect(t, "told")
			w.revoked(w.get(near))
			w.refusedEverywhere()
			w.revoke(entry, pending)

			fmt.Fprintln(owner.Stdin)
			owner.Stdout.Expect(t, "kept old")
			w.unlisted()
			held := make([]byte, 3)
			_, err = kept.ReadAt(held, 0)
			w.ok(err)
			w.contains(string(held), "old")
		})
	}
}

func TestDoneHoldsAcrossARestartAndEndsWithItsOwner(t *testing.T) {
	w := newWorld(t, &fabrictest.Options{Nodes: 1})
	owner := w.startOwner()
	entry := w.listedAs(none)
	owner.Freeze(t)
	w.revoke(entry, done)
	w.restartAgent()
	w.listedAs(done)
	w.refusedEverywhere()
	owner.Signal(syscall.SIGKILL)
	w.unlisted()
}

func TestItWaitsForAnAgentThatIsAway(t *testing.T) {
	w := newWorld(t, &fabrictest.Options{Nodes: 1})
	owner := w.startOwner()
	entry := w.listedAs(none)
	owner.Freeze(t) // The order will find a name that is only kept.
	w.Node(1).Kill()
	w.unlisted()
	w.contains(w.fails("segment", "revoke", "n1/"+w.name), "node n1 is down")
	w.contains(w.fails("segment", "revoke", "n1/"+w.name, "--id", fmt.Sprintf("%x", entry.GetId())), "the revocation is stored")
	entry.Id++
	w.revoke(entry, requested) // It must neither hit the segment nor displace the other order.

	w.Controller.Restart(t)
	w.restartAgent()
	w.listedAs(pending)
	owner.Signal(syscall.SIGCONT)
	owner.Stdout.Expect(t, "told")
	w.refusedEverywhere()
	fmt.Fprintln(owner.Stdin)
	owner.Stdout.Expect(t, "kept old")
	w.unlisted()
}

func TestItShowsAsRequestedUntilTheAgentConfirms(t *testing.T) {
	w := newWorld(t, &fabrictest.Options{Nodes: 1, ControllerFlags: []string{"--down-after=5m"}})
	segment := w.export(1)
	entry := w.listedAs(none)
	w.Node(1).Stop(t)
	w.revoke(entry, requested)
	w.listedAs(requested)
	w.Node(1).Resume()
	<-segment.Revoked()
	w.listedAs(done)
}

func TestTheCommandLine(t *testing.T) {
	w := newWorld(t, nil)
	w.contains(w.fails("segment", "revoke", w.name), "no segment")
	w.contains(w.fails("segment", "revoke", "n9/"+w.name, "--id", "1"), "not a member")
	w.contains(w.fails("segment", "revoke", "n1/"+w.name, "--id", "1"), "publishes no segment")

	exporter := w.Node(1).Start(t, "segment", "export", w.name, "--size", "3")
	exporter.Stdout.Expect(t, "ready")
	near, namesake := w.importOn(1), w.export(2)
	fabrictest.Eventually(t, "both entries", func() bool { return w.entry("n1") != nil && w.entry("n2") != nil })
	w.contains(w.fails("segment", "revoke", w.name), "both n1 and n2")
	exporter.Freeze(t)
	w.contains(w.Node(2).Run(t, "segment", "revoke", "n1/"+w.name), "pending until its owner has moved")
	exporter.Signal(syscall.SIGCONT)
	exporter.Stdout.Expect(t, "revoked by an admin")
	w.revoked(w.get(near))
	w.unlisted()

	w.contains(w.Node(2).Run(t, "segment", "revoke", w.name, "-o", "json"), `"revocation":"done"`)
	<-namesake.Revoked()
	fabrictest.Eventually(t, "the list to show it", func() bool {
		return regexp.MustCompile(w.name + " .* done").MatchString(w.Node(2).Run(t, "segment", "list"))
	})
}

func TestTheAgentMovesAGRPCExport(t *testing.T) {
	w := newWorld(t, nil)
	conn, err := grpc.NewClient("unix://"+w.Node(1).Socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	w.ok(err)
	defer conn.Close()
	stream, err := weftv1.NewAgentServiceClient(conn).Export(w.ctx)
	w.ok(err)
	step := func(request *weftv1.ExportRequest) *weftv1.ExportResponse {
		w.ok(stream.Send(request))
		response, err := stream.Recv()
		w.ok(err)
		return response
	}
	step(&weftv1.ExportRequest{Step: &weftv1.ExportRequest_Create_{Create: &weftv1.ExportRequest_Create{Size: 3}}})
	step(&weftv1.ExportRequest{Step: &weftv1.ExportRequest_Publish_{Publish: &weftv1.ExportRequest_Publish{Name: w.name}}})
	kept := w.descriptor()
	_, err = kept.WriteAt([]byte("old"), 0)
	w.ok(err)
	_, err = w.Admin.RevokeSegment(w.ctx, w.listedAs(none))
	w.ok(err)
	w.unlisted()
	_, err = kept.WriteAt([]byte("bad"), 0)
	w.ok(err)

	if r := step(&weftv1.ExportRequest{Step: &weftv1.ExportRequest_Read_{Read: &weftv1.ExportRequest_Read{Length: 4}}}); r.GetFailure() == nil {
		t.Fatalf("a read past the end gave %v", r)
	}
	if r := step(&weftv1.ExportRequest{Step: &weftv1.ExportRequest_Read_{Read: &weftv1.ExportRequest_Read{Length: 3}}}); string(r.GetData()) != "old" || r.GetName() != "" {
		t.Fatalf("after the revocation the owner got %v", r)
	}
}
