// Package csi_test runs real agents under a stand-in for the kubelet.
package csi_test

import (
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

const prefix = "csi.storage.k8s.io/"

// kubelet makes the calls that a real one does, to one node's agent.
type kubelet struct {
	*fabrictest.Node
	t      *testing.T
	dir    string
	driver spec.NodeClient
}

// startNodes returns the kubelets of n1 and n2.
func startNodes(t *testing.T) (*kubelet, *kubelet) {
	t.Helper()
	kubelets, flags := []*kubelet{{t: t}, {t: t}}, make(map[string][]string)
	for i, name := range []string{"n1", "n2"} {
		kubelets[i].dir = fabrictest.TempDir(t)
		must.OK(t, os.Mkdir(filepath.Join(kubelets[i].dir, "pods"), 0o750))
		flags[name] = []string{"--kubelet-dir", kubelets[i].dir}
	}
	f := fabrictest.Start(t, fabrictest.Options{AgentFlags: flags})
	for i, k := range kubelets {
		k.Node = f.Nodes[i]
		k.register()
	}
	return kubelets[0], kubelets[1]
}

func (k *kubelet) dial(socket string) *grpc.ClientConn {
	conn := must.Get(grpc.NewClient("unix://"+socket, grpc.WithTransportCredentials(insecure.NewCredentials())))
	k.t.Cleanup(func() { conn.Close() })
	return conn
}

func (k *kubelet) register() {
	t, ctx := k.t, fabrictest.Context(k.t)
	sockets := must.Get(filepath.Glob(filepath.Join(k.dir, "plugins_registry", "*")))
	equal(t, len(sockets), 1)
	registrar := registration.NewRegistrationClient(k.dial(sockets[0]))
	info := must.Get(registrar.GetInfo(ctx, &registration.InfoRequest{}))
	equal(t, info.GetType()+" "+info.GetName(), "CSIPlugin csi.weftfabric.io")
	equal(t, must.Get(os.Stat(info.GetEndpoint())).Mode().Perm(), 0o600)
	conn := k.dial(info.GetEndpoint())
	equal(t, must.Get(spec.NewIdentityClient(conn).GetPluginInfo(ctx, &spec.GetPluginInfoRequest{})).GetName(), info.GetName())
	k.driver = spec.NewNodeClient(conn)
	equal(t, must.Get(k.driver.NodeGetInfo(ctx, &spec.NodeGetInfoRequest{})).GetNodeId(), k.Name())
	must.Get(registrar.NotifyRegistrationStatus(ctx, &registration.RegistrationStatus{PluginRegistered: true}))
}

type pod struct {
	*kubelet
	request *spec.NodePublishVolumeRequest
	// socket leads through a link, which stands for the container's mount.
	socket string
}

// schedule returns a pod whose volume is still to be published.
func (k *kubelet) schedule(namespace, account string) *pod {
	uid := strings.ToLower(rand.Text()) + "-0123456789"
	target := filepath.Join(k.dir, "pods", uid, "volumes", "kubernetes.io~csi", "weft-with-a-long-name", "mount")
	must.OK(k.t, os.MkdirAll(filepath.Dir(target), 0o750))
	mount := filepath.Join(fabrictest.TempDir(k.t), "weft")
	must.OK(k.t, os.Symlink(target, mount))
	return &pod{k, &spec.NodePublishVolumeRequest{
		VolumeId: "csi-" + uid, TargetPath: target,
		VolumeCapability: &spec.VolumeCapability{AccessType: &spec.VolumeCapability_Mount{Mount: &spec.VolumeCapability_MountVolume{}}},
		VolumeContext: map[string]string{
			prefix + "pod.name": "p", prefix + "pod.uid": uid, prefix + "ephemeral": "true",
			prefix + "pod.namespace": namespace, prefix + "serviceAccount.name": account,
		},
	}, filepath.Join(mount, "agent.sock")}
}

func (k *kubelet) run(namespace, account string) *pod {
	p := k.schedule(namespace, account)
	must.OK(k.t, p.publish())
	return p
}

func (p *pod) with(attributes map[string]string) *pod {
	maps.Copy(p.request.GetVolumeContext(), attributes)
	return p
}

func (p *pod) publish() error {
	return errOf(p.driver.NodePublishVolume(fabrictest.Context(p.t), p.request))
}

func (p *pod) unpublish() error {
	return errOf(p.driver.NodeUnpublishVolume(fabrictest.Context(p.t), &spec.NodeUnpublishVolumeRequest{VolumeId: p.request.GetVolumeId(), TargetPath: p.request.GetTargetPath()}))
}

func (p *pod) attach() *weft.Client { return attach(p.t, p.socket) }

func attach(t *testing.T, socket string) *weft.Client {
	t.Helper()
	client, err := weft.Attach(fabrictest.Context(t), &weft.AttachOptions{Socket: socket})
	must.OK(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

func errOf[T any](_ T, err error) error { return err }

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}
