package mux

import (
	"testing"
	"time"
)

func TestVigilsBecomeRareWhileTheyRunOutAndReturnWithAnAnswer(t *testing.T) {
	t.Parallel()
	var v vigil
	now := time.Unix(1, 0)
	kept := 0
	for range 10 * mostSkipped {
		if !v.begin(now) {
			continue
		}
		kept++
		if v.check(now.Add(vigilTime - 1)); !v.kept() {
			t.Fatal("a vigil ended early")
		}
		if v.check(now.Add(vigilTime)); v.kept() {
			t.Fatal("a vigil outlasted its time")
		}
	}
	if kept < 10 || kept > 20 {
		t.Errorf("%d of %d writes had a vigil", kept, 10*mostSkipped)
	}
	for !v.begin(now) {
		v.answered() // too late for a vigil
	}
	if v.answered(); v.kept() || !v.begin(now) {
		t.Error("an answer in time did not bring the vigils back")
	}
}
