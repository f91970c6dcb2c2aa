package control

import (
	"os"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
	"github.com/weftfabric/weft/test/traffic"
)

const directory = "/weft/dev/v1/directory/"

// backUp copies the data folder of a lone etcd, as a snapshot of its disk would.
func backUp(t *testing.T, etcd *fabrictest.Daemon) (backup string) {
	backup = t.TempDir()
	etcd.Stop(t)
	defer etcd.Resume()
	must.OK(t, os.CopyFS(backup, os.DirFS(etcd.StateDir())))
	return backup
}

func restore(t *testing.T, etcd *fabrictest.Daemon, backup string) {
	etcd.Kill()
	must.OK(t, os.RemoveAll(etcd.StateDir()))
	must.OK(t, os.CopyFS(etcd.StateDir(), os.DirFS(backup)))
	etcd.Restart(t)
}

func epochOf(load *traffic.Load) uint64 {
	return load.Flows()[traffic.Flow{From: load.Workers[0], To: load.Workers[1]}].Epoch
}

func TestAControllerRestartedUnderLoad(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{})
	load := traffic.Start(t, f.Nodes...)
	for range 2 {
		f.Controller.Restart(t)
		// Only agents that are back can report this.
		segment, err := wefttest.Attach(t, f.Node(2)).Export(t.Context(), "news", 1)
		must.OK(t, err)
		awaitSegments(t, f.Admin, "n1/w1", "n2/news", "n2/w2")
		must.OK(t, segment.Close())
		load.AwaitListed(f)
	}
	load.AwaitFlowing()
	load.RequireUnbroken()
}

func TestAnEmptyOrAnOlderEtcd(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ older, running bool }{
		"empty": {}, "older": {older: true},
		"empty, under a running controller": {running: true},
		"older, under a running controller": {older: true, running: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := fabrictest.Start(t, fabrictest.Options{Etcd: 1})
			load, backup := traffic.Start(t, f.Nodes...), t.TempDir()
			if load.AwaitListed(f); c.older {
				backup = backUp(t, f.Etcd[0])
			}
			forget := func() {
				if !c.running {
					f.Controller.Kill()
					defer f.Controller.Restart(t)
				}
				restore(t, f.Etcd[0], backup)
			}
			first := epochOf(load)
			for range 2 {
				f.Node(2).Restart(t)
				load.AwaitFlowing()
			}
			load.AwaitListed(f)

			// The agents bring back what etcd has lost, and their session goes on.
			latest, ends := epochOf(load), load.Total().Ends
			forget()
			segment, err := wefttest.Attach(t, f.Node(2)).Export(t.Context(), "news", 1)
			must.OK(t, err)
			awaitSegments(t, f.Admin, "n1/w1", "n2/news", "n2/w2")
			must.OK(t, segment.Close())
			load.AwaitListed(f)
			hello := &weftv1.LinkHello{
				MinVersion: 1, MaxVersion: 1, Purpose: weftv1.LinkPurpose_LINK_PURPOSE_SESSION, Epoch: first,
				SourceIncarnation: describe(t, f, f.Node(2)).GetIncarnation(), TargetIncarnation: describe(t, f, f.Node(1)).GetIncarnation(),
			}
			probe := greet(t, f.Node(2), f.Node(1), hello) // Even a refusal tells the configuration.
			hello.Revision, hello.Cookie = probe.GetRevision(), probe.GetCookie()
			if answer := greet(t, f.Node(2), f.Node(1), hello); answer.GetRefusal() != weftv1.LinkRefusal_LINK_REFUSAL_LEFT_EPOCH {
				t.Errorf("a hello in epoch %d, when it is %d, got %v", first, latest, answer)
			}
			if load.AwaitFlowing(); load.Total().Ends != ends {
				t.Errorf("the session did not survive: %v", load.Flows())
			}

			// Now no running process knows the latest epoch.
			f.Node(1).Kill()
			f.Node(2).Kill()
			forget()
			f.Node(1).Restart(t)
			f.Node(2).Restart(t)
			if load.AwaitFlowing(); epochOf(load) <= latest {
				t.Errorf("epoch %d was issued after %d", epochOf(load), latest)
			}
			load.AwaitListed(f)
		})
	}
}

func dialEtcd(t *testing.T, f *fabrictest.Fabric) *clientv3.Client {
	etcd, err := clientv3.New(clientv3.Config{Endpoints: f.EtcdEndpoints(), Logger: zap.NewNop()})
	must.OK(t, err)
	t.Cleanup(func() { _ = etcd.Close() })
	return etcd
}

