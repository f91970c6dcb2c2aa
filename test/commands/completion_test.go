package commands

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

// complete returns what a shell is offered for the last word.
func complete(t *testing.T, node *fabrictest.Node, words ...string) (offers []string) {
	t.Helper()
	for line := range strings.Lines(node.Run(t, append([]string{"__completeNoDesc"}, words...)...)) {
		if !strings.HasPrefix(line, ":") {
			offers = append(offers, strings.TrimSpace(line))
		}
	}
	return offers
}

func TestCompletionOffersLiveNamesAndWords(t *testing.T) {
	t.Parallel()
	n1, n2 := fabrictest.Shared().Node(1), fabrictest.Shared().Node(2)
	export(t, n2, "tab-segment")
	n2.Start(t, "recv", "tab-inbox").Stderr.Expect(t, "ready")
	for line, want := range map[string]string{
		"top ":                 "n1 n2",
		"ping n":               "n1 n2",
		"session end n1 n2":    "n2",
		"events --node ":       "n1 n2",
		"segment get n2/tab":   "n2/tab-segment",
		"segment revoke tab":   "tab-segment",
		"send n2/tab":          "n2/tab-inbox",
		"node list --state ":   "up down disabled",
		"status -o ":           "text json",
		"agent --log-format ":  "text json",
		"dashboard --role ":    "admin viewer",
		"completion ":          "bash zsh fish",
		"events --type trap,s": "trap,session_up trap,session_down",
	} {
		// On a loaded machine one try can miss its deadline, and then offers nothing.
		var got []string
		fabrictest.Eventually(t, "offers for "+line, func() bool {
			got = complete(t, n1, strings.Split(line, " ")...)
			return len(got) > 0
		})
		if !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("%q is completed with %q, want %s", line, got, want)
		}
	}
}

func TestCompletionGivesUpOnASilentController(t *testing.T) {
	t.Parallel()
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must.OK(t, err)
	defer silent.Close()
	if got := complete(t, fabrictest.Shared().Node(1), "top", "--controller", silent.Addr().String(), ""); got != nil {
		t.Errorf("got %q", got)
	}
}

func TestCompletionScriptsRegisterWeft(t *testing.T) {
	t.Parallel()
	for shell, says := range map[string]string{"bash": "-F __start_weft weft", "zsh": "#compdef weft", "fish": "complete -c weft"} {
		if !strings.Contains(fabrictest.Shared().Node(1).Run(t, "completion", shell), says) {
			t.Errorf("the script for %s lacks %q", shell, says)
		}
	}
}
