package commands

import (
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

type rates struct {
	Sent float64 `json:"bytes_sent"`
}

type frame struct {
	Nodes []struct {
		Node, Incarnation string
		PerSecond         *rates `json:"per_second"`
	}
	Peers []struct {
		Peer, Route string
		PerSecond   *rates `json:"per_second"`
	}
	Clients []struct{ UID int }
	Error   string
}

// awaitFrame reads frames until one is wanted.
func awaitFrame(t *testing.T, top *fabrictest.Process, what string, wanted func(frame) bool) (f frame) {
	t.Helper()
	fabrictest.Eventually(t, what, func() bool {
		f = decode[frame](t, top.Stdout.Line(t))
		return wanted(f)
	})
	return f
}

func TestTopFollowsTrafficThroughARestart(t *testing.T) {
	t.Parallel()
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 2})
	n1, n2 := f.Node(1), f.Node(2)
	export(t, n2, "data")
	n1.Run(t, "segment", "get", "n2/data", "--length", "1")
	all := n1.Start(t, "top", "--interval", "1s", "--sort", "sent", "-o", "json")
	one := n1.Start(t, "top", "n2", "--interval", "1s", "-o", "json")
	awaitFrame(t, all, "both nodes", func(f frame) bool { return len(f.Nodes) == 2 })
	awaitFrame(t, one, "the session", func(f frame) bool { return len(f.Peers) == 1 })

	n1.Run(t, "segment", "get", "n2/data")
	const busy = 20 << 10 // far over heartbeats, and reached even if a frame takes 50 s
	before := awaitFrame(t, all, "n2 to lead", func(f frame) bool {
		return len(f.Nodes) == 2 && f.Nodes[0].Node == "n2" && f.Nodes[0].PerSecond != nil && f.Nodes[0].PerSecond.Sent > busy
	})
	detail := awaitFrame(t, one, "n2 to send to n1", func(f frame) bool {
		return len(f.Peers) == 1 && f.Peers[0].PerSecond != nil && f.Peers[0].PerSecond.Sent > busy
	})
	if detail.Peers[0].Peer != "n1" || detail.Peers[0].Route != "tcp" || len(detail.Clients) == 0 || detail.Clients[0].UID != os.Getuid() {
		t.Errorf("got %+v", detail)
	}

	n2.Kill()
	awaitFrame(t, one, "the outage", func(f frame) bool { return strings.Contains(f.Error, "n2") })
	n2.Restart(t)
	if after := awaitFrame(t, one, "n2's return", func(f frame) bool { return f.Error == "" }); after.Nodes[0].Incarnation == before.Nodes[0].Incarnation || after.Nodes[0].PerSecond != nil {
		t.Errorf("a rate spans the restart: %+v", after)
	}
	awaitFrame(t, one, "a rate", func(f frame) bool { return f.Error == "" && f.Nodes[0].PerSecond != nil })
}

func TestPipedTopPrintsPlainFrames(t *testing.T) {
	t.Parallel()
	text := fabrictest.Shared().Node(1).Run(t, "top", "--count", "2", "--interval", "1s", "--sort", "name")
	if strings.Count(text, "weft top at") != 2 || strings.Contains(text, "\x1b") || !regexp.MustCompile(`NODE +SENT.*\nn1 +\d.*B/s.*\nn2 `).MatchString(text) {
		t.Errorf("got\n%s", text)
	}
}

func TestTopFitsItsTerminalAndRestoresIt(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]string{"q": "q", "Ctrl-C": "\x03", "SIGTERM": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			keyboard, terminal, err := pty.Open()
			must.OK(t, err)
			defer keyboard.Close()
			defer terminal.Close()
			modes := func() unix.Termios {
				m, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
				must.OK(t, err)
				return *m
			}
			before := modes()
			must.OK(t, pty.Setsize(keyboard, &pty.Winsize{Cols: 30, Rows: 5}))
			cmd := fabrictest.Shared().Node(1).Command(t, "top", "n1", "--interval", "1h")
			cmd.Stdin, cmd.Stdout = terminal, terminal
			top := fabrictest.Spawn(t, cmd)
			var shown fabrictest.Output
			go func() { _, _ = io.Copy(&shown, keyboard) }()
			await := func(text string) {
				fabrictest.Eventually(t, text, func() bool { return strings.Contains(shown.String(), text) })
			}

			await("n1 ")
			small := regexp.MustCompile(`\x1b\[[?0-9]*[A-Za-z]`).ReplaceAllString(shown.String(), "")
			for i, line := range strings.Split(small, "\r\n") {
				if i >= 5 || utf8.RuneCountInString(line) > 30 {
					t.Errorf("this does not fit: %q", small)
				}
			}
			if modes() == before {
				t.Error("keys still wait for Enter")
			}
			must.OK(t, pty.Setsize(keyboard, &pty.Winsize{Cols: 120, Rows: 40}))
			must.OK(t, syscall.Kill(cmd.Process.Pid, syscall.SIGWINCH)) // it is not that process's controlling terminal
			await("LAST REFUSAL")

			if leave == "" {
				must.OK(t, syscall.Kill(cmd.Process.Pid, syscall.SIGTERM))
			}
			_, err = io.WriteString(keyboard, leave)
			must.OK(t, err)
			await("\x1b[?25h\x1b[?1049l")
			if code := top.ExitCode(t); code != 0 || modes() != before {
				t.Errorf("exit status %d, and modes %+v for %+v", code, modes(), before)
			}
		})
	}
}
