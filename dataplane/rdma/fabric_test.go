package rdma

import (
	"errors"
	"strings"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/link"
	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

func TestEventsFailTheLinksTheyConcern(t *testing.T) {
	for kind, scope := range map[verbs.EventType]string{
		verbs.EventQPFatal: "queue pair", verbs.EventQPRequestError: "queue pair", verbs.EventQPAccessError: "queue pair",
		verbs.EventPortError: "port", verbs.EventDeviceFatal: "device", verbs.EventSRQError: "device",
	} {
		t.Run(kind.String(), func(t *testing.T) {
			m := newModel()
			f := fabricOn(t, m, Options{})
			victim, _ := linkPair(t, f)
			a, b := linkPair(t, f)
			event := verbs.Event{Type: kind}
			switch scope {
			case "queue pair":
				event.QPN = victim.number
			case "port":
				event.Port = 1
			}
			m.locked(func() {
				m.raise(verbs.Event{Type: verbs.EventPortError, Port: 2})
				m.raise(event)
			})
			err := failureOf(victim)
			if !strings.Contains(err.Error(), kind.String()) || errors.Is(err, link.ErrRevoked) != (kind == verbs.EventQPAccessError) {
				t.Fatal(err)
			}
			if scope == "queue pair" {
				carry(t, a, b, noise(1, 10))
			} else if err := failureOf(a); !fault.Has(err, fault.Unreachable) {
				t.Fatal(err)
			}
		})
	}
}

func TestDeviceThatVanishesSilentlyIsClosedAndFoundAgain(t *testing.T) {
	m := newModel()
	f := fabricOn(t, m, Options{})
	a, _ := linkPair(t, f)
	pending := offerFirst(t, f)
	m.locked(func() { m.absent = true })
	if err := failureOf(a); !strings.Contains(err.Error(), "removed") {
		t.Fatal(err)
	}
	awaitPorts(t, f, 0)
	if _, err := f.Offer(a.port); !fault.Has(err, fault.NotFound) {
		t.Fatalf("Offer with no device: %v", err)
	}
	m.locked(func() { m.absent = false })
	f.scanSoon()
	awaitPorts(t, f, 1)
	if open := len(f.openHubs()); open != 0 {
		t.Fatal("the removed device is still open")
	}
	if _, err := pending.Connect(a.own.encode()); !fault.Has(err, fault.Unreachable) {
		t.Fatalf("Connect on the removed device: %v", err)
	}
	a, b := linkPair(t, f)
	carry(t, a, b, noise(1, 10))
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, o := range []Options{{Port: -1}, {Port: 256}, {GIDIndex: new(256)}, {GIDIndex: new(-1)}, {MTU: 1500}, {MTU: 1<<16 + 1024}, {PKey: 0x8000}} {
		if _, err := openOn(newModel(), o); !fault.Has(err, fault.Invalid) {
			t.Errorf("%+v: %v", o, err)
		}
	}
}

func TestConnectRefusesWhatCannotWork(t *testing.T) {
	f := fabricOn(t, newModel(), Options{})
	for want, spoil := range map[string]func(*params){
		"MTU":             func(p *params) { p.MTU = 1500 },
		"queue pair":      func(p *params) { p.QPN = 1 },
		"sequence number": func(p *params) { p.PSN = 1 << 24 },
		"no reads":        func(p *params) { p.Reads = 0 },
		"largest message": func(p *params) { p.MaxMessageBytes = 0 },
		"its ring":        func(p *params) { p.Addr = 1<<64 - 1 },
		"InfiniBand":      func(p *params) { p.GIDType = device.InfiniBand },
		"IP version":      func(p *params) { p.GID[0] = 0x20 },
		"partition":       func(p *params) { p.PKey = 0x8001 },
	} {
		p := offerFirst(t, f)
		theirs := p.conn.own
		spoil(&theirs)
		if _, err := p.Connect(theirs.encode()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", want, err)
		}
		if _, err := p.Connect(p.Params()); !fault.Has(err, fault.Misuse) {
			t.Errorf("a second Connect: %v", err)
		}
	}
}
