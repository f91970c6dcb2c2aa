// Package docs_test checks the repository's Markdown.
package docs_test

import (
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	fenced      = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#{1,6} +(.+)$`)
	namedAnchor = regexp.MustCompile(`<a (?:name|id)="([^"]+)"`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	broken, checked := brokenLinks(t, os.DirFS("../.."))
	if checked == 0 {
		t.Fatal("found no link to check")
	}
	for _, b := range broken {
		t.Error(b)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	broken, _ := brokenLinks(t, fstest.MapFS{
		"README.md": {Data: []byte("# Top\n[a](docs/a.md#an-admins-word) [b](docs/a.md#an-admins-word-1) [c](#top) [d](docs)\n" +
			"[e](https://example.com/x) `f[0](x)`\n```\ng[0](x)\n```\n[h](docs/b.md) [i](docs/a.md#comment) [j](../README.md)")},
		"docs/a.md": {Data: []byte("## An admin's `word`\n## An admin's word\n```sh\n# comment\n```\n[k](../README.md#top) [l](#top)")},
	})
	want := []string{
		"README.md: docs/b.md: no such file",
		"README.md: docs/a.md#comment: no such heading",
		"README.md: ../README.md: no such file",
		"docs/a.md: #top: no such heading",
	}
	if !slices.Equal(broken, want) {
		t.Errorf("got %q, want %q", broken, want)
	}
}

// brokenLinks follows each relative link of each page in tree.
func brokenLinks(t *testing.T, tree fs.FS) (broken []string, checked int) {
	texts := pages(t, tree)
	headings := map[string][]string{}
	for page, text := range texts {
		headings[page] = anchors(text)
	}
	for _, page := range slices.Sorted(maps.Keys(texts)) {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(texts[page], ""), -1) {
			target, err := url.Parse(match[1])
			if err != nil {
				t.Fatalf("%s: %v", page, err)
			}
			if target.IsAbs() {
				continue
			}
			checked++
			file := page
			if target.Path != "" {
				file = path.Join(path.Dir(page), target.Path)
			}
			if _, err := fs.Stat(tree, file); err != nil {
				broken = append(broken, fmt.Sprintf("%s: %s: no such file", page, match[1]))
			} else if target.Fragment != "" && !slices.Contains(headings[file], target.Fragment) {
				broken = append(broken, fmt.Sprintf("%s: %s: no such heading", page, match[1]))
			}
		}
	}
	return broken, checked
}

// pages reads the Markdown files outside bin and .git, less their blocks of code.
func pages(t *testing.T, tree fs.FS) map[string]string {
	texts := map[string]string{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if (name == "bin" || name == ".git") && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || path.Ext(name) != ".md" {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		texts[name] = fenced.ReplaceAllString(string(text), "")
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return texts
}

// anchors names a page's headings as GitHub does, and adds its explicit anchors.
func anchors(text string) (names []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprintf("%s-%d", name, seen[name]-1)
		}
		names = append(names, name)
	}
	for _, match := range namedAnchor.FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}
