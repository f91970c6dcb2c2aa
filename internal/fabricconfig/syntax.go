package fabricconfig

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

var (
	// lineBreaks turns each of YAML's line breaks into the one that protoyaml counts.
	lineBreaks     = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u0085", "\n", "\u2028", "\n", "\u2029", "\n")
	trailingBlanks = regexp.MustCompile(`[ \t]+\n`)
	jsonString     = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// forYAML rewrites, line for line, what the YAML parser would refuse: a tab at the
// end of a line, and JSON's escapes for a slash and for a surrogate pair.
func forYAML(text string) string {
	if utf8.ValidString(text) && json.Valid([]byte(text)) {
		text = jsonString.ReplaceAllStringFunc(text, func(literal string) (value string) {
			_ = json.Unmarshal([]byte(literal), &value) // It is valid.
			return strconv.Quote(value)
		})
	}
	return trailingBlanks.ReplaceAllString(lineBreaks.Replace(text)+"\n", "\n")
}

// slips are what makes the parser fail with no cause, or at another line.
var slips = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`\x00|\x{fffd}`), "the text is not UTF-8: save it as UTF-8"},
	{regexp.MustCompile("^ *```"), "this is a Markdown fence: delete it"},
	{regexp.MustCompile(`^\s*(//|/\*)`), "this is no comment in YAML or JSON: start it with #, or delete it"},
	{regexp.MustCompile(`^[\s\w-]*:?\x{a0}`), "this line has a no-break space: type a plain one"},
	{regexp.MustCompile(`^ *\t\s*[\w-]`), "this line is indented with a tab: YAML takes only spaces"},
}

// withSlip adds the first line that has a slip, if any does, to the error of a parser.
func (f *File) withSlip(err error, text string) error {
	for i, line := range strings.Split(text, "\n") {
		for _, slip := range slips {
			if slip.pattern.MatchString(line) {
				return fmt.Errorf("%s:%d: %s\n%w", f.name, i+1, slip.advice, err)
			}
		}
	}
	return err
}
