package controller

import (
	"maps"
	"slices"
	"sync"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/fabricconfig"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// maxReasons is how many refusals of one phase are kept in words.
const maxReasons = 5

// tally counts agents by how they answered a step.
type tally struct {
	Done    int      `json:"done,omitempty"`
	Silent  int      `json:"silent,omitempty"`
	Refused int      `json:"refused,omitempty"`
	Reasons []string `json:"reasons,omitempty"`
}

func (t *tally) add(other tally) {
	t.Done, t.Silent, t.Refused = t.Done+other.Done, t.Silent+other.Silent, t.Refused+other.Refused
	reasons := slices.Concat(t.Reasons, other.Reasons)
	t.Reasons = reasons[:min(len(reasons), maxReasons)]
}

func (t *tally) refuse(reason string) { t.add(tally{Refused: 1, Reasons: []string{reason}}) }

// round collects the answers of one replica's agents to one phase.
type round struct {
	change uint64
	phase  weftv1.ConfigPhase
	// answered is closed once no stream is awaited.
	answered chan struct{}

	mu sync.Mutex
	// unheard has the streams that have not answered: true if one is awaited,
	// false if it was silent in the phase before.
	unheard map[uint64]bool
	awaited int
	tally   tally
}

// ask has every stream tell its agent how the configuration stands, and returns
// the round that collects the answers.
func (s *streams) ask(c change) *round {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := &round{change: c.ID, phase: c.Phase, answered: make(chan struct{}), unheard: map[uint64]bool{}}
	var silent map[uint64]bool
	if last := s.round.Load(); last != nil && last.change == c.ID && last.phase != c.Phase {
		last.mu.Lock()
		silent = maps.Clone(last.unheard)
		last.mu.Unlock()
	}
	for id := range s.byID {
		_, slow := silent[id]
		if r.unheard[id] = !slow; !slow {
			r.awaited++
		}
	}
	if r.awaited == 0 {
		close(r.answered)
	}
	s.round.Store(r)
	for _, o := range s.byID {
		o.noteConfig(phaseNews)
	}
	return r
}

// settle stops waiting for a stream, and counts it as told.
func (r *round) settle(stream uint64, as tally) {
	r.mu.Lock()
	defer r.mu.Unlock()
	awaited, unheard := r.unheard[stream]
	if !unheard {
		return
	}
	delete(r.unheard, stream)
	r.tally.add(as)
	if awaited {
		if r.awaited--; r.awaited == 0 {
			close(r.answered)
		}
	}
}

func (r *round) count() tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tally
	t.Silent = len(r.unheard)
	return t
}

// answered counts an agent's answer, unless it is to an earlier step.
func (a *attachment) answered(answer *weftv1.ConfigAnswer) {
	r := a.streams.round.Load()
	if r == nil || r.change != answer.GetChange() || r.phase != answer.GetPhase() {
		return
	}
	var departing bool
	a.store.Read(func(v *store.View) { departing = policyOf(v).next.Admit(a.node) != nil })
	var as tally
	switch {
	case departing:
	case answer.GetRefusal() != "":
		as.refuse("node " + a.node + ": " + answer.GetRefusal())
	default:
		as.Done = 1
	}
	r.settle(a.id, as)
}

// steps returns what the agent has yet to hear of the configuration, or why it is
// no longer admitted.
func (a *attachment) steps(v *store.View, n news) ([]*weftv1.ConfigStep, error) {
	if err := a.admitted(v); err != nil {
		return nil, err
	}
	p := policyOf(v)
	behind := a.told != p.enabled || n&relayNews != 0
	a.told = p.enabled
	if p.change.Phase == phaseInstall || p.change.Phase == phaseEnable {
		return []*weftv1.ConfigStep{{Change: p.change.ID, Phase: p.change.Phase, Config: p.inEffect(v, a.node)}}, nil
	}
	var steps []*weftv1.ConfigStep
	if behind {
		steps = append(steps, &weftv1.ConfigStep{Phase: phaseEnable, Config: p.inEffect(v, a.node)})
	}
	switch r := a.streams.round.Load(); {
	case p.change.Phase != phaseStage:
	case p.next.Admit(a.node) == nil:
		steps = append(steps, &weftv1.ConfigStep{Change: p.change.ID, Phase: phaseStage, Config: p.next.For(a.node, addressesIn(v))})
	case r != nil && r.change == p.change.ID: // A departing agent is not even waited for.
		r.settle(a.id, tally{})
	}
	return steps, nil
}

// relayMoved has every stream send the relays' addresses again.
func (s *streams) relayMoved() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, o := range s.byID {
		o.noteConfig(relayNews)
	}
}

// relabel tells the peers of each node whose listed labels have changed.
func (s *streams) relabel(v *store.View, before, after *fabricconfig.Revision) {
	for name := range v.Nodes() {
		if !maps.Equal(before.Member(name).GetLabels(), after.Member(name).GetLabels()) {
			s.tellPeers(v, name)
		}
	}
}
