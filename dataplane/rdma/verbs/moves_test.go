//go:build rdma

package verbs

import (
	"testing"
	"time"

	"github.com/weftfabric/weft/dataplane/rdma/qp"
)

// Each move goes to the kernel unchecked: with each attribute set that some move
// requires, and for a legal one with each single attribute added or taken away.
// No call reaches SQE.
func TestTheKernelAgreesOnEveryMove(t *testing.T) {
	const attributes = qp.RemoteQPN | (qp.ResponderResources<<1-1)&^1&^(1<<14) // 1<<14 is the alternate path
	l := newLab(t)
	accepted, refused := 0, 0
	for _, kind := range []qp.Type{qp.RC, qp.UD} {
		q := l.queuePair(kind, nil)
		values := l.valuesTo(q)
		startup := qp.Startup(kind, values)
		ways := map[qp.State][]qp.Move{
			qp.Reset: nil, qp.Init: startup[:1], qp.RTR: startup[:2], qp.RTS: startup[:],
			qp.SQD: append(startup[:], qp.Move{To: qp.SQD}), qp.Err: {startup[0], {To: qp.Err}},
		}
		for from, way := range ways {
			moved := true
			try := func(m qp.Move) (legal bool) {
				if moved {
					l.awaitDrained(q)
					l.ok(q.Move(qp.Move{To: qp.Reset}))
					l.ok(q.Move(way...))
					l.awaitDrained(q)
				}
				ours, kernel := m.Check(kind, from), q.modify(from, m)
				want := from
				if moved = kernel == nil; moved {
					accepted, want = accepted+1, m.To
				} else {
					refused++
				}
				// The specification has no move from RESET to ERR, but some kernels allow it.
				if state, err := q.State(); (ours == nil) != moved && (from != qp.Reset || m.To != qp.Err) || state != want || err != nil {
					t.Errorf("%v from %v to %v with {%v}: we say %v, the kernel %v; now in %v (%v)", kind, from, m.To, m.Given, ours, kernel, state, err)
				}
				return ours == nil
			}
			for to := range qp.Err + 1 {
				for given := range map[qp.Attribute]bool{0: true, startup[0].Given: true, startup[1].Given: true, startup[2].Given: true} {
					if try(qp.Move{To: to, Given: given, Values: values}) {
						for rest := attributes; rest != 0; rest &= rest - 1 {
							try(qp.Move{To: to, Given: given ^ rest&-rest, Values: values})
						}
					}
				}
			}
		}
	}
	t.Logf("the kernel accepted %d moves and refused %d", accepted, refused)
}

func (l *lab) awaitDrained(q *QP) {
	l.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		_, draining, err := q.state()
		if l.ok(err); !draining {
			return
		}
	}
	l.Fatalf("the send queue still drains after %v", patience)
}

func TestErrFlushesQueuedWork(t *testing.T) {
	l := newLab(t)
	a, _ := l.pair(qp.RC, nil) // The peer posts no receive, so the sends stay queued.
	l.posted(a.PostReceive([]ReceiveRequest{{ID: 1}, {ID: 2}}))
	l.posted(a.PostSend([]SendRequest{{ID: 3, Op: OpSend, Flags: Signaled}, {ID: 4, Op: OpSend}}))
	l.ok(a.Move(qp.Move{To: qp.Err}))
	done := l.await(4)
	for id := uint64(1); id <= 4; id++ {
		if done[id].Status != Flushed || done[id].QPN != a.Number() {
			t.Errorf("request %d ended as %+v", id, done[id])
		}
	}
}
