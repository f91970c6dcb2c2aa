package top

import (
	"fmt"
	"slices"
)

// Page is blocks of printable lines, with a blank line between two.
type Page [][]string

// Lines returns the whole page.
func (p Page) Lines() (lines []string) {
	for i, block := range p {
		if i > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, block...)
	}
	return lines
}

// Fit returns at most height lines of at most width characters. It shortens the
// longest blocks first, so that one long table does not hide the next.
func (p Page) Fit(width, height int) []string {
	const shortest = 3 // a heading, a row, and how many more there are
	room := height - max(len(p)-1, 0)
	used := func(most int) (n int) {
		for _, block := range p {
			n += min(len(block), most)
		}
		return n
	}
	most := max(room, shortest)
	for most > shortest && used(most) > room {
		most--
	}
	cut := slices.Clone(p)
	for i, block := range cut {
		if len(block) > most {
			cut[i] = append(slices.Clone(block[:most-1]), fmt.Sprintf("... and %d more", len(block)-most+1))
		}
	}
	lines := cut.Lines()
	lines = lines[:min(len(lines), height)]
	for i, line := range lines {
		if runes := []rune(line); len(runes) > width {
			lines[i] = string(runes[:width])
		}
	}
	return lines
}
