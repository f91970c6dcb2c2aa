package doorbell

import "testing"

// counter is a source with a flag and a queue, like a ring's.
type counter struct {
	work, polls int
	armed       bool
}

func (c *counter) Arm() { c.armed = true }

func (c *counter) Poll() bool {
	c.polls++
	had := c.work > 0
	c.work = 0
	return had
}

func settle(s *Set) (worked bool) {
	var sleeper Sleeper
	for rest := s.Settle(); rest != Deep; rest = s.Settle() {
		worked = worked || rest == Awake
		sleeper.Sleep(rest, nil, nil)
	}
	return worked
}

func TestQuietSourcesCostNothingBesideABusyOne(t *testing.T) {
	s, busy, quiet := NewSet(), new(counter), make([]counter, 1000)
	s.Add(busy).Ring()
	var last *Bell
	for i := range quiet {
		last = s.Add(&quiet[i])
		last.Ring()
	}
	for busy.work = 1; s.Poll() && len(s.hot) > 1; busy.work = 1 {
	}
	source := &quiet[len(quiet)-1]
	polls := source.polls
	s.Poll()
	if source.polls != polls || !source.armed || len(s.hot) != 1 {
		t.Fatalf("a quiet source was polled again, or dropped unarmed: %+v", *source)
	}
	source.work = 1
	if last.Ring(); !s.Poll() || source.work != 0 {
		t.Error("a source that rang was not polled")
	}
}

func TestWorkThatShowsOnlyAfterTheFirstLookIsFound(t *testing.T) {
	s, source := NewSet(), new(counter)
	s.Add(source).Ring()
	if rest := s.Settle(); rest != Short || !source.armed {
		t.Fatalf("the first sleep is of kind %d", rest)
	}
	source.work = 1 // its writer missed the flag, and does not ring
	if !settle(s) || source.work != 0 {
		t.Error("the set fell asleep on work")
	}
}
