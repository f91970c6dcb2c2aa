package host

import (
	"context"
	"encoding/json"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/mux"
	"github.com/weftfabric/weft/dataplane/port"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	"github.com/weftfabric/weft/internal/quota"
)

// importer is one whose operations the agent carries out.
type importer struct {
	identity access.Identity
	right    access.Right
	// signals is the status page's count, as far as the importer has been told.
	signals uint64
}

// acceptor decides on the streams that one peer opens.
type acceptor struct {
	registry *registry
	peer     string
	epoch    uint64
	labels   func() map[string]string
}

// Acceptor returns what decides on the streams of the session with peer. It
// asks labels for the peer's at each connect.
func (h *Host) Acceptor(peer string, epoch uint64, labels func() map[string]string) mux.Acceptor {
	return &acceptor{h.registry, peer, epoch, labels}
}

// parse takes the peer's word for who its client is, but not for which node.
func (a *acceptor) parse(request []byte, kind local.Kind) (opening, error) {
	var o opening
	if err := json.Unmarshal(request, &o); err != nil {
		return o, fault.New(fault.Corrupt, "a connect is malformed: %v", err).At(a.registry.node)
	}
	o.Kind, o.Caller.Node, o.Caller.Labels = kind, a.peer, a.labels()
	return o, nil
}

func (a *acceptor) AcceptChannel(ctx context.Context, request []byte, g port.Geometry) (*port.Port, []byte, error) {
	o, err := a.parse(request, local.KindEndpoint)
	if err == nil {
		// A stranger must not make this agent allocate.
		err = a.registry.admit(ctx, o.Target, o.Caller, func(*publication, access.Right) error { return nil })
	}
	if err != nil {
		return nil, nil, err
	}
	p, grant, err := a.offer(ctx, o, g)
	if err != nil {
		return nil, nil, err
	}
	reply, err := json.Marshal(grant)
	if err == nil {
		err = p.WaitAccepted(ctx)
	}
	if err != nil {
		p.Discard(fault.New(fault.PeerGone, "the dialer has given up"))
		return nil, nil, fault.From(err).At(a.registry.node)
	}
	return p, reply, nil
}

// offer makes a channel's rings at the caller's expense, and gives the endpoint's
// owner the other side.
func (a *acceptor) offer(ctx context.Context, o opening, g port.Geometry) (*port.Port, *local.Grant, error) {
	hold, err := a.registry.ledger.Account(o.Caller).Take(portCost(quota.Memory, g.Bytes()))
	if err != nil {
		return nil, nil, err
	}
	memory, err := port.NewMemory(g)
	if err != nil {
		hold.Release()
		return nil, nil, err
	}
	defer memory.Close()
	grant, socket, err := a.registry.introduce(ctx, o.Target, o.Caller, a.epoch, memory)
	if err != nil {
		hold.Release()
		return nil, nil, err
	}
	p, err := port.OpenWithin(budget{hold}, port.Dialer, socket, memory)
	return p, grant, err
}

func (a *acceptor) AcceptImport(ctx context.Context, request []byte, served *mux.Served) (reply []byte, err error) {
	o, err := a.parse(request, local.KindSegment)
	if err != nil {
		return nil, err
	}
	r := a.registry
	err = r.admit(ctx, o.Target, o.Caller, func(p *publication, right access.Right) (err error) {
		// An importer on this host was counted when it got its tether and its port.
		counted := a.peer != r.node
		var cost quota.Amounts
		if counted {
			cost[quota.Channels] = 1
		}
		hold, err := r.ledger.Account(o.Caller).Take(cost)
		if err != nil {
			return err
		}
		served.Charge(budget{hold})
		p.served[served] = &importer{o.Caller, right, p.memory.signals()}
		served.OnSignal(p.tether.Signal)
		served.Serve(p.memory.region, right == access.Write)
		if counted {
			r.count(p, o.Caller, Connected)
		}
		go func() {
			<-served.Done()
			r.mu.Lock()
			defer r.mu.Unlock()
			delete(p.served, served)
			if counted {
				r.count(p, o.Caller, Disconnected)
			}
		}()
		reply, err = json.Marshal(p.grant(right))
		return err
	})
	return reply, err
}
