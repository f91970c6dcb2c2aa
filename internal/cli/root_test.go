package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"pgregory.net/rapid"
)

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		if !sub.Hidden {
			eachCommand(sub, visit)
		}
	}
}

// invocation finds "weft ..." in a line of shell, up to where the shell takes over.
var invocation = regexp.MustCompile(`(?m)(?:^\s*|\(|\| )weft ([^|&<>)#\n]*)`)

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	eachCommand(rootCommand(), func(cmd *cobra.Command) {
		if cmd.Short == "" || !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s lacks a summary, or an example of itself", cmd.CommandPath())
		}
		checkInvocations(t, cmd.CommandPath(), cmd.Example)
	})
}

func TestCommandsInTheDocsParse(t *testing.T) {
	pages, _ := filepath.Glob("../../docs/*.md")
	checked := 0
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
			checked += checkInvocations(t, page, strings.NewReplacer("\\\n", "", " ...", "", "$(id -u)", "0").Replace(block[1]))
		}
	}
	if len(pages) == 0 || checked == 0 {
		t.Errorf("found %d commands in %d pages", checked, len(pages))
	}
}

// checkInvocations parses each "weft ..." in a script, and returns how many there are.
func checkInvocations(t *testing.T, source, script string) int {
	matches := invocation.FindAllStringSubmatch(script, -1)
	for _, match := range matches {
		var words []string
		for _, word := range regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`).FindAllString(match[1], -1) {
			words = append(words, strings.Trim(word, `"'`))
		}
		target, rest, err := rootCommand().Find(words)
		if err == nil {
			err = target.ParseFlags(rest)
		}
		if err == nil {
			err = target.ValidateArgs(target.Flags().Args())
		}
		if err != nil {
			t.Errorf("%s has the example %q: %v", source, match[1], err)
		}
	}
	return len(matches)
}

func TestCommandsThatPrintDataTakeJSON(t *testing.T) {
	// These print nothing but a user's bytes, a script, "ready" or, in bench, JSON.
	others := []string{
		"dev", "controller", "agent", "segment export", "segment get", "segment put", "send", "recv",
		"cert ca", "cert issue", "uninstall-check", "completion", "bench",
	}
	eachCommand(rootCommand(), func(cmd *cobra.Command) {
		if cmd.HasAvailableSubCommands() && !cmd.HasAvailableLocalFlags() || cmd.Name() == "cert" ||
			slices.Contains(others, strings.TrimPrefix(cmd.CommandPath(), "weft ")) {
			return
		}
		if err := cmd.ParseFlags([]string{"-o", "json"}); err != nil {
			t.Errorf("%s: %v", cmd.CommandPath(), err)
		}
	})
}

func TestEveryFlagHasAVariable(t *testing.T) {
	eachCommand(rootCommand(), func(cmd *cobra.Command) {
		// Cobra runs only the nearest of these hooks, and the root's reads the variables.
		if cmd.HasParent() && (cmd.PersistentPreRunE != nil || cmd.PersistentPreRun != nil) {
			t.Errorf("%s hides the root's hook", cmd.CommandPath())
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			t.Run(cmd.CommandPath()+" --"+f.Name, func(t *testing.T) {
				variable := "WEFT_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
				t.Setenv(variable, "1")
				_ = cmd.ParseFlags(nil) // which adds the persistent ones
				err := cmd.Root().PersistentPreRunE(cmd, nil)
				if refused := err != nil && strings.Contains(err.Error(), variable); f.Usage == "" || !f.Changed && !refused {
					t.Errorf("it has no help, or %s neither sets it nor is refused: %v", variable, err)
				}
			})
		})
	})
}

func TestRootHelpHasSections(t *testing.T) {
	for _, cmd := range rootCommand().Commands() {
		if cmd.GroupID == "" && cmd.Name() != "version" && cmd.Name() != "completion" {
			t.Errorf("%s is in no section", cmd.Name())
		}
	}
}

func TestNoTextReachesATerminalAsAControl(t *testing.T) {
	hostile := rapid.SampledFrom([]string{"\x1b[2J", "\u009b", "\x9b", "\x7f", "\u202e", "\r", "\n", "\t", "\U000e0001", "é", `"`, `\`, "'", "a"})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(hostile, 1, 8).Draw(t, "pieces"), "")
		var table, plain, encoded strings.Builder
		_ = printLine(&table, formatText, textRow(text))
		_ = printText(&plain, text)
		_ = printLine(&encoded, formatJSON, textRow(text))
		for _, output := range []string{table.String(), plain.String(), encoded.String()} {
			line := strings.TrimSuffix(output, "\n")
			if line == "" || line != strings.ToValidUTF8(line, "") || strings.ContainsFunc(line, func(r rune) bool { return !strconv.IsPrint(r) }) {
				t.Fatalf("printed %q", output)
			}
		}
		var decoded string
		if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || decoded != string([]rune(text)) {
			t.Fatalf("%s decodes as %q, %v", &encoded, decoded, err)
		}
	})
}