func leases(t *testing.T, etcd *clientv3.Client) []clientv3.LeaseStatus {
	response, err := etcd.Leases(fabrictest.Context(t))
	must.OK(t, err)
	if len(response.Leases) == 0 {
		t.Fatal("no controller holds a lease")
	}
	return response.Leases
}

// awaitAgreement requires that etcd holds just these segments, and waits until
// the first controller lists them.
func awaitAgreement(t *testing.T, f *fabrictest.Fabric, etcd *clientv3.Client, want ...string) {
	t.Helper()
	first, err := admin.Dial([]string{f.Controller.Address()}, f.Dir.AdminCredentials())
	must.OK(t, err)
	defer first.Close()
	awaitSegments(t, first, want...)
	if got := storedSegments(t, etcd); !slices.Equal(got, want) {
		t.Errorf("the controller lists %q, and etcd holds %q", want, got)
	}
}

func storedSegments(t *testing.T, etcd *clientv3.Client) (addresses []string) {
	response, err := etcd.Get(fabrictest.Context(t), directory, clientv3.WithPrefix())
	must.OK(t, err)
	for _, kv := range response.Kvs {
		parts := strings.Split(strings.TrimPrefix(string(kv.Key), directory), "/") // node, namespace, name, kind
		addresses = append(addresses, parts[0]+"/"+parts[2])
	}
	return addresses
}

func TestARevokedLease(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Etcd: 1})
	etcd, before := dialEtcd(t, f), offer(t, f.Node(1), "before")
	revoked := leases(t, etcd)
	for _, lease := range revoked {
		_, err := etcd.Revoke(t.Context(), lease.ID)
		must.OK(t, err)
	}
	fabrictest.Eventually(t, "the controller to take another lease", func() bool {
		response, err := etcd.Leases(t.Context())
		return err == nil && len(response.Leases) > 0
	})
	after := offer(t, f.Node(2), "after")
	awaitAgreement(t, f, etcd, before, after)
	reach(t, wefttest.Attach(t, f.Node(1)), after)
	requireNobodyExpired(t, f)
}

func TestACompactionDuringABrokenWatch(t *testing.T) {
	t.Parallel()
	ctx, f := fabrictest.Context(t), fabrictest.Start(t, fabrictest.Options{Etcd: 1})
	kept := offer(t, f.Node(2), "kept")
	awaitSegments(t, f.Admin, kept)

	// On a slow machine the lease may lapse first, which shows nothing of compaction.
	fabrictest.Eventually(t, "the controller to meet a compaction", func() bool {
		f.Controller.Stop(t)
		f.Etcd[0].Restart(t)
		etcd := dialEtcd(t, f)
		_, err := etcd.Delete(ctx, directory, clientv3.WithPrefix()) // the change that it misses
		must.OK(t, err)
		latest, err := etcd.Put(ctx, "/unrelated", "")
		must.OK(t, err)
		_, err = etcd.Compact(ctx, latest.Header.GetRevision(), clientv3.WithCompactPhysical())
		must.OK(t, err)
		f.Controller.Resume()
		fabrictest.Eventually(t, "the controller to repair the directory", func() bool { return len(storedSegments(t, etcd)) > 0 })
		awaitAgreement(t, f, etcd, kept)
		return strings.Contains(f.Controller.Log(), "compacted")
	})
	reach(t, wefttest.Attach(t, f.Node(1)), kept)
}

// A replica with no agent makes no write whose failure would tell it.
func TestAnOlderEtcdUnderIdleReplicas(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 1, Controllers: 2})
	kept := offer(t, f.Node(1), "kept")
	awaitSegments(t, f.Admin, kept)
	backup := backUp(t, f.Etcd[0])
	// The view must be well ahead of the backup, or etcd's revision would soon pass it.
	etcd := dialEtcd(t, f)
	for range 50 {
		_, err := etcd.Put(t.Context(), "/unrelated", "")
		must.OK(t, err)
	}
	forgotten := f.AddNode(t)
	f.AwaitUp(t)
	forgotten.Kill()
	f.Node(1).Kill()
	awaitSegments(t, f.Admin)

	restore(t, f.Etcd[0], backup)
	for _, controller := range f.Controllers {
		replica, err := admin.Dial([]string{controller.Address()}, f.Dir.AdminCredentials())
		must.OK(t, err)
		defer replica.Close()
		fabrictest.Eventually(t, controller.Name()+" to forget n2, as etcd has", func() bool {
			nodes, err := replica.Nodes(t.Context())
			return err == nil && len(nodes) == 1
		})
	}
}
