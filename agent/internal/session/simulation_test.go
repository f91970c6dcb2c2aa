package session

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weftfabric/weft/dataplane/fault"
)

// world is two agents, a controller and a network that delivers in any order.
type world struct {
	t        *rapid.T
	now      time.Time
	agents   [2]*simAgent
	inFlight []func()
	conns    []*simConn // indexed by ConnID
	cut      [2]bool    // dials from that side fail
	away     bool       // the controller

	incarnations uint64
	record       struct {
		epoch        uint64
		incarnations [2]uint64
	}
}

type simAgent struct {
	side    int
	m       *Machine
	stored  uint64
	began   uint64 // the highest epoch begun, by any incarnation
	epoch   uint64 // 0 outside a session
	link    *simConn
	waiting bool
}

type simConn struct {
	id      ConnID
	dialler int
	ends    [2]*Machine
	epoch   uint64
	number  [2]uint64 // as adopted by each side
	closed  bool
}

func (w *world) later(f func()) { w.inFlight = append(w.inFlight, f) }

// post delivers e later, unless the incarnation that m belongs to has died.
func (w *world) post(side int, m *Machine, e Event) {
	w.later(func() {
		if a := w.agents[side]; a.m == m {
			w.step(a, e)
		}
	})
}

func (w *world) restart(a *simAgent) {
	for _, c := range w.conns {
		if c.ends[a.side] == a.m {
			w.reset(c)
		}
	}
	w.incarnations++
	names := [2]string{"a", "b"}
	a.m = New(Config{Node: names[a.side], Peer: names[1-a.side], Incarnation: w.incarnations, Floor: a.stored})
	a.epoch, a.link, a.waiting = 0, nil, false
}

func (w *world) reset(c *simConn) {
	if c.closed {
		return
	}
	c.closed = true
	for side, number := range c.number {
		if number != 0 {
			w.post(side, c.ends[side], LinkDown{c.epoch, number, "reset"})
		}
	}
}

func (w *world) step(a *simAgent, e Event) {
	if g, ok := e.(Granted); ok {
		a.stored = max(a.stored, g.Grant.Epoch)
	}
	for _, action := range a.m.Step(w.now, e) {
		w.perform(a, action)
	}
	if d := a.m.Deadline(); !d.IsZero() && !d.After(w.now) {
		w.t.Fatalf("the deadline is not in the future after %T", e)
	}
}

func (w *world) perform(a *simAgent, action Action) {
	switch act := action.(type) {
	case Ask:
		w.ask(a, act.Last)
	case Begin:
		if a.epoch != 0 || act.Grant.Epoch <= a.began {
			w.t.Fatalf("began epoch %d in epoch %d, having seen %d", act.Grant.Epoch, a.epoch, a.began)
		}
		a.epoch, a.began = act.Grant.Epoch, act.Grant.Epoch
	case End:
		if act.Epoch != a.epoch {
			w.t.Fatalf("ended epoch %d in epoch %d", act.Epoch, a.epoch)
		}
		if a.link != nil {
			w.reset(a.link)
		}
		a.epoch, a.link = 0, nil
	case Settle:
		if act.Err == nil && a.epoch == 0 {
			w.t.Fatal("a waiter was given no session and no error")
		}
		a.waiting = false
	case Dial:
		w.dial(a, act.Hello)
	case Reject:
		c := w.conns[act.Conn]
		if a.side != c.dialler && c.number == [2]uint64{} {
			w.post(c.dialler, c.ends[c.dialler], DialFailed{c.epoch, act.Verdict, fault.New(fault.Stale, "refused")})
		}
		w.reset(c)
	case Await:
		w.answer(a, w.conns[act.Conn], act.Hello)
	case Adopt:
		w.adopt(a, w.conns[act.Conn], act)
	}
}

func (w *world) ask(a *simAgent, last uint64) {
	if w.away {
		w.post(a.side, a.m, Denied{fault.New(fault.Unreachable, "no controller")})
		return
	}
	present := [2]uint64{w.agents[0].m.cfg.Incarnation, w.agents[1].m.cfg.Incarnation}
	if w.record.incarnations != present || w.record.epoch <= last {
		w.record.epoch = max(w.record.epoch, w.agents[0].stored, w.agents[1].stored) + 1
		w.record.incarnations = present
	}
	for side, to := range w.agents {
		w.post(side, to.m, Granted{Grant{Epoch: w.record.epoch, Local: present[side], Remote: present[1-side]}})
	}
}

