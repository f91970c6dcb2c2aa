package top

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

const (
	// The alternate screen, with no cursor and no wrapping of wide characters.
	enter = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leave = "\x1b[?7h\x1b[?25h\x1b[?1049l"

	home       = "\x1b[H"
	clearLine  = "\x1b[2K"
	clearBelow = "\x1b[J"

	// q, Ctrl-C and Ctrl-D
	quitKeys = "qQ\x03\x04"
)

// Screen is a terminal that has been taken over.
type Screen struct {
	in, out *os.File
	// before is nil if in is no terminal.
	before *term.State
}

// OpenScreen takes over the terminal out until Close. If in is a terminal too,
// quit is called when the user asks to leave.
func OpenScreen(in, out *os.File, quit func()) (_ *Screen, err error) {
	s := &Screen{in: in, out: out}
	if term.IsTerminal(int(in.Fd())) {
		if s.before, err = term.MakeRaw(int(in.Fd())); err != nil {
			return nil, err
		}
		go func() {
			defer quit()
			for keys := make([]byte, 64); ; {
				if n, err := in.Read(keys); err != nil || bytes.ContainsAny(keys[:n], quitKeys) {
					return
				}
			}
		}()
	}
	if _, err := io.WriteString(out, enter); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Draw replaces what is shown with as much of the page as fits now.
func (s *Screen) Draw(page Page) error {
	width, height, err := term.GetSize(int(s.out.Fd()))
	if err != nil {
		return err
	}
	if width == 0 || height == 0 { // as on a serial line
		width, height = 80, 24
	}
	// Erasing comes before a line: after a full one it would take the last character.
	lines := page.Fit(width, height)
	text := home + clearLine + strings.Join(lines, "\r\n"+clearLine)
	if len(lines) < height {
		text += "\r\n" + clearBelow
	}
	_, err = io.WriteString(s.out, text)
	return err
}

// Close gives the terminal back as it was.
func (s *Screen) Close() error {
	_, err := io.WriteString(s.out, leave)
	if s.before != nil {
		err = errors.Join(err, term.Restore(int(s.in.Fd()), s.before))
	}
	return err
}
