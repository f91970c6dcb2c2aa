//go:build record

package stored_test

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

var into = flag.String("into", "", "a new folder for the recording")

const configuration = `
join: listed
partitions: [{name: storage}]
members:
  - {name: n1, labels: {zone: a}, partitions: {default: full, storage: full}}
  - {name: n2, partitions: {storage: limited}}
  - {name: n3, relay: true}
  - {name: n4}
  - {name: n5}
  - {name: joined}
  - {name: spare, id: 40}
  - {name: paused, id: 41, disabled: true}
links: {require_encryption: true}
`

// TestRecord has real daemons write every kind of key, and keeps what they stored.
func TestRecord(t *testing.T) {
	if _, err := os.Stat(*into); err == nil || *into == "" {
		t.Fatalf("-into is %q, and must be a new folder: raise VERSION in the Makefile", *into)
	}
	// Nothing else listens at these addresses, should a restored fabric dial them.
	f := start(t, func(name string) (place fabrictest.Place) {
		if number, ok := strings.CutPrefix(name, "n"); ok {
			place.Host = "127.77.0." + number
		}
		return place
	})
	for f.tick() < 100 { // A restore comes after a controller's first writes.
	}
	f.Controller.AddFlags("--event-history=40")
	f.Controller.Restart(t)
	kubelet := kubeletDir(t)
	f.AddNode(t, "--label=rack=r1", "--kubelet-dir="+kubelet)
	for range 5 {
		f.AwaitUp(t)
		f.AddNode(t, "--label=rack=r1")
	}
	f.AwaitUp(t)
	f.Node(2).Restart(t)
	f.AwaitUp(t)
	must.Get(f.Admin.CreateToken(f.ctx, &weftv1.CreateTokenRequest{Ttl: durationpb.New(time.Hour), Node: "paused"}))
	token := must.Get(f.Admin.CreateToken(f.ctx, &weftv1.CreateTokenRequest{Ttl: durationpb.New(time.Hour), MaxUses: 5})).GetText()
	f.join("joined", token)
	f.publishVolume(kubelet)
	f.useClients()

	apply := f.Node(1).Command(t, "apply", "-f", "-")
	apply.Stdin = strings.NewReader(configuration)
	fabrictest.Spawn(t, apply).Succeed(t)
	f.Node(1).Run(t, "node", "remove", "n5")
	for _, node := range f.Nodes[3:] {
		node.Kill()
	}
	f.awaitNode("n4", weftv1.NodeState_NODE_STATE_DOWN)
	must.Get(f.Admin.Sweep(f.ctx))
	signIn := f.SignIn(t, pki.RoleViewer).GetToken()
	f.leaveRevocationWaiting()

	f.save(*into, map[string]string{
		must.Get(pki.ParseToken(token)).Secret: tokenSecret,
		signIn:                                 signIn[:strings.LastIndex(signIn, ".")+1] + signInSecret,
	})
}

func (f fabric) publishVolume(kubelet string) {
	conn := must.Get(grpc.NewClient("unix://"+kubelet+"/plugins/csi.weftfabric.io/csi.sock", grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	const prefix = "csi.storage.k8s.io/"
	must.Get(spec.NewNodeClient(conn).NodePublishVolume(f.ctx, &spec.NodePublishVolumeRequest{
		VolumeId: "csi-0123", TargetPath: filepath.Join(kubelet, podMount),
		VolumeCapability: &spec.VolumeCapability{AccessType: &spec.VolumeCapability_Mount{Mount: &spec.VolumeCapability_MountVolume{}}},
		VolumeContext: map[string]string{
			prefix + "pod.name": "web", prefix + "pod.uid": "0123-abcd", prefix + "ephemeral": "true",
			prefix + "pod.namespace": "shop", prefix + "serviceAccount.name": "cashier",
		},
	}))
}

// useClients publishes on n1 to n4, forms a group, gives n1 and n2 three sessions in
// turn, and has an admin revoke n1/leaked.
func (f fabric) useClients() {
	var clients []*weft.Client
	var members errgroup.Group
	for rank, node := range f.Nodes[:4] {
		client := f.attach(node.Socket)
		clients = append(clients, client)
		options := &weft.JoinOptions{
			Rank:     &rank,
			Segment:  must.Get(client.Export(f.ctx, "table", 4096, "read:*", "rw:node=n2")),
			Endpoint: must.Get(client.Listen(f.ctx, "inbox", nil)),
		}
		members.Go(func() error {
			group, err := client.Join(f.ctx, "team", 4, options)
			if err == nil {
				f.t.Cleanup(func() { _ = group.Close() })
			}
			return err
		})
	}
	must.OK(f.t, members.Wait())
	for range 2 {
		f.connect(clients[0])
		must.Get(f.Admin.EndSession(f.ctx, "n1", "n2"))
	}
	f.connect(clients[0])

	must.Get(clients[0].Export(f.ctx, "leaked", 8192, "read:*"))
	must.Get(f.attach(f.Node(1).Socket).Import(f.ctx, "leaked", nil))
	must.Get(f.Admin.RevokeSegment(f.ctx, f.awaitEntry("n1", "leaked")))
}

// leaveRevocationWaiting revokes a segment whose agent has gone, and is not yet marked down.
func (f fabric) leaveRevocationWaiting() {
	f.restartController()
	segment := f.awaitEntry("n3", "table")
	f.Node(3).Kill()
	ctx, cancel := context.WithTimeout(f.ctx, 10*time.Second)
	defer cancel()
	if _, err := f.Admin.RevokeSegment(ctx, segment); err == nil {
		f.t.Fatal("a dead agent confirmed a revocation")
	}
}
