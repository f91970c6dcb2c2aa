// Package commands runs an operator's commands against real fabrics.
package commands

import (
	"encoding/json"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

// hostile clears the screen by way of both kinds of control, and reverses the text.
const hostile = "\x1b[2J\u009b2J\u202e"

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Shared: &fabrictest.Options{Nodes: 2}})
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	must.OK(t, json.Unmarshal([]byte(text), &value))
	return value
}

func export(t *testing.T, node *fabrictest.Node, name string) {
	node.Start(t, "segment", "export", name, "--size", "1M").Stdout.Expect(t, "ready")
}

// fails requires one printable line on standard error, and exit status 1.
func fails(t *testing.T, args []string, words ...string) {
	t.Helper()
	process := fabrictest.Shared().Node(1).Start(t, args...)
	code, line := process.ExitCode(t), process.Stderr.String()
	if code != 1 || !regexp.MustCompile(`^weft: \PC+\n$`).MatchString(line) {
		t.Errorf("weft %q: exit status %d and %q", args, code, line)
	}
	for _, word := range words {
		if !strings.Contains(line, word) {
			t.Errorf("weft %q: %q does not say %q", args, line, word)
		}
	}
}

// It finds the commands as a user does, by pressing Tab.
func TestEveryCommandRefusesAMistakeInOneLine(t *testing.T) {
	t.Parallel()
	n1 := fabrictest.Shared().Node(1)
	commands := complete(t, n1, "")
	if len(commands) < 20 {
		t.Fatalf("the commands are %q", commands)
	}
	for _, name := range commands {
		if name != "help" {
			fails(t, []string{name, "--no" + hostile}, "unknown flag", "weft "+name+" --help")
		}
	}
}

func TestBadInputNamesCauseAndRemedy(t *testing.T) {
	t.Parallel()
	for args, says := range map[string]string{
		"stauts":                     `try "weft status"`,
		"node lst":                   `try "weft node list"`,
		"node list --state asleep":   "use up, down or disabled",
		"events --type trap,bogus":   "use publish, ",
		"events --node a/b":          "a/b",
		"segment list -n a/b":        "a/b",
		"top --interval 1ms":         "at least 1s",
		"top --sort size":            "use traffic, ",
		"top nowhere":                "nowhere",
		"top n1 n2":                  "weft top [NODE]",
		"doctor --timeout 0":         "--timeout must be",
		"completion tcsh":            "use bash, zsh or fish",
		"status --credentials /none": "ca.crt",
	} {
		fails(t, strings.Fields(args), says)
	}
}

func TestVersion(t *testing.T) {
	t.Parallel()
	n1 := fabrictest.Shared().Node(1)
	type versioned struct{ Version, Platform string }
	build := decode[versioned](t, n1.Run(t, "version", "-o", "json"))
	if text := n1.Run(t, "--version"); build.Platform != runtime.GOOS+"/"+runtime.GOARCH || !strings.HasPrefix(text, "weft "+build.Version+" (") || text != n1.Run(t, "version") {
		t.Errorf("got %+v and %q", build, text)
	}
	if controller := decode[versioned](t, n1.Run(t, "status", "-o", "json")); build.Version == "" || controller.Version != build.Version {
		t.Errorf("the controller is %q, and the same program %q", controller.Version, build.Version)
	}
}

func TestCheckPrintsJSON(t *testing.T) {
	t.Parallel()
	steps := decode[[]struct{ Step, Summary string }](t, fabrictest.Shared().Node(1).Run(t, "check", "-o", "json"))
	if len(steps) != 3 || steps[2].Summary != "2 up: n1 n2" {
		t.Errorf("got %+v", steps)
	}
}
