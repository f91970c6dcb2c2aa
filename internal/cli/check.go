package cli

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft"
)

type stepRow struct {
	Step    string `json:"step"`
	Summary string `json:"summary"`
}

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Check that Weft works from this host or pod",
		Long: `Share a segment, make a call and list the nodes, through this host's or this pod's
agent. Print a line for each step, and exit 1 at the first that fails. Only the
last needs a controller. "weft doctor" looks for the cause of a failure.`,
		Example: "  weft check\n  weft check -o json",
		Args:    arguments(0, 0),
	}
	timeout := cmd.Flags().Duration("timeout", 30*time.Second, "how long each step may take")
	output := formatFlag(cmd)
	return withAgent(cmd, func(ctx context.Context, client *weft.Client, _ []string) error {
		name := "weft-check-" + rand.Text()
		var passed []stepRow
		for _, step := range []struct {
			name string
			run  func(context.Context, *weft.Client, string) (string, error)
		}{{"segment", checkSegment}, {"call", checkCall}, {"nodes", checkNodes}} {
			ctx, cancel := context.WithTimeout(ctx, *timeout)
			seen, err := step.run(ctx, client, name)
			cancel()
			if err != nil {
				return fmt.Errorf("the check of %s failed: %w", step.name, err)
			}
			passed = append(passed, stepRow{Step: step.name, Summary: seen})
			if *output == formatText {
				fmt.Printf("ok  %-8s %s\n", step.name, printable(seen))
			}
		}
		if *output == formatJSON {
			return printIndented(passed)
		}
		return nil
	})
}

func checkSegment(ctx context.Context, client *weft.Client, name string) (string, error) {
	segment, err := client.Export(ctx, name, 4096)
	if err != nil {
		return "", err
	}
	defer segment.Close()
	imported, err := client.Import(ctx, name, nil)
	if err != nil {
		return "", err
	}
	defer imported.Close()
	mapping, err := imported.Map(ctx)
	if err != nil {
		return "", err
	}
	defer mapping.Close()
	copy(mapping.Bytes(), name)
	if !bytes.HasPrefix(segment.Bytes(), []byte(name)) {
		return "", errors.New("the exporter does not see what was written to the mapping")
	}
	return "exported, imported and mapped on " + client.Node(), nil
}

func checkCall(ctx context.Context, client *weft.Client, name string) (string, error) {
	const whoCalls = 1
	endpoint, err := client.Listen(ctx, name, &weft.ListenOptions{Handlers: map[uint8]weft.Handler{
		whoCalls: func(_ context.Context, request *weft.Request) {
			_ = request.Reply(&weft.Message{Body: []byte(describeCaller(request.From))}) // a failure shows in the call
		},
	}})
	if err != nil {
		return "", err
	}
	defer endpoint.Close()
	channel, err := client.Dial(ctx, name, nil)
	if err != nil {
		return "", err
	}
	defer channel.Close()
	var reply weft.Message
	if err := channel.Call(ctx, &weft.Message{Type: whoCalls}, &reply); err != nil {
		return "", err
	}
	return "made as " + string(reply.Body), nil
}

func describeCaller(caller *weft.Peer) string {
	if caller.ServiceAccount == "" {
		return fmt.Sprintf("uid %d", caller.UID)
	}
	return fmt.Sprintf("uid %d, service account %s/%s", caller.UID, caller.Namespace, caller.ServiceAccount)
}

func checkNodes(ctx context.Context, client *weft.Client, _ string) (string, error) {
	const mostShown = 8
	nodes, err := client.Nodes(ctx, weft.Selector{Is: weft.TraitUp})
	if err != nil {
		return "", err
	}
	if !slices.Contains(nodes, client.Node()) {
		return "", fmt.Errorf("the controller does not have node %s as up: see its agent's log", client.Node())
	}
	count := len(nodes)
	if count > mostShown {
		nodes = append(nodes[:mostShown], "...")
	}
	return fmt.Sprintf("%d up: %s", count, strings.Join(nodes, " ")), nil
}
