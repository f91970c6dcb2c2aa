package csi_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

func TestAVolumeServesItsPodUntilUnpublished(t *testing.T) {
	t.Parallel()
	ctx := fabrictest.Context(t)
	n1, _ := startNodes(t)
	p := n1.run("web", "front")
	equal(t, must.Get(os.Stat(p.socket)).Mode().Perm(), 0o666)
	if out := n1.Run(t, "check", "--agent", p.socket); !strings.Contains(out, "service account web/front") || !strings.Contains(out, "2 up: n1 n2") {
		t.Errorf("weft check printed %q", out)
	}
	must.Get(p.attach().Export(ctx, "table", 4096))
	must.OK(t, p.publish())
	mapsMemory := func() bool {
		return strings.Contains(string(must.Get(os.ReadFile(fmt.Sprintf("/proc/%d/maps", n1.Pid())))), "memfd:weft-")
	}
	equal(t, mapsMemory(), true)

	must.OK(t, os.WriteFile(filepath.Join(p.request.GetTargetPath(), "litter"), nil, 0o600))
	must.OK(t, p.unpublish())
	equal(t, mapsMemory(), false)
	equal(t, len(must.Get(os.ReadDir(filepath.Dir(p.request.GetTargetPath())))), 0)
	must.OK(t, p.unpublish())
	must.Get(n1.run("web", "front").attach().Export(ctx, "table", 4096))
}

func TestBadRequestsAreRefused(t *testing.T) {
	t.Parallel()
	n1, _ := startNodes(t)
	for _, attributes := range []map[string]string{
		{prefix + "pod.uid": "guessed"}, {prefix + "ephemeral": "false"}, {prefix + "serviceAccount.name": ""},
		{prefix + "pod.namespace": "default.hosts"}, {"namespace": "other"},
	} {
		equal(t, status.Code(n1.schedule("web", "front").with(attributes).publish()), codes.InvalidArgument)
	}
	outside := fabrictest.TempDir(t)
	for _, path := range []string{"", outside + "/mount", n1.dir + "/pods/../volumes/kubernetes.io~csi/v/mount"} {
		p := n1.schedule("web", "front")
		p.request.TargetPath = path
		equal(t, status.Code(p.publish()), codes.InvalidArgument)
		equal(t, status.Code(p.unpublish()), codes.InvalidArgument)
	}
	linked := n1.schedule("web", "front")
	must.OK(t, os.Symlink(outside, linked.request.GetTargetPath()))
	equal(t, status.Code(linked.publish()), codes.FailedPrecondition)
	equal(t, len(must.Get(os.ReadDir(outside))), 0)
	equal(t, status.Code(n1.run("web", "front").with(map[string]string{prefix + "pod.namespace": "db"}).publish()), codes.AlreadyExists)
}

func TestPodsRideThroughARestart(t *testing.T) {
	t.Parallel()
	ctx := fabrictest.Context(t)
	n1, _ := startNodes(t)
	p, gone := n1.run("web", "front"), n1.run("web", "front")
	copy(must.Get(p.attach().Export(ctx, "table", 4096)).Bytes(), "kept")
	n1.Kill()
	must.OK(t, os.RemoveAll(gone.request.GetTargetPath()))
	var late *weft.Client
	attached := make(chan error)
	go func() {
		var err error
		// A loaded machine may outlast the patience of one call.
		for late == nil && ctx.Err() == nil {
			late, err = weft.Attach(ctx, &weft.AttachOptions{Socket: p.socket})
		}
		attached <- err
	}()
	n1.Restart(t)
	must.OK(t, <-attached)
	defer late.Close()
	is(t, errOf(late.Export(ctx, "table", 1)), weft.ErrNameTaken)
	equal(t, string(must.Get(must.Get(late.Import(ctx, "table", &weft.ImportOptions{Wait: true})).Map(ctx)).Bytes()[:4]), "kept")
	is(t, errOf(os.Stat(gone.request.GetTargetPath())), fs.ErrNotExist)
	equal(t, len(must.Get(os.ReadDir(filepath.Join(n1.StateDir(), "volumes")))), 1)
	n1.register()
	must.OK(t, gone.unpublish())
	must.OK(t, p.unpublish())
}
