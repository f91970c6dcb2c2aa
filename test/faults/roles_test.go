package faults

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

var roles = map[string]fabrictest.Role{
	"server": serverRole, "flood": floodRole, "idler": idlerRole, "glutton": gluttonRole, "quitter": quitterRole,
}

const (
	echoType     = 1
	segmentBytes = 1 << 20
)

// whole returns a body of n bytes, at least 8, that shows if it is cut or mixed.
func whole(n int) []byte {
	body := bytes.Repeat([]byte{byte(n) | 1}, n)
	binary.LittleEndian.PutUint64(body, uint64(n))
	return body
}

func isWhole(body []byte) bool { return len(body) >= 8 && bytes.Equal(body, whole(len(body))) }

func digest(p []byte) string { return fmt.Sprintf("%x", sha256.Sum256(p)) }

// serverRole publishes a segment of wefttest.Noise(0) and an endpoint, both called args[0],
// under the rules that follow. It echoes calls, and exits if a message is not
// whole. It answers each line of its input with one of output.
func serverRole(args []string) error {
	ctx := context.Background()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	segment, err := client.Export(ctx, args[0], segmentBytes, rules(args[1:])...)
	if err != nil {
		return err
	}
	copy(segment.Bytes(), wefttest.Noise(0, segmentBytes))
	endpoint, err := client.Listen(ctx, args[0], &weft.ListenOptions{
		Allow: rules(args[1:]), MailboxBytes: 1 << 20,
		Handlers: map[uint8]weft.Handler{echoType: func(_ context.Context, r *weft.Request) { _ = r.Reply(&r.Message) }},
	})
	if err != nil {
		return err
	}
	var received atomic.Int64
	go func() {
		for {
			m, err := endpoint.Recv(ctx, weft.Match{})
			if errors.Is(err, weft.ErrClosed) {
				return
			}
			if errors.Is(err, weft.ErrPeerGone) || errors.Is(err, weft.ErrSessionEnded) {
				continue // the body was still with a sender who has died
			}
			if err != nil || !isWhole(m.Body) {
				panic(fmt.Sprint("received ", m, " and ", err))
			}
			m.Release()
			received.Add(1)
		}
	}()
	fmt.Println("ready")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		switch words := strings.Fields(lines.Text()); words[0] {
		case "digest":
			fmt.Println(digest(segment.Bytes()))
		case "received":
			fmt.Println(received.Load())
		case "unpublish":
			fmt.Println(segment.Unpublish(ctx))
		case "republish":
			fmt.Println(segment.Republish(ctx, rules(words[1:])...))
		case "outlive":
			go func() { fmt.Println(outlive(ctx, client, words[1])) }()
		}
	}
	return client.Close()
}

// outlive uses another server's memory and endpoint, says so, and waits for its death.
func outlive(ctx context.Context, client *weft.Client, name string) error {
	imported, err := client.Import(ctx, name, nil)
	if err != nil {
		return err
	}
	mapping, err := imported.Map(ctx)
	if err != nil {
		return err
	}
	copy(mapping.Bytes(), wefttest.Noise(1, segmentBytes))
	channel, err := client.Dial(ctx, name, nil)
	if err == nil {
		err = call(ctx, channel)
	}
	if err != nil {
		return err
	}
	fmt.Println("connected")
	<-imported.Done()
	<-channel.Done()
	if !errors.Is(imported.Err(), weft.ErrStale) || !errors.Is(channel.Err(), weft.ErrPeerGone) {
		return fmt.Errorf("ended with %v and %v", imported.Err(), channel.Err())
	}
	return nil
}

func rules(texts []string) (all []weft.Rule) {
	for _, text := range texts {
		all = append(all, weft.Rule(text))
	}
	return all
}

// server is a running serverRole.
type server struct{ *fabrictest.Process }

func startServer(t *testing.T, node *fabrictest.Node, args ...string) server {
	t.Helper()
	s := server{node.StartRole(t, "server", args...)}
	s.Stdout.Expect(t, "ready")
	return s
}

func (s server) ask(t *testing.T, command string) string {
	t.Helper()
	_, err := fmt.Fprintln(s.Stdin, command)
	must.OK(t, err)
	return s.Stdout.Line(t)
}

func (s server) do(t *testing.T, command string) {
	t.Helper()
	if answer := s.ask(t, command); answer != "<nil>" {
		t.Fatalf("%s: %s", command, answer)
	}
}

func (s server) holds(t *testing.T, want []byte) {
	t.Helper()
	if s.ask(t, "digest") != digest(want) {
		t.Fatal("the segment does not hold what it should")
	}
}

func (s server) awaitReceived(t *testing.T, n int) {
	t.Helper()
	fabrictest.Eventually(t, fmt.Sprint("exactly ", n, " messages"), func() bool { return s.ask(t, "received") == strconv.Itoa(n) })
}

// floodRole sends short and long messages to args[0] until it is killed.
func floodRole(args []string) error {
	ctx := context.Background()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	channel, err := client.Dial(ctx, args[0], nil)
	bodies := [][]byte{whole(8), whole(5000), whole(1 << 20), whole(100)}
	for i := 0; err == nil; i++ {
		if err = channel.Send(ctx, &weft.Message{Body: bodies[i%len(bodies)]}); i == len(bodies) {
			fmt.Println("ready")
		}
	}
	return err
}

// idlerRole opens a channel to each of args and uses it once. When its input ends
// it calls on each again, and prints the median time.
func idlerRole(args []string) error {
	ctx := context.Background()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	channels := make([]*weft.Channel, len(args))
	for i, name := range args {
		if channels[i], err = client.Dial(ctx, name, nil); err == nil {
			err = call(ctx, channels[i])
		}
		if err != nil {
			return err
		}
	}
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
	var times []time.Duration
	for _, channel := range channels {
		start := time.Now()
		if err := call(ctx, channel); err != nil {
			return err
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	fmt.Println(times[len(times)/2])
	return nil
}

// gluttonRole exports args[0] bytes, prints the refusal, and then exports a few.
func gluttonRole(args []string) error {
	size, err := strconv.ParseInt(args[0], 10, 64)
	if err != nil {
		return err
	}
	// Should the library try to allocate, the kernel stops it at this size.
	if err := unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 16 << 20, Max: 16 << 20}); err != nil {
		return err
	}
	ctx := context.Background()
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	if _, err = client.Export(ctx, "glutton", size); !errors.Is(err, weft.ErrNoMemory) {
		return fmt.Errorf("got %v, want %v", err, weft.ErrNoMemory)
	}
	fmt.Print(err)
	if _, err := client.Export(ctx, "glutton", 4096); err != nil {
		return err
	}
	return client.Close()
}
