//go:build rdma

package mux

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/rdma"
	"github.com/weftfabric/weft/dataplane/wire"
)

// A verbsPair is a session over this host's first RDMA port.
type verbsPair struct {
	*pair
	fabric *rdma.Fabric
}

func newVerbsPair(t *testing.T) *verbsPair {
	fabric, err := rdma.Open(rdma.Options{})
	check(t, err)
	t.Cleanup(func() { check(t, fabric.Close()) })
	return &verbsPair{newPair(t), fabric}
}

func (p *verbsPair) links() (near, far link.OneSided) {
	ports, err := p.fabric.Ports()
	check(p.tb, err)
	a, errA := p.fabric.Offer(ports[0])
	b, errB := p.fabric.Offer(ports[0])
	check(p.tb, errors.Join(errA, errB))
	ofA, ofB := a.Params(), b.Params()
	near, errA = a.Connect(ofB)
	far, errB = b.Connect(ofA)
	check(p.tb, errors.Join(errA, errB))
	return near, far
}

// A doomed link is closed right after one of its posts.
type doomed struct {
	link.OneSided
	posts int
}

func (d *doomed) Post(ops []link.Op) (int, error) {
	n, err := d.OneSided.Post(ops)
	if d.posts--; d.posts < 0 {
		_ = d.Close()
	}
	return n, err
}

func TestVerbsLinksThatAreCutLoseRepeatAndReorderNothing(t *testing.T) {
	p := newVerbsPair(t)
	stop := make(chan struct{})
	var cutter sync.WaitGroup
	defer cutter.Wait()
	defer close(stop)
	cutter.Go(func() {
		for r := rand.New(rand.NewPCG(1, 0)); ; {
			near, far := p.links()
			p.attach(&doomed{near, r.IntN(30)}, far)
			select {
			case <-p.near.downs:
			case <-stop:
				return
			}
		}
	})
	p.operateOnModel(1, link.RDMA)
	if stats := p.near.Stats(); stats.Resumes < 2 {
		t.Errorf("too few links were cut: %+v", stats)
	}
}

// A late link holds its posts back until it is let go.
type late struct {
	link.OneSided
	holding, letGo chan struct{}
}

func (l *late) Post(ops []link.Op) (int, error) {
	if ops[0].Verb == link.Write {
		close(l.holding)
		<-l.letGo
	}
	return l.OneSided.Post(ops)
}

func TestVerbsRefuseAnImporterThatWasStoppedThroughARevocation(t *testing.T) {
	p, mem := newVerbsPair(t), segment(t, 1, partBytes)
	near, far := p.links()
	stopped := &late{near, make(chan struct{}), make(chan struct{})}
	p.attach(stopped, far)
	c, served := p.serve(mem, true)
	c.share().warm()
	c.post(shared(wire.PutShared, 0, partBytes, 0))
	receive(p.near, stopped.holding)
	served.Serve(mem, false)
	close(stopped.letGo)
	receive(p.near, p.near.downs)
	p.attach(p.links())
	if wantCode(t, c.next().err, fault.Permission); !bytes.Equal(mem.Bytes(), noise(1, partBytes)) {
		t.Error("the memory was written after the right was taken")
	}
	c.warm()
}

func TestVerbsLinksOutlastARevocationAndCarryTheGoodbye(t *testing.T) {
	p := newVerbsPair(t)
	p.far.call(func() { p.far.returnTime = time.Hour })
	p.attach(p.links())
	c, served := p.serve(segment(t, 1, bufferBytes), true)
	other, _ := p.serve(segment(t, 2, partBytes), false)
	c.share().warm()
	c.postBulk(wire.PutShared)
	c.done()
	served.Revoke(errRevoked)
	wantCode(t, p.near.ended(c.Port), fault.Revoked)
	other.share().warm()
	if len(p.near.downs) > 0 {
		t.Error("the link was reset")
	}
	p.far.Close(errOver)
	wantCode(t, p.near.ended(other.Port), fault.Closed)
}
