package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// check compares a surface with the record in a file. If the only differences are
// additions and extend is true, it appends them. It never drops a line, and never
// starts a record: either would let a break pass.
func check(s *surface, path string, extend bool) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("%w: restore the record from git", err)
	}
	var recorded []string
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			recorded = append(recorded, line)
		}
	}
	lost, added := without(recorded, s.features), without(s.features, recorded)
	switch {
	case len(recorded) == 0:
		return fmt.Errorf("%s records nothing: restore it from git", path)
	case len(lost) > 0:
		return fmt.Errorf("this breaks programs that use the API. Keep what %s records, and add beside it:\n%s%s", path, marked("- ", lost), marked("+ ", added))
	case len(s.leaks) > 0:
		return fmt.Errorf("the API shows types that are no part of it. Give the package its own:\n%s", marked("+ ", s.leaks))
	case len(added) == 0:
		return nil
	case !extend:
		return fmt.Errorf("%s lacks these. Unexport them, or promise them for good with \"make record-api\":\n%s", path, marked("+ ", added))
	}
	return os.WriteFile(path, append(text, "\n"+marked("", added)...), 0o644)
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func marked(mark string, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(mark + line + "\n")
	}
	return text.String()
}
