package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf16"

	"github.com/spf13/cobra"
)

// format is the -o flag.
type format string

const (
	formatText format = "text"
	formatJSON format = "json"
)

func formatFlag(cmd *cobra.Command) *format {
	f := formatText
	cmd.Flags().VarP(&f, "output", "o", "text or json")
	return &f
}

func (f *format) Type() string { return "format" }

func (f *format) String() string { return string(*f) }

func (f *format) Set(text string) error {
	if text != string(formatText) && text != string(formatJSON) {
		return errors.New("use text or json")
	}
	*f = format(text)
	return nil
}

// A row is one item of a list: a struct with JSON tags that can also give the
// cells of its line in a table.
type row interface{ cells() []string }

// printList writes rows as a JSON array, or as a table under the headings.
func printList[R row](w io.Writer, f format, headings []string, rows []R) error {
	if f == formatJSON {
		return printJSON(w, "  ", append([]R{}, rows...)) // [] and not null
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, strings.Join(headings, "\t"))
	for _, r := range rows {
		fmt.Fprintln(table, joinCells(r, "\t"))
	}
	return table.Flush()
}

// printLine writes one row of a list that has no end.
func printLine(w io.Writer, f format, r row) error {
	if f == formatJSON {
		return printJSON(w, "", r)
	}
	_, err := fmt.Fprintln(w, joinCells(r, "  "))
	return err
}

// joinCells quotes a cell that could break the table or steer the terminal.
func joinCells(r row, separator string) string {
	cells := r.cells()
	for i, cell := range cells {
		switch {
		case cell == "":
			cells[i] = "-"
		case printable(cell) != cell:
			cells[i] = strconv.Quote(cell)
		}
	}
	return strings.Join(cells, separator)
}

// printable escapes, as Go does, what could forge a line, steer the terminal or
// reverse the text.
func printable(text string) string {
	var safe strings.Builder
	for _, r := range text { // which turns a stray byte into U+FFFD
		if strconv.IsPrint(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return safe.String()
}

// printText writes lines that may hold text from anyone.
func printText(w io.Writer, lines ...string) error {
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, printable(line)); err != nil {
			return err
		}
	}
	return nil
}

func printIndented[T any](value T) error { return printJSON(os.Stdout, "  ", value) }

// printJSON writes a value, on one line if indent is empty. Unlike encoding/json
// alone, it escapes the controls past U+001F too, on which a terminal acts.
func printJSON[T any](w io.Writer, indent string, value T) error {
	var plain, safe strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r == '\n' || strconv.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}
