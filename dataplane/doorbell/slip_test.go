package doorbell

import "testing"

// slips reports whether s stays away after a run of n records.
func slips(t *testing.T, s *Slip, n int) bool {
	t.Helper()
	start := now()
	s.Took(n, true)
	if s.slipped && now()-start < slipTime {
		t.Fatal("a slip was over too soon")
	}
	return s.slipped
}

func TestSlipLeavesRequestsAndRepliesAlone(t *testing.T) {
	var s Slip
	for range 1000 {
		if slips(t, &s, streamRun-1) {
			t.Fatal("it slipped after a short run")
		}
	}
}

func TestSlipGoesOnWhileItPays(t *testing.T) {
	var s Slip
	for range 10 {
		if s.Took(worthwhileRun-1, false); s.run != worthwhileRun-1 {
			t.Fatal("a run ended before the ring was dry")
		}
		if !slips(t, &s, 1) {
			t.Fatal("it did not slip in a fast stream")
		}
	}
}

func TestSlipBacksOffWhenItDoesNotPay(t *testing.T) {
	var s Slip
	if !slips(t, &s, streamRun) {
		t.Fatal("it did not try")
	}
	for i := range slipsSkipped {
		if slips(t, &s, streamRun) {
			t.Fatalf("it slipped again after %d chances", i)
		}
	}
	if !slips(t, &s, streamRun) {
		t.Error("it never tried again")
	}
}
