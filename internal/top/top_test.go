package top

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestRatesNeverSpanARestart(t *testing.T) {
	var meter Meter
	for i, step := range []struct {
		run    Run
		second int64
		sent   uint64
		want   *Rates
	}{
		{Run{1, 1}, 10, 1000, nil},
		{Run{1, 1}, 12, 1600, &Rates{Sent: 300}},
		{Run{1, 1}, 12, 1600, &Rates{Sent: 300}}, // the same answer again
		{Run{2, 1}, 14, 9000, nil},               // a restart that has caught up already
		{Run{2, 1}, 15, 9000, &Rates{}},
		{Run{2, 2}, 16, 9500, nil}, // a new session
		{Run{2, 2}, 17, 10, nil},   // a count that fell
		{Run{2, 2}, 5, 20, nil},    // a clock that was set back
		{Run{2, 2}, 6, 25, &Rates{Sent: 5}},
	} {
		got := meter.Measure(map[string]Reading{"n1": {Run: step.run, Time: time.Unix(step.second, 0), Counts: Counts{Sent: step.sent}}})
		if diff := cmp.Diff(step.want, got["n1"]); diff != "" {
			t.Errorf("step %d: %s", i, diff)
		}
	}
}

func TestPageFitsAnyScreen(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		page := Page(rapid.SliceOfN(rapid.SliceOfN(rapid.StringMatching(`[aµ ]{0,30}`), 1, 20), 1, 4).Draw(t, "page"))
		width, height := rapid.IntRange(1, 40).Draw(t, "width"), rapid.IntRange(1, 90).Draw(t, "height")
		whole := page.Lines()
		lines := page.Fit(width, height)
		if len(lines) > height || slices.ContainsFunc(lines, func(l string) bool { return utf8.RuneCountInString(l) > width || !utf8.ValidString(l) }) {
			t.Fatalf("%q does not fit", lines)
		}
		if width >= 30 && height >= len(whole) && !slices.Equal(lines, whole) {
			t.Fatalf("%q lost something, with room for all", lines)
		}
	})
}

func TestLongTableDoesNotHideTheNext(t *testing.T) {
	page := Page{{"title"}, strings.Fields("PEER a b c d e f g h i j"), {"CLIENT", "x"}}
	want := []string{"title", "", "PEER", "a", "b", "... and 8 more", "", "CLIENT", "x"}
	if diff := cmp.Diff(want, page.Fit(80, len(want))); diff != "" {
		t.Error(diff)
	}
}
