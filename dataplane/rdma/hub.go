package rdma

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

// A hub is a device that stays open for as long as it has links. It passes the
// device's events on to them.
type hub struct {
	fabric   *Fabric
	name     string
	adapter  adapter
	listener sync.WaitGroup

	// arming keeps the listener from arming an adapter that is closing.
	arming sync.Mutex
	closed bool

	// Fabric.mu guards the rest.
	users int // links, and Offers that are making one
	links map[*conn]struct{}
	dead  bool // it takes no new links
}

// join returns the device's hub, for which the caller must call leave.
func (f *Fabric) join(name string) (*hub, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.IndexFunc(f.hubs, func(h *hub) bool { return h.name == name && !h.dead })
	if i < 0 {
		a, err := f.hardware.open(name)
		if err != nil {
			return nil, err
		}
		h := &hub{fabric: f, name: name, adapter: a, links: map[*conn]struct{}{}}
		h.listener.Go(h.listen)
		i, f.hubs = len(f.hubs), append(f.hubs, h)
	}
	f.hubs[i].users++
	return f.hubs[i], nil
}

func (h *hub) add(c *conn) {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	h.links[c] = struct{}{}
}

// leave forgets c, which may be nil, and closes the device after its last user.
func (h *hub) leave(c *conn) error {
	f := h.fabric
	f.mu.Lock()
	delete(h.links, c)
	if h.users--; h.users > 0 {
		f.mu.Unlock()
		return nil
	}
	f.hubs = slices.DeleteFunc(f.hubs, func(other *hub) bool { return other == h })
	f.mu.Unlock()

	h.arming.Lock()
	h.closed = true
	h.arming.Unlock()
	defer h.listener.Wait()
	return h.adapter.close()
}

func (h *hub) conns() []*conn {
	h.fabric.mu.Lock()
	defer h.fabric.mu.Unlock()
	return slices.Collect(maps.Keys(h.links))
}

func (h *hub) listen() {
	for {
		event, err := h.adapter.nextEvent()
		if err == nil && event.Type == verbs.EventSRQLimit {
			err = h.refill()
		}
		if err != nil {
			h.die(err.Error()) // of no effect after leave, when there are no links
			return
		}
		h.handle(event)
	}
}

// refill takes back the receives that wait in the completion queues of links
// whose users are not polling. Arming comes first, so that the queue cannot run
// dry unseen.
func (h *hub) refill() (err error) {
	h.arming.Lock()
	if !h.closed {
		err = h.adapter.armLowWater()
	}
	h.arming.Unlock()
	for _, c := range h.conns() {
		c.attend(nil)
	}
	return err
}

func (h *hub) handle(event verbs.Event) {
	cause := event.Type.String()
	switch event.Type {
	case verbs.EventSRQLimit, verbs.EventLastReceive, verbs.EventEstablished:
		return
	case verbs.EventDeviceFatal, verbs.EventSRQError:
		h.die(cause)
	case verbs.EventQPFatal, verbs.EventQPRequestError, verbs.EventQPAccessError, verbs.EventPortError:
		for _, c := range h.conns() {
			switch {
			case c.number != event.QPN && c.port.Number != int(event.Port):
			case event.Type == verbs.EventQPAccessError:
				c.attend(c.revoked(cause))
			default:
				c.attend(c.broken(cause))
			}
		}
	default: // a table changed; or a completion queue failed, and its queue pair's event follows
	}
	h.fabric.log.Info("an RDMA device reports an event", "device", h.name, "event", cause, "port", event.Port, "qp", event.QPN)
	if event.QPN == 0 {
		h.fabric.scanSoon()
	}
}

// review fails the links whose port is down or has lost their address.
func (h *hub) review(d device.Device) {
	for _, c := range h.conns() {
		for _, p := range d.Ports {
			switch {
			case int(p.Number) != c.port.Number:
			case !p.Active:
				c.attend(c.broken("port down"))
			case p.LID != c.own.LID || !slices.ContainsFunc(p.GIDs, func(g device.GID) bool { return g.Value == c.own.GID }):
				c.attend(c.broken("the port's address changed"))
			}
		}
	}
}

// die fails every link, and returns them.
func (h *hub) die(cause string) []*conn {
	h.fabric.mu.Lock()
	h.dead = true
	h.fabric.mu.Unlock()
	conns := h.conns()
	for _, c := range conns {
		c.attend(c.broken(cause))
	}
	return conns
}

func (h *hub) closeLinks(cause string) (err error) {
	for _, c := range h.die(cause) {
		err = errors.Join(err, c.Close())
	}
	return err
}
