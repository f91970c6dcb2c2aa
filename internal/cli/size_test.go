package cli

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestSizesReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]size{
		"0": 0, "4096": 4096, "010": 10, "12 B": 12, "0x1000": 4096, "0x1b": 27,
		"64k": 65536, "64K": 65536, "64Ki": 65536, "64kB": 64000, "1.5M": 3 << 19,
		"1GiB": 1 << 30, "1.5 GB": 1_500_000_000, " 2t ": 2 << 40, "9223372036854775807": 1<<63 - 1,
	} {
		var got size
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "k", "-1", "-1k", "1.5", "1,5G", "12 parsecs", "8EiB", "99999e", "9223372036854775808"} {
		var got size
		if got.Set(text) == nil {
			t.Errorf("%q was read as %d", text, got)
		}
	}
}

func TestBareUnitsArePowersOf1024(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, unit := rapid.Int64Range(0, 1<<20).Draw(t, "n"), rapid.IntRange(0, 3).Draw(t, "unit")
		var got size
		if err := got.Set(fmt.Sprintf("%d%c", n, "kMGT"[unit])); err != nil || int64(got) != n<<(10*(unit+1)) {
			t.Fatalf("got %d, %v", got, err)
		}
	})
}

func FuzzSize(f *testing.F) {
	f.Add("1.5 GB")
	f.Add("0x7fffffffffffffff")
	f.Fuzz(func(t *testing.T, text string) {
		var first, second size
		if first.Set(text) != nil {
			return
		}
		if err := second.Set(first.String()); err != nil || first < 0 || first != second {
			t.Fatalf("%q was read as %d, and that as %d, %v", text, first, second, err)
		}
	})
}
