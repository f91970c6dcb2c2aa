package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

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
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(append([]R{}, rows...)) // [] and not null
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
		return json.NewEncoder(w).Encode(r)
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
		case strings.ContainsFunc(cell, unicode.IsControl):
			cells[i] = strconv.Quote(cell)
		}
	}
	return strings.Join(cells, separator)
}