func (w *world) dial(a *simAgent, hello Hello) {
	if w.cut[a.side] {
		w.post(a.side, a.m, noAnswer(hello.Epoch))
		return
	}
	c := &simConn{id: ConnID(len(w.conns)), dialler: a.side, epoch: hello.Epoch, ends: [2]*Machine{w.agents[0].m, w.agents[1].m}}
	w.conns = append(w.conns, c)
	w.post(1-a.side, c.ends[1-a.side], Offered{c.id, hello, false})
}

func (w *world) answer(a *simAgent, c *simConn, hello Hello) {
	if a.side != c.dialler {
		w.post(c.dialler, c.ends[c.dialler], Offered{c.id, hello, true})
	}
}

func (w *world) adopt(a *simAgent, c *simConn, act Adopt) {
	if c.epoch != a.epoch {
		w.t.Fatalf("adopted a connection of epoch %d in epoch %d", c.epoch, a.epoch)
	}
	if old := a.link; old != nil {
		if act.Number <= old.number[a.side] {
			w.t.Fatalf("adopted link %d after link %d", act.Number, old.number[a.side])
		}
		w.reset(old)
	}
	a.link, c.number[a.side] = c, act.Number
	if a.m.Leads() {
		w.answer(a, c, act.Hello)
		w.post(1, c.ends[1], Chosen{c.id, c.epoch, act.Number})
	}
	switch {
	case c.closed:
		w.post(a.side, a.m, LinkDown{c.epoch, act.Number, "closed"})
	case !a.m.Leads():
		w.post(0, c.ends[0], LinkUp{c.epoch, act.Number})
		w.post(1, c.ends[1], LinkUp{c.epoch, act.Number})
	}
}

func (w *world) deliver(i int) {
	f := w.inFlight[i]
	w.inFlight = slices.Delete(w.inFlight, i, i+1)
	f()
}

func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	for _, a := range w.agents {
		if due := a.m.Deadline(); !due.IsZero() && !due.After(w.now) {
			w.step(a, Tick{})
		}
	}
}

func (w *world) want(a *simAgent) {
	a.waiting = true
	w.step(a, Wanted{})
}

// calm runs without faults for longer than any time-out.
func (w *world) calm() {
	for range (wantTimeout + LinkTimeout) / askPause {
		for n := 0; len(w.inFlight) > 0; n++ {
			if n > 10000 {
				w.t.Fatal("the agents never fall silent")
			}
			w.deliver(0)
		}
		w.pass(askPause)
	}
}

func (w *world) disturb() {
	a := w.agents[rapid.IntRange(0, 1).Draw(w.t, "side")]
	switch rapid.SampledFrom([]string{"deliver", "deliver", "deliver", "deliver", "want", "wait", "reset", "restart", "cut", "controller", "wipe"}).Draw(w.t, "move") {
	case "deliver":
		for n := rapid.IntRange(1, 6).Draw(w.t, "count"); n > 0 && len(w.inFlight) > 0; n-- {
			w.deliver(rapid.IntRange(0, len(w.inFlight)-1).Draw(w.t, "index"))
		}
	case "want":
		w.want(a)
	case "wait":
		w.pass(rapid.SampledFrom([]time.Duration{minBackoff, maxBackoff, LinkTimeout}).Draw(w.t, "time"))
	case "reset":
		if a.link != nil {
			w.reset(a.link)
		}
	case "restart":
		w.restart(a)
	case "cut":
		w.cut[a.side] = !w.cut[a.side]
	case "controller":
		w.away = !w.away
	case "wipe":
		w.record.epoch = 0
	}
}

func TestAgentsAgreeOnceFaultsStop(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{t: t, now: time.Unix(1, 0), agents: [2]*simAgent{{side: 0}, {side: 1}}}
		a, b := w.agents[0], w.agents[1]
		w.restart(a)
		w.restart(b)
		w.want(a)
		for range rapid.IntRange(10, 150).Draw(t, "moves") {
			w.disturb()
		}
		w.cut, w.away = [2]bool{}, false
		w.calm()
		if a.waiting || b.waiting {
			t.Fatal("a waiter was never answered")
		}
		if a.epoch != b.epoch {
			t.Fatalf("epochs %d and %d", a.epoch, b.epoch)
		}
		w.want(b)
		w.calm()
		if a.m.State() != Up || b.m.State() != Up || a.epoch != b.epoch || a.link != b.link || a.link.closed {
			t.Fatalf("%v in epoch %d on %+v, and %v in epoch %d on %+v", a.m.State(), a.epoch, a.link, b.m.State(), b.epoch, b.link)
		}
	})
}
