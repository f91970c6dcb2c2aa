//go:build api

// Package apiguide runs the commands of the API guide as they are written.
package apiguide

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weftfabric/weft/internal/fabrictest"
)

const (
	guide = "../../api-docs/README.md"
	// divider is printed after each block.
	divider  = "=== end of block ===\n"
	patience = 2 * time.Minute
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

// step is a block of commands, and all that they print.
type step struct {
	line             int
	commands, output string
}

var fence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func readSteps(t *testing.T) (steps []step) {
	t.Helper()
	text, err := os.ReadFile(guide)
	if err != nil {
		t.Fatal(err)
	}
	for _, at := range fence.FindAllSubmatchIndex(text, -1) {
		line, language, body := 1+strings.Count(string(text[:at[0]]), "\n"), string(text[at[2]:at[3]]), string(text[at[4]:at[5]])
		switch {
		case language == "sh":
			steps = append(steps, step{line: line, commands: body})
		case language == "text" && len(steps) > 0 && steps[len(steps)-1].output == "":
			steps[len(steps)-1].output = body
		default:
			t.Fatalf("%s:%d: a block is neither commands (sh) nor their output (text), so nothing would check it", guide, line)
		}
	}
	if len(steps) == 0 {
		t.Fatalf("%s has no commands", guide)
	}
	return steps
}

// shows reports whether printed is the step's output, in which ... stands for any text.
func (s step) shows(printed string) bool {
	return regexp.MustCompile(`(?s)\A` + strings.ReplaceAll(regexp.QuoteMeta(s.output), `\.\.\.`, `.*`) + `\z`).MatchString(printed)
}

// run returns what a script printed. Nothing that it started outlives it.
func run(t *testing.T, script string) (string, error) {
	t.Helper()
	dir := fabrictest.TempDir(t)
	if err := os.Symlink(fabrictest.Binary(t), filepath.Join(dir, "weft")); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-c", script)
	shell.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.WaitDelay = 5 * time.Second
	printed, err := shell.CombinedOutput()
	if shell.Process != nil {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // The group is empty unless a step failed.
	}
	return string(printed), err
}

func TestTheGuideRunsAsWritten(t *testing.T) {
	for _, program := range []string{"bash", "curl", "jq", "grpcurl"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Fatalf("the guide needs %s: %v", program, err)
		}
	}
	steps := readSteps(t)
	var script strings.Builder
	for _, s := range steps {
		fmt.Fprintf(&script, "%sprintf '%s'\n", s.commands, divider)
	}
	printed, err := run(t, script.String())
	outputs := strings.Split(printed, divider)
	for i, s := range steps[:min(len(steps), len(outputs))] {
		if !s.shows(outputs[i]) {
			t.Errorf("%s:%d:\n%sprinted\n%s\nbut the guide shows\n%s", guide, s.line, s.commands, outputs[i], s.output)
		}
	}
	if err != nil || len(outputs) != len(steps)+1 {
		t.Errorf("the shell finished %d of %d blocks: %v", len(outputs)-1, len(steps), err)
	}
}

func TestTheGuideLinksToFilesThatExist(t *testing.T) {
	text, err := os.ReadFile(guide)
	if err != nil {
		t.Fatal(err)
	}
	for _, link := range regexp.MustCompile(`\]\(([^):#]+)[)#]`).FindAllSubmatch(text, -1) {
		if _, err := os.Stat(filepath.Join(filepath.Dir(guide), string(link[1]))); err != nil {
			t.Error(err)
		}
	}
}
