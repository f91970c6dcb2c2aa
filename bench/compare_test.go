package main

import "testing"

func TestVerdict(t *testing.T) {
	for _, c := range []struct {
		target target
		weft   []float64 // against a peer's 100
		want   string
	}{
		{target{atMost, 1}, []float64{900, 100, 90, 900, 80}, "met"},
		{target{atMost, 1}, []float64{101, 1, 101, 1, 101}, "**missed**"},
		{target{atLeast, 3}, []float64{1, 1, 290, 320, 900, 900}, "met"},
		{target{atLeast, 3}, []float64{1, 1, 280, 310, 900, 900}, "**missed**"},
		{target{timesFaster, 50}, []float64{2, 2, 2, 2, 2}, "met"},
		{target{timesFaster, 50}, []float64{3, 3, 3, 3, 3}, "**missed**"},
		{target{atMost, 1}, []float64{1, 1, 1, 1}, "too few rounds"},
	} {
		var ratios []float64
		for _, weft := range c.weft {
			ratios = append(ratios, c.target.ratio(weft, 100))
		}
		if got := verdict(ratios, c.target.met); got != c.want {
			t.Errorf("%v of %v: got %s, want %s", c.target, c.weft, got, c.want)
		}
	}
}
