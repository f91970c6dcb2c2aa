package host

import (
	"math"
	"testing"
	"time"
)

func TestCountsAreHeldToThePossible(t *testing.T) {
	counted := tally{opened: time.Unix(0, 0)}
	second := time.Unix(1, 0)
	got := [...]uint64{counted.believe(100, second), counted.believe(math.MaxUint64, second), counted.believe(1, second)}
	if want := [...]uint64{100, 256e9 - 100, 0}; got != want {
		t.Errorf("believed %v, want %v", got, want)
	}
	if counted.due(second) || !counted.due(second.Add(time.Second)) {
		t.Error("only counts a while apart are free of the quota of requests")
	}
}

func TestLocalTrafficDoesNotWrap(t *testing.T) {
	var h Host
	h.traffic.add(math.MaxUint64 - 1)
	h.traffic.add(5)
	if got := h.LocalTraffic(); got != math.MaxUint64 {
		t.Errorf("the sum is %d", got)
	}
}
