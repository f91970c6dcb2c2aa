//go:build rdma

package rdma_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabricconfig"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
	"github.com/weftfabric/weft/test/traffic"
)

const transferBytes = 4 << 20

// pair is a segment on n2, and an import of it on n1.
type pair struct {
	t        *testing.T
	segment  *weft.Segment
	imported *weft.Import
	random   *rand.ChaCha8
}

func (f fabric) pair() pair {
	segment, imported := f.share(transferBytes)
	return pair{f.t, segment, imported, rand.NewChaCha8([32]byte{})}
}

// round puts new bytes and gets them back, checking every one at both ends.
func (p pair) round() error {
	sent, back := make([]byte, transferBytes), make([]byte, transferBytes)
	_, _ = p.random.Read(sent)
	ctx := fabrictest.Context(p.t)
	if err := p.imported.Put(ctx, sent, 0); err != nil {
		return err
	}
	arrived := bytes.Equal(p.segment.Bytes(), sent)
	if err := p.imported.Get(ctx, back, 0); err != nil {
		return err
	}
	if returned := bytes.Equal(back, sent); !arrived || !returned {
		return fmt.Errorf("bytes differ: the put is right: %t, the get is right: %t", arrived, returned)
	}
	return nil
}

func (p pair) roundOver(d device) {
	p.t.Helper()
	d.carries(2*transferBytes, func() { must.OK(p.t, p.round()) })
}

// during does rounds without a pause from before fault begins until after it ends.
func (p pair) during(d device, fault func()) {
	p.t.Helper()
	var enough atomic.Bool
	result, packets := make(chan error, 1), d.packets()
	go func() {
		var err error
		for err == nil && !enough.Load() {
			err = p.round()
		}
		result <- err
	}()
	defer func() {
		enough.Store(true)
		if err := <-result; err != nil {
			p.t.Error(err)
		}
	}()
	fabrictest.Eventually(p.t, "a transfer to be under way", func() bool { return d.packets()-packets > transferBytes/packetBytes/8 })
	fault()
}

func (p pair) requireSameSession(s *weftv1.Session) {
	p.t.Helper()
	if err := p.imported.Err(); err != nil || s.GetEpoch() != p.imported.Epoch() {
		p.t.Fatalf("the import of epoch %d has error %v, and the session has epoch %d", p.imported.Epoch(), err, s.GetEpoch())
	}
}

func TestDeviceRemovedInMidTransfer(t *testing.T) {
	d := firstDevice(t)
	f := start(t, fabrictest.Options{RDMA: fabricconfig.RDMAPrefer})
	p := f.pair()
	f.awaitRoute(overRDMA, "")
	p.roundOver(d)
	says(t, f.Node(1).Run(t, "trace", "n2"), "rdma link", "one-sided in hardware")
	load := traffic.Start(t, f.Node(1), f.Node(2))
	p.during(d, func() {
		d.remove()
		p.requireSameSession(f.awaitRoute(overTCP, ""))
	})
	tcp := tcpBytes(t)
	must.OK(t, p.round())
	if tcp = tcpBytes(t) - tcp; tcp < 2*transferBytes {
		t.Errorf("TCP carried only %d bytes", tcp)
	}
	load.AwaitFlowing()
	load.RequireUnbroken()
	for _, w := range load.Workers {
		w.Kill()
	}

	d.add()
	p.requireSameSession(f.awaitRoute(overRDMA, ""))
	p.roundOver(d)
}

// Under require, so that nothing but the other port can save the session.
func TestSessionMovesToASecondPort(t *testing.T) {
	first, second := firstDevice(t), newDevice(t, "rxe1", "198.51.100.1/24")
	f := start(t, fabrictest.Options{RDMA: fabricconfig.RDMARequire})
	p := f.pair()
	f.awaitRoute(overRDMA, "192.0.2.1")
	p.during(first, func() {
		first.remove()
		p.requireSameSession(f.awaitRoute(overRDMA, "198.51.100.1"))
	})
	p.roundOver(second)
}

func TestPolicyChangesMoveALiveSession(t *testing.T) {
	f := start(t, fabrictest.Options{})
	p := f.pair()
	f.awaitRoute(overTCP, "")
	f.setPolicy(fabricconfig.RDMARequire)
	f.awaitRoute(overRDMA, "")
	p.roundOver(firstDevice(t))
	f.setPolicy(fabricconfig.RDMAOff)
	must.OK(t, p.round())
	p.requireSameSession(f.awaitRoute(overTCP, ""))
}
