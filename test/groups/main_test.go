// Package groups_test runs groups whose members are processes, and harms them
// and their daemons.
package groups_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Roles: map[string]fabrictest.Role{"member": member}, Shared: &fabrictest.Options{Nodes: 3}})
}

// member joins as NAME SIZE RANK and then obeys its standard input. It prints
// how each step went.
func member(args []string) error {
	ctx := context.Background()
	size, _ := strconv.Atoi(args[1])
	rank, _ := strconv.Atoi(args[2])
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	g, err := client.Join(ctx, args[0], size, &weft.JoinOptions{Rank: &rank})
	if report(err); err != nil {
		return nil
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		verb, argument, _ := strings.Cut(lines.Text(), " ")
		number, _ := strconv.Atoi(argument)
		switch verb {
		case "barriers":
			for err = nil; number > 0 && err == nil; number-- {
				err = g.Barrier(ctx)
			}
			report(err)
		case "exit":
			_ = g.Exit(number)
			os.Exit(number)
		case "detach":
			return client.Close()
		}
	}
	return nil
}

func report(err error) {
	switch e, lost := errors.AsType[*weft.MemberError](err); {
	case lost:
		fmt.Printf("lost %d on %s with %d: %v\n", e.Rank, e.Node, e.ExitCode, e)
	case errors.Is(err, weft.ErrNameTaken):
		fmt.Println("taken")
	case err != nil:
		fmt.Println("failed:", err)
	default:
		fmt.Println("ok")
	}
}

type members []*fabrictest.Process

func join(t *testing.T, node *fabrictest.Node, size, rank int) *fabrictest.Process {
	t.Helper()
	return node.StartRole(t, "member", strings.ReplaceAll(t.Name(), "/", "."), strconv.Itoa(size), strconv.Itoa(rank))
}

// form returns a group whose member of rank r is on the node numbered nodes[r].
func form(t *testing.T, f *fabrictest.Fabric, nodes ...int) (all members) {
	t.Helper()
	for rank, node := range nodes {
		all = append(all, join(t, f.Node(node), len(nodes), rank))
	}
	all.expect(t, "ok")
	return all
}

// waiting returns a process that is known to hold a rank: another was refused it.
func waiting(t *testing.T, node *fabrictest.Node, size, rank int) *fabrictest.Process {
	t.Helper()
	a, b := join(t, node, size, rank), join(t, node, size, rank)
	select {
	case <-a.Done():
	case <-b.Done():
		a, b = b, a
	case <-fabrictest.Context(t).Done():
		t.Fatal("two members were given one rank")
	}
	a.Stdout.Expect(t, "taken")
	return b
}

func (all members) tell(command string) members {
	for _, p := range all {
		fmt.Fprintln(p.Stdin, command)
	}
	return all
}

func (all members) expect(t *testing.T, prefix string) {
	t.Helper()
	for _, p := range all {
		p.Stdout.Expect(t, prefix)
	}
}

func (all members) except(rank int) members {
	return append(all[:rank:rank], all[rank+1:]...)
}
