package names

import (
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weftfabric/weft/dataplane/fault"
)

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{"n1/a.b-c_d", "a", "", "/", "n1/", "/a", "n1/a/b", "../a", "n1/..", "-a", "é", "a\n", strings.Repeat("a", MaxBytes+1)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		node, name, err := Split("segment", address)
		if err != nil {
			if !fault.Has(err, fault.Invalid) || strings.ContainsAny(err.Error(), "\n\x1b") {
				t.Errorf("%q gave the error %q", address, err)
			}
			return
		}
		parts := []string{name}
		if node != "" {
			parts = []string{node, name}
		}
		if strings.Join(parts, "/") != address {
			t.Errorf("%q was split into %q", address, parts)
		}
		for _, part := range parts {
			if len(part) > MaxBytes || !filepath.IsLocal(part) || url.PathEscape(part) != part || part[0] == '-' || part[0] == '.' {
				t.Errorf("%q is not safe as a file name, in a URL or as an argument", part)
			}
		}
	})
}
