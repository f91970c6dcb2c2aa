package fault

import (
	"strings"
	"testing"
	"unicode"
)

func TestErrorSurvivesEncoding(t *testing.T) {
	want := New(Revoked, "gone: é").At("n1").Maybe()
	if got := Parse(want.Append(nil)); *got != *want {
		t.Errorf("got %+v", *got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(New(Stale, "a\x1b[2J\nb").At("n1").Append(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		if e := Parse(b); e.Code == 0 || strings.ContainsFunc(e.Error(), unicode.IsControl) {
			t.Errorf("%x decoded as %+v", b, *e)
		}
	})
}
