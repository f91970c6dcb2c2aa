package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/wefttest"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Roles: map[string]fabrictest.Role{"cache": run}})
}

func TestAMixOfTwoSlotsIsTorn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringN(1, -1, 400)
		written := entry{1, text.Draw(t, "key"), text.Draw(t, "value")}
		before, _ := encode(entry{1, written.key, text.Draw(t, "old value")})
		after, _ := encode(written)
		if got, err := after.decode(); got != written || err != nil {
			t.Fatalf("decoded %v, %v", got, err)
		}
		mixed, from := before, rapid.IntRange(0, 64).Draw(t, "from")
		copy(mixed[from:rapid.IntRange(from, slotBytes).Draw(t, "to")], after[from:])
		if _, err := mixed.decode(); (err == nil) != (mixed == before || mixed == after) {
			t.Fatalf("a mix decoded with error %v", err)
		}
	})
}

func startShard(t *testing.T, node *fabrictest.Node, index int) *fabrictest.Process {
	t.Helper()
	shard := node.StartRole(t, "cache", "shard", strconv.Itoa(index))
	shard.Stdout.Expect(t, "serving")
	return shard
}

func open(t *testing.T, node *fabrictest.Node) *cache {
	t.Helper()
	c, err := openCache(fabrictest.Context(t), wefttest.Attach(t, node), 2)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// The keys lie on different shards.
var keys = [2]string{"a", "e"}

func valueOf(version int64) string { return strings.Repeat(fmt.Sprintf("%09d ", version), 100) }

// checkedGet returns the version that it read, or zero for a miss.
func checkedGet(ctx context.Context, c *cache, key string) (int64, error) {
	value, found, err := c.get(ctx, key)
	if !found {
		return 0, err
	}
	digits, _, _ := strings.Cut(value, " ")
	version, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || value != valueOf(version) {
		return 0, fmt.Errorf("got a value that was never set: %q", value)
	}
	return version, nil
}

func TestCacheStaysCorrectWhileAShardRestarts(t *testing.T) {
	ctx, fabric := fabrictest.Context(t), fabrictest.Start(t, fabrictest.Options{Nodes: 3})
	steady, _ := locate(keys[0], 2)
	restless, _ := locate(keys[1], 2)
	if steady == restless {
		t.Fatal("the keys share a shard")
	}
	startShard(t, fabric.Node(2), steady)
	shard := startShard(t, fabric.Node(1), restless)
	writer, reader := open(t, fabric.Node(1)), open(t, fabric.Node(1))
	shell := fabric.Node(3).StartRole(t, "cache", "client", "2")
	ask := func(command, want string) {
		t.Helper()
		fmt.Fprintln(shell.Stdin, command)
		shell.Stdout.Expect(t, want)
	}
	ask("get "+keys[0], "miss")
	ask("set "+keys[0]+" kept all along", "ok")
	ask("set big "+strings.Repeat("x", slotBytes), "error:")

	var written, read atomic.Int64 // the newest versions
	var stop atomic.Bool
	workers, ctx := errgroup.WithContext(ctx)
	workers.Go(func() error {
		for version := int64(1); !stop.Load(); version++ {
			if err := writer.set(ctx, keys[1], valueOf(version)); errors.Is(err, weft.ErrPeerGone) {
				continue
			} else if err != nil {
				return err
			}
			written.Store(version)
			if got, err := checkedGet(ctx, writer, keys[1]); err != nil || got != 0 && got != version {
				return fmt.Errorf("got version %d after setting %d: %v", got, version, err)
			}
		}
		return nil
	})
	workers.Go(func() error {
		for !stop.Load() {
			got, err := checkedGet(ctx, reader, keys[1])
			if err != nil || got != 0 && got < read.Load() {
				return fmt.Errorf("got version %d after %d: %v", got, read.Load(), err)
			}
			read.Store(max(got, read.Load()))
		}
		return nil
	})
	awaitProgress := func() {
		goal := written.Load() + 200
		fabrictest.Eventually(t, "the reader to see new versions", func() bool { return read.Load() > goal || ctx.Err() != nil })
	}
	for _, node := range []int{1, 2, 3, 1} {
		awaitProgress()
		if err := syscall.Kill(shard.Pid(), syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		shard.ExitCode(t)
		ask("get "+keys[0], "hit kept all along")
		shard = startShard(t, fabric.Node(node), restless)
	}
	awaitProgress()
	stop.Store(true)
	if err := workers.Wait(); err != nil {
		t.Fatal(err)
	}
	ask("get "+keys[1], "hit "+valueOf(written.Load()))
	t.Logf("%d versions written; %d torn reads detected", written.Load(), reader.torn)
}
