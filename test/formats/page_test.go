// Package formats_test holds the pages of api-docs/formats to the code.
package formats_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const root = "../../"

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func page(t *testing.T, name string) string { return read(t, root+"api-docs/formats/"+name) }

// numbered returns the number that a table of the page has before a name.
func numbered(t *testing.T, page, name string) int {
	t.Helper()
	return stated(t, page, "(?m)^\\| (\\d+) \\| `?"+name+"`? \\|")
}

// stated returns the number in the pattern's group.
func stated(t *testing.T, page, pattern string) int {
	t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(page)
	if match == nil {
		t.Fatalf("nothing on the page matches %s", pattern)
	}
	n, err := strconv.Atoi(strings.ReplaceAll(match[1], ",", ""))
	if err != nil {
		t.Fatal(err)
	}
	return n
}
