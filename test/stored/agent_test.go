package stored_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// TestAnAgentCarriesOn has an empty etcd, so that all that n1 knows is from its folder.
func TestAnAgentCarriesOn(t *testing.T) {
	forEachRelease(t, func(t *testing.T, folder string) {
		f := start(t, nil)
		kubelet := kubeletDir(t)
		must.OK(t, os.Mkdir(filepath.Join(kubelet, podMount), 0o755))
		n1, n2 := f.AddNode(t, "--kubelet-dir="+kubelet), f.AddNode(t)
		f.Controller.Kill()
		n1.Kill()
		restoreState(t, n1, folder+"/agent")
		n1.Restart(t)

		client := f.attach(n1.Socket)
		for node, want := range map[string]string{"n5": "was removed", "paused": "is disabled"} {
			if _, err := client.Import(f.ctx, node+"/table", nil); !errors.Is(err, weft.ErrPermission) || !strings.Contains(err.Error(), want) {
				t.Errorf("with no controller, an import from %s gave %v, want that it %s", node, err, want)
			}
		}
		if _, err := client.Export(f.ctx, "table", 4096); !errors.Is(err, weft.ErrNameTaken) {
			t.Errorf("an export under a living client's name gave %v", err)
		}
		if _, err := client.Listen(f.ctx, "inbox", nil); !errors.Is(err, weft.ErrNameTaken) {
			t.Errorf("listening under a living client's name gave %v", err)
		}

		f.restartController()
		f.AwaitUp(t)
		leaked := f.awaitEntry("n1", "leaked")
		equal(t, "the revoked segment",
			fmt.Sprintln(leaked.GetRevocation(), leaked.GetNamespace(), leaked.GetSize(), leaked.GetAllow(), leaked.GetOwner().GetNode(), leaked.GetId() != 0),
			fmt.Sprintln(weftv1.Revocation_REVOCATION_PENDING, "default 8192 [read:*] n1 true"))

		must.Get(f.attach(filepath.Join(kubelet, podMount, "agent.sock")).Export(f.ctx, "cart", 4096))
		owner := f.awaitEntry("n1", "cart").GetOwner()
		equal(t, "the pod", owner.GetNamespace()+"/"+owner.GetServiceAccount(), "shop/cashier")

		must.Get(f.attach(n2.Socket).Export(f.ctx, "table", 4096, "read:*"))
		if epoch := f.connect(client); epoch <= 3 {
			t.Errorf("the epoch is %d, and n1 had seen at least 3", epoch)
		}
	})
}

// restoreState gives a node a recorded folder, and stands in for its clients.
func restoreState(t *testing.T, node *fabrictest.Node, from string) {
	must.OK(t, os.RemoveAll(node.StateDir()))
	must.OK(t, os.CopyFS(node.StateDir(), os.DirFS(from)))
	for _, path := range must.Get(filepath.Glob(node.StateDir() + "/clients/*/lock")) {
		must.OK(t, os.Remove(path))
		must.OK(t, unix.Mkfifo(path, 0o400))
		lock := must.Get(os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0))
		t.Cleanup(func() { _ = lock.Close() })
		must.OK(t, unix.Flock(int(lock.Fd()), unix.LOCK_SH))
	}
	// Certificates expire, so a recording has none. These lie where a join puts them.
	must.OK(t, os.CopyFS(node.StateDir()+"/identity", os.DirFS(node.Credentials())))
	node.AddFlags("--credentials=")
}
