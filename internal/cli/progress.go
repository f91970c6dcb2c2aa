package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// A transfer is long if it has this many bytes, or once it has taken this long.
const (
	longBytes    = 32 << 20
	longDuration = 500 * time.Millisecond
)

// unknownSize is the size of a stream.
const unknownSize = -1

// progress draws a bar on standard error if that is a terminal and the
// transfer is long.
type progress struct {
	label       string
	total, done int64
	start       time.Time
	terminal    bool
	bar         *progressbar.ProgressBar // nil until the transfer proves long
}

func newProgress(label string, total int64) *progress {
	p := &progress{label: label, total: total, start: time.Now(), terminal: isTerminal(os.Stderr)}
	p.add(0)
	return p
}

func (p *progress) add(n int) {
	p.done += int64(n)
	if p.bar == nil && p.terminal && p.total != 0 && (p.total >= longBytes || time.Since(p.start) >= longDuration) {
		p.bar = progressbar.NewOptions64(p.total,
			progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetDescription(p.label),
			progressbar.OptionShowBytes(true),
			progressbar.OptionUseIECUnits(true),
			progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond),
			progressbar.OptionSetRenderBlankState(true))
	}
	if p.bar != nil {
		_ = p.bar.Set64(p.done) // a bar that cannot be drawn must not fail the transfer
	}
}

// end leaves the bar as it stands and the cursor on a fresh line.
func (p *progress) end() {
	if p.bar != nil {
		_ = p.bar.Exit() // as in add
		_, _ = os.Stderr.WriteString("\n")
	}
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
