package formats_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEveryEtcdKeyAndFieldIsOnThePage(t *testing.T) {
	doc := page(t, "etcd.md")
	var source string
	for _, folder := range []string{"controller", "controller/internal/store", "internal/fabricconfig"} {
		files, _ := filepath.Glob(root + folder + "/*.go") // The pattern is well formed.
		for _, file := range files {
			if !strings.HasSuffix(file, "_test.go") {
				source += read(t, file)
			}
		}
	}
	records := read(t, root+"controller/internal/store/records.go")
	each := func(pattern, text string, check func(string)) {
		matches := regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1)
		if matches == nil {
			t.Errorf("no source matches %s", pattern)
		}
		for _, match := range matches {
			check(match[1])
		}
	}
	want := func(before, after string) func(string) {
		return func(name string) {
			if !strings.Contains(doc, before+name+after) {
				t.Errorf("etcd.md lacks %s", before+name+after)
			}
		}
	}
	each(`formatVersion = "(.+)"`, records, want("`/weft/FABRIC/", "/`"))
	each(`\wTable += "(.+?)"`, records, want("\n| `", "/"))
	each(`\wKey += "(.+?)"`, records, want("\n| `", "`"))
	each(`store\.\w+Table\[.+\]\("(.+)"\)`, source, want("\n| `", "/"))

	types := "Node|Session|Route|Side|Group|Place|stored|tally"
	each(`store\.JSONTable\[(\w+)\]`, source, func(name string) { types += "|" + name })
	each(`(?s)\ntype (?:`+types+`) struct \{(.*?)\n\}`, source, func(fields string) { each(`json:"(\w+)`, fields, want("`", "`")) })
}
