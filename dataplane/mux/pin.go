package mux

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/weftfabric/weft/dataplane/doorbell"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/shm"
)

// maxPinning bounds a link's registrations in progress, each of which takes a thread.
const maxPinning = 4

// A pin keeps memory registered with a device. Registering and undoing it are
// slow, so a goroutine of its own does both.
type pin struct {
	// region may be read once ready is true, which it never is after a failure.
	region link.Region
	ready  atomic.Bool
	// drop starts to undo the pin. Any goroutine may call it, and again.
	drop context.CancelFunc
	// gone is closed once the device cannot touch the memory, and never will.
	gone chan struct{}
}

// pin registers mem until it is dropped or the link is closed. It rings the bell
// when that is ready. The caller holds mem.
func (d *device) pin(mem *shm.Region, access link.Access, bell *doorbell.Bell) *pin {
	parent := d.open
	if access&link.RemoteRead != 0 {
		parent = d.serving
		d.keys.Add(1)
	}
	ctx, drop := context.WithCancel(parent)
	p := &pin{drop: drop, gone: make(chan struct{})}
	mem.Retain()
	go func() {
		if p.region = d.register(ctx, mem, access); p.region != nil {
			p.ready.Store(true)
			bell.Ring()
			<-ctx.Done()
			if p.region.Close() != nil {
				_ = d.link.Close() // the key dies with it
			}
		}
		drop()
		mem.Release()
		close(p.gone)
		if access&link.RemoteRead != 0 {
			d.keys.Done()
		}
	}()
	return p
}

// register returns nil if it fails, or if ctx ends before its turn.
func (d *device) register(ctx context.Context, mem *shm.Region, access link.Access) link.Region {
	select {
	case d.pinning <- struct{}{}:
		defer func() { <-d.pinning }()
	case <-ctx.Done():
		return nil
	}
	region, err := d.link.Register(mem.Bytes(), access)
	if err == nil {
		return region
	}
	if report := d.m.config.PinFailed; report != nil && ctx.Err() == nil && !d.reported.Swap(true) {
		err = fmt.Errorf("cannot register %d bytes, so the agents copy what is got and put there: %w", mem.Size(), err)
		d.m.callbacks.add(func() { report(err) })
	}
	return nil
}

func (p *pin) isGone() bool {
	select {
	case <-p.gone:
		return true
	default:
		return false
	}
}
