// Cache is a sharded cache. Each shard is a process that takes sets as calls,
// and clients read its memory with one-sided gets. A shard that restarts, on any
// node, comes back empty. With "weft dev" running:
//
//	go run ./examples/cache shard 0 &
//	go run ./examples/cache shard 1 &
//	printf 'set colour teal\nget colour\n' | go run ./examples/cache client 2
//
// WEFT_AGENT chooses the node that each runs on.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/weftfabric/weft"
)

const (
	maxShards      = 1024
	commandTimeout = 30 * time.Second
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	usage := fmt.Errorf("usage: cache shard INDEX | cache client SHARDS, with 1 to %d shards numbered from 0", maxShards)
	if len(args) != 2 {
		return usage
	}
	n, err := strconv.Atoi(args[1])
	isShard, isClient := args[0] == "shard" && 0 <= n && n < maxShards, args[0] == "client" && 0 < n && n <= maxShards
	if err != nil || !isShard && !isClient {
		return usage
	}
	ctx := context.Background()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	if isClient {
		return runCommands(ctx, client, n)
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	return serveShard(ctx, client, n)
}

// runCommands answers each line of standard input with one of output.
func runCommands(ctx context.Context, client *weft.Client, shards int) error {
	opening, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	c, err := openCache(opening, client, shards)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		if answer, err := runCommand(ctx, c, lines.Text()); err != nil {
			fmt.Println("error:", err)
		} else {
			fmt.Println(answer)
		}
	}
	return lines.Err()
}

func runCommand(ctx context.Context, c *cache, line string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	switch words := strings.SplitN(line, " ", 3); {
	case len(words) == 3 && words[0] == "set":
		return "ok", c.set(ctx, words[1], words[2])
	case len(words) == 2 && words[0] == "get":
		value, found, err := c.get(ctx, words[1])
		if !found {
			return "miss", err
		}
		return "hit " + value, nil
	default:
		return "", errors.New("say get KEY, or set KEY VALUE")
	}
}
