//go:build rdma

package verbs

import (
	"io"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/dataplane/rdma/device"
	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

const (
	allRights = qp.LocalWrite | qp.RemoteWrite | qp.RemoteRead | qp.RemoteAtomic
	testQKey  = 0x1234
	depth     = 256
	patience  = 20 * time.Second
)

// lab is the best port of the host, with one of each object that queue pairs need.
type lab struct {
	*testing.T
	port    device.Choice
	context *Context
	pd      *PD
	channel *Channel
	cq      *CQ
	memory  *MR
}

func newLab(t *testing.T) *lab {
	l := &lab{T: t}
	devices, err := Devices()
	l.ok(err)
	ports, _, err := device.Choose(devices, device.Options{})
	l.ok(err)
	l.port = ports[0]
	l.context = keep[*Context](l)(Open(l.port.Device))
	l.pd = keep[*PD](l)(l.context.NewPD())
	l.channel = keep[*Channel](l)(l.context.NewChannel())
	l.cq = keep[*CQ](l)(l.context.NewCQ(4*depth, l.channel))
	l.memory = keep[*MR](l)(l.pd.Register(l.mapping(16<<10), allRights))
	return l
}

func (l *lab) ok(err error) {
	if err != nil {
		l.Helper()
		l.Fatal(err)
	}
}

func (l *lab) posted(_ int, err error) { l.ok(err) }

// keep takes a constructor's results, and closes the object when the test ends.
func keep[T io.Closer](l *lab) func(T, error) T {
	return func(object T, err error) T {
		l.Helper()
		l.ok(err)
		l.Cleanup(func() { l.ok(object.Close()) })
		return object
	}
}

func (l *lab) mapping(size int) []byte {
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	l.ok(err)
	l.Cleanup(func() { l.ok(unix.Munmap(b)) })
	return b
}

func (l *lab) queuePair(kind qp.Type, srq *SRQ) *QP {
	return keep[*QP](l)(l.pd.NewQP(QPConfig{Type: kind, SendCQ: l.cq, ReceiveCQ: l.cq, SRQ: srq, SendDepth: depth, ReceiveDepth: depth, InlineBytes: 64}))
}

func (l *lab) valuesTo(peer *QP) qp.Values {
	return qp.Values{
		AccessRights: allRights, PKeyIndex: l.port.PKeyIndex, Port: l.port.Port, QKey: testQKey,
		Path: l.port.PathTo(l.port.GID.Value, l.port.LID), PathMTU: l.port.MTU, RemoteQPN: peer.Number(),
		AckTimeout: 18, RetryCount: 6, RNRRetryCount: qp.RetryForever, RNRTimer: 20, InitiatorDepth: 4, ResponderResources: 4,
	}
}

// pair returns two queue pairs in RTS. The second receives from srq, if there is one.
func (l *lab) pair(kind qp.Type, srq *SRQ) (a, b *QP) {
	a, b = l.queuePair(kind, nil), l.queuePair(kind, srq)
	l.ok(a.Start(l.valuesTo(b)))
	l.ok(b.Start(l.valuesTo(a)))
	return a, b
}

// await returns the next count completions by ID, sleeping on the channel for them.
func (l *lab) await(count int) map[uint64]Completion {
	l.Helper()
	l.channel.SetDeadline(time.Now().Add(patience))
	all := make([]Completion, count)
	for left := all; len(left) > 0; {
		l.ok(l.cq.Arm())
		n, err := l.cq.Poll(left)
		l.ok(err)
		if left = left[n:]; n == 0 {
			l.ok(l.channel.Wait())
		}
	}
	byID := map[uint64]Completion{}
	for _, c := range all {
		byID[c.ID] = c
	}
	return byID
}

func (l *lab) awaitEvent(want Event) {
	l.Helper()
	l.ok(l.context.events.file.SetReadDeadline(time.Now().Add(patience)))
	for {
		event, err := l.context.NextEvent()
		if l.ok(err); event == want {
			return
		}
		l.Logf("passing over %+v", event)
	}
}
