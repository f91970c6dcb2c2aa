package stored_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// A recording has the hashes of these in place of those of its random secrets.
const (
	tokenSecret  = "aaaaaaaaaaaaaaaaaaaaaaaaaa"
	signInSecret = "bbbbbbbbbbbbbbbbbbbbbbbbbb"
)

// podMount is where, in the kubelet's folder, the recorded pod has its volume.
const podMount = "pods/0123-abcd/volumes/kubernetes.io~csi/weft/mount"

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func forEachRelease(t *testing.T, test func(t *testing.T, folder string)) {
	t.Parallel()
	for _, release := range must.Get(os.ReadDir("testdata")) {
		t.Run(release.Name(), func(t *testing.T) { test(t, filepath.Join("testdata", release.Name())) })
	}
}

type fabric struct {
	*fabrictest.Fabric
	t    *testing.T
	ctx  context.Context
	etcd *clientv3.Client
}

// start returns a controller and its etcd, with no agent yet.
func start(t *testing.T, place func(string) fabrictest.Place) fabric {
	f := fabric{t: t, ctx: fabrictest.Context(t)}
	f.Fabric = fabrictest.Start(t, fabrictest.Options{Nodes: fabrictest.NoNodes, Etcd: 1, Dashboard: true, Place: place})
	f.etcd = must.Get(clientv3.New(clientv3.Config{Endpoints: f.EtcdEndpoints()}))
	t.Cleanup(func() { _ = f.etcd.Close() })
	return f
}

// tick uses up a revision of etcd, and returns it.
func (f fabric) tick() int64 { return must.Get(f.etcd.Put(f.ctx, "tick", "")).Header.Revision }

// restartController starts one that marks no silent node down while the test runs.
func (f fabric) restartController() {
	f.Controller.AddFlags("--down-after=1h")
	f.Controller.Restart(f.t)
	fabrictest.Eventually(f.t, "the controller to answer", func() bool {
		_, err := f.Admin.Nodes(f.ctx)
		return err == nil
	})
}

// join starts an agent that joins with a token.
func (f fabric) join(node, token string) {
	dir := fabrictest.TempDir(f.t)
	must.OK(f.t, os.WriteFile(dir+"/token", []byte(token), 0o600))
	cmd := fabrictest.Command(f.t, "agent", "--node="+node, "--token-file="+dir+"/token", "--listen=127.77.0.9:0",
		"--controller="+f.Controller.Address(), "--state-dir="+dir, "--socket="+dir+"/agent.sock")
	fabrictest.Spawn(f.t, cmd).Stdout.Expect(f.t, "ready")
	f.awaitNode(node, weftv1.NodeState_NODE_STATE_UP)
}

func (f fabric) node(name string) *weftv1.Node {
	nodes := must.Get(f.Admin.Nodes(f.ctx))
	if i := slices.IndexFunc(nodes, func(n *weftv1.Node) bool { return n.GetName() == name }); i >= 0 {
		return nodes[i]
	}
	return nil
}

func (f fabric) awaitNode(name string, state weftv1.NodeState) {
	fabrictest.Eventually(f.t, name+" to be "+state.String(), func() bool { return f.node(name).GetState() == state })
}

func (f fabric) attach(socket string) *weft.Client {
	client := must.Get(weft.Attach(f.ctx, &weft.AttachOptions{Socket: socket}))
	f.t.Cleanup(func() { _ = client.Close() })
	return client
}

// session returns the latest of n1 and n2.
func (f fabric) session() *weftv1.Session {
	for _, session := range must.Get(f.Admin.Sessions(f.ctx)) {
		if session.GetNodeA() == "n1" && session.GetNodeB() == "n2" {
			return session
		}
	}
	return nil
}

// connect has a client of n1 import n2/table, and returns the session's epoch.
func (f fabric) connect(client *weft.Client) uint64 {
	var session *weftv1.Session
	fabrictest.Eventually(f.t, "a session of n1 and n2", func() bool {
		_, err := client.Import(f.ctx, "n2/table", nil)
		session = f.session()
		return err == nil && session.GetState() == weftv1.SessionState_SESSION_STATE_UP
	})
	return session.GetEpoch()
}

// kubeletDir returns a folder in which the recorded pod awaits its volume.
func kubeletDir(t *testing.T) string {
	dir := fabrictest.TempDir(t)
	must.OK(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(podMount)), 0o750))
	return dir
}

func (f fabric) awaitEntry(node, name string) (entry *weftv1.Entry) {
	fabrictest.Eventually(f.t, node+"/"+name+" to be listed", func() bool {
		for _, entry = range must.Get(f.Admin.EntriesWhere(f.ctx, &weftv1.ListSegmentsRequest{Node: node})) {
			if entry.GetName() == name {
				return true
			}
		}
		return false
	})
	return entry
}
