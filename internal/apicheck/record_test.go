package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const released = `package p
const Limit = 8
var ErrGone error
type Pair struct{ A, B int }
type Peer struct{ _ struct{}; Node string }
type Options struct{ _ [0]func(); Hook func(size int) error }
type Number interface{ int16 | int32 }
type Source interface{ Next() int }
type Handle struct{ id int }
func (h *Handle) Get(offset int64) (n int, err error) { return }
func (h Handle) Size() int { return 0 }
func Put[T Number](values ...T) {}
`

func surfaceOfSource(t *testing.T, source string) *surface {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return surfaceOf(pkg)
}

func writeRecord(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "api.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestChanges(t *testing.T) {
	const same, addition, breaks, leak = "", "make record-api", "this breaks", "no part of it"
	record := marked("", surfaceOfSource(t, released).features)
	for name, change := range map[string]struct{ old, new, verdict string }{
		"renamed parameter":        {"offset int64) (n int", "at int64) (count int", same},
		"renamed inside a field":   {"size int", "bytes int", same},
		"inner field of a handle":  {"id int", "id []int", same},
		"new function":             {"func Put", "func Get() {}\nfunc Put", addition},
		"new option":               {"Hook func", "List []int; Hook func", addition},
		"new comparable field":     {"Node string", "Node, Zone string", addition},
		"removed method":           {"Size()", "size()", breaks},
		"changed parameter":        {"offset int64", "offset int", breaks},
		"changed result":           {"n int, err", "n int64, err", breaks},
		"method needs a pointer":   {"h Handle", "h *Handle", breaks},
		"no longer variadic":       {"...T", "[]T", breaks},
		"changed constant":         {"= 8", "= 9", breaks},
		"removed variable":         {"ErrGone", "errGone", breaks},
		"changed field":            {"func(size int) error", "func(size int)", breaks},
		"grown unkeyed struct":     {"A, B int", "A, B, C int", breaks},
		"reordered unkeyed struct": {"A, B int", "B, A int", breaks},
		"no longer comparable":     {"Node string", "Node string; Tags []string", breaks},
		"narrowed constraint":      {"int16 | int32", "int16", breaks},
		"new interface method":     {"Next() int", "Next() int; Close()", breaks},
		"unexported type shown":    {"func Put", "type inner int\nfunc All() map[int][]*inner { return nil }\nfunc Put", leak},
	} {
		t.Run(name, func(t *testing.T) {
			if !strings.Contains(released, change.old) {
				t.Fatalf("the source has no %q", change.old)
			}
			s, path := surfaceOfSource(t, strings.Replace(released, change.old, change.new, 1)), writeRecord(t, record)
			if err := check(s, path, false); (err == nil) != (change.verdict == same) || err != nil && !strings.Contains(err.Error(), change.verdict) {
				t.Fatalf("the check says %v, not %q", err, change.verdict)
			}
			recording := check(s, path, true)
			after := check(s, path, false)
			if passes := change.verdict == same || change.verdict == addition; (recording == nil) != passes || (after == nil) != passes {
				t.Fatalf("recording says %v, and the check after it %v", recording, after)
			}
		})
	}
}

func TestRecordIsNotStartedAfresh(t *testing.T) {
	s := surfaceOfSource(t, released)
	for _, path := range []string{writeRecord(t, "# a comment\n"), filepath.Join(t.TempDir(), "missing")} {
		if check(s, path, true) == nil {
			t.Errorf("%s was recorded anew", path)
		}
	}
}
