//go:build rdma

package rdma

import (
	"errors"
	"io"
	"slices"

	"github.com/weftfabric/weft/dataplane/fault"
	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
	"github.com/weftfabric/weft/dataplane/rdma/verbs"
)

// BuiltIn is whether this program has the build tag rdma.
const BuiltIn = true

// wantedInlineBytes fills four 64-byte blocks of a send queue, with the headers
// of a write.
const wantedInlineBytes = 220

// blankReceives is only read.
var blankReceives [receiveSlots]verbs.ReceiveRequest

type libibverbs struct{}

func hostHardware() (hardware, error) { return libibverbs{}, nil }

func (libibverbs) devices() ([]device.Device, error) { return verbs.Devices() }

// parts are objects in the order of their making.
type parts []io.Closer

func (p parts) close() (err error) {
	for _, part := range slices.Backward(p) {
		err = errors.Join(err, part.Close())
	}
	return err
}

func (p *parts) closeIfFailed(err *error) {
	if *err != nil {
		*err = errors.Join(*err, p.close())
	}
}

type verbsAdapter struct {
	parts
	context  *verbs.Context
	receives *verbs.SRQ
}

func (libibverbs) open(name string) (_ adapter, err error) {
	a := new(verbsAdapter)
	defer a.closeIfFailed(&err)
	if a.context, err = verbs.Open(name); err != nil {
		return nil, err
	}
	a.parts = append(a.parts, a.context)
	domain, err := a.context.NewPD()
	if err != nil {
		return nil, err
	}
	a.parts = append(a.parts, domain)
	if a.receives, err = domain.NewSRQ(receiveSlots); err != nil {
		return nil, err
	}
	a.parts = append(a.parts, a.receives)
	if _, err = a.receives.PostReceive(blankReceives[:]); err != nil {
		return nil, err
	}
	return a, a.armLowWater()
}

func (a *verbsAdapter) nextEvent() (verbs.Event, error) { return a.context.NextEvent() }
func (a *verbsAdapter) armLowWater() error              { return a.receives.Arm(receiveLowWater) }

type verbsEndpoint struct {
	parts       // all but pair
	receives    *verbs.SRQ
	domain      *verbs.PD
	channel     *verbs.Channel
	completions *verbs.CQ
	pair        *verbs.QP
}

func (a *verbsAdapter) newEndpoint() (_ endpoint, err error) {
	e := &verbsEndpoint{receives: a.receives}
	defer e.closeIfFailed(&err)
	if e.domain, err = a.context.NewPD(); err != nil {
		return nil, err
	}
	e.parts = append(e.parts, e.domain)
	if e.channel, err = a.context.NewChannel(); err != nil {
		return nil, err
	}
	e.parts = append(e.parts, e.channel)
	if e.completions, err = a.context.NewCQ(completionSlots, e.channel); err != nil {
		return nil, err
	}
	e.parts = append(e.parts, e.completions)
	config := verbs.QPConfig{
		Type: qp.RC, SendCQ: e.completions, ReceiveCQ: e.completions, SRQ: a.receives,
		SendDepth: sendSlots, InlineBytes: wantedInlineBytes,
	}
	if e.pair, err = e.domain.NewQP(config); fault.Has(err, fault.Invalid) {
		config.InlineBytes = 0 // a device cannot be asked for its limit
		e.pair, err = e.domain.NewQP(config)
	}
	return e, err
}

func (e *verbsEndpoint) number() uint32          { return e.pair.Number() }
func (e *verbsEndpoint) inlineBytes() int        { return e.pair.InlineBytes() }
func (e *verbsEndpoint) start(v qp.Values) error { return e.pair.Start(v) }
func (e *verbsEndpoint) arm() error              { return e.completions.Arm() }
func (e *verbsEndpoint) wait() error             { return e.channel.Wait() }
func (e *verbsEndpoint) interrupt()              { e.channel.Interrupt() }

func (e *verbsEndpoint) halt() {
	_ = e.pair.Move(qp.Move{To: qp.Err}) // fails in RESET and on a dead device, where nothing runs
}

func (e *verbsEndpoint) register(memory []byte, rights qp.Access) (registration, error) {
	return e.domain.Register(memory, rights)
}

func (e *verbsEndpoint) post(requests []verbs.SendRequest) error {
	_, err := e.pair.PostSend(requests)
	return err
}

func (e *verbsEndpoint) poll(into []verbs.Completion) (int, error) {
	n, err := e.completions.Poll(into)
	taken := 0
	for i := range n {
		if into[i].ID == idReceive {
			taken++
		}
	}
	if taken > 0 && err == nil {
		_, err = e.receives.PostReceive(blankReceives[:taken])
	}
	return n, err
}

func (e *verbsEndpoint) close() error {
	err := e.pair.Close()
	// Receives may have completed since the last poll. An error means that the
	// device is gone, and the shared queue with it.
	_, _ = e.poll(make([]verbs.Completion, receiveSlots))
	return errors.Join(err, e.parts.close())
}
