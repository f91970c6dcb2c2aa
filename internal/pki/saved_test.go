package pki

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestHowPEMFilesAreSavedChangesNothing(t *testing.T) {
	t.Parallel()
	for name, save := range map[string]func(string) string{
		"CRLF":        func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"blank lines": func(text string) string { return "\n" + text + "\n\n" },
		"BOM":         func(text string) string { return "\ufeff" + text },
		"UTF-16": func(text string) string {
			return orFail(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			ca, node := filepath.Join(dir, "ca"), filepath.Join(dir, "node")
			want := Identity{Fabric: "f", Role: RoleNode, Name: "n1"}
			if err := orFail(OpenAuthority(ca, "f")).Issue(node, want.Role, want.Name); err != nil {
				t.Fatal(err)
			}
			for _, path := range orFail(filepath.Glob(filepath.Join(dir, "*", "*.*"))) {
				if err := os.WriteFile(path, []byte(save(string(orFail(os.ReadFile(path))))), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			held := orFail(Load(node))
			if held.Identity() != want {
				t.Errorf("the credentials are those of %v", held.Identity())
			}
			if err := orFail(LoadRoots(filepath.Join(ca, rootsFile))).VouchFor(held); err != nil {
				t.Error(err)
			}
			if err := orFail(LoadAuthority(ca, "f")).TrustedBy(held); err != nil {
				t.Error(err)
			}
		})
	}
}
