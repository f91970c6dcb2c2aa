// Demo starts a fabric of three nodes, shares the weft program itself over it,
// makes calls both ways, and prints what it measured and what the controller saw.
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/dev"
)

func main() {
	binary := flag.String("weft", "bin/weft", "the weft program")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *binary)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, binary string) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	fabric, err := dev.Start(ctx, dev.Options{Binary: binary, Nodes: 3})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fabric.Stop()) }()
	fmt.Println("Started etcd, a controller and nodes n1, n2 and n3, with TLS links.")

	// The exporter is a process of its own, and runs no code for what follows.
	exporter := command(ctx, fabric, binary, "segment", "export", "program", "--file", binary)
	if err := exporter.Start(); err != nil {
		return err
	}
	defer func() { cancel(); _ = exporter.Wait() }()

	var clients [2]*weft.Client
	for i := range clients {
		if clients[i], err = weft.Attach(ctx, &weft.AttachOptions{Socket: fabric.Socket(dev.NodeName(i + 1))}); err != nil {
			return err
		}
		defer clients[i].Close()
	}
	n1, n2 := clients[0], clients[1]
	file, err := os.ReadFile(binary)
	if err != nil {
		return err
	}
	want := sha256.Sum256(file)
	fmt.Printf("\nn1 exports %s: %s, sha256 %x\n", binary, humanize.IBytes(uint64(len(file))), want[:8])
	if err := errors.Join(readMapped(ctx, n1, want), readOverLink(ctx, n2, want)); err != nil {
		return err
	}
	fmt.Println()
	if err := errors.Join(call(ctx, n1, n2), call(ctx, n2, n1)); err != nil {
		return err
	}
	return printEvents(ctx, fabric, binary)
}

// command returns a weft command that is pointed at n1 and the controller.
func command(ctx context.Context, fabric *dev.Fabric, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", `. "$0" && exec "$@"`, fabric.Env(), binary}, args...)...)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

func readMapped(ctx context.Context, client *weft.Client, want [sha256.Size]byte) error {
	program, err := client.Import(ctx, "n1/program", &weft.ImportOptions{Wait: true})
	if err != nil {
		return err
	}
	defer program.Close()
	mapping, err := program.Map(ctx)
	if err != nil {
		return err
	}
	defer mapping.Close()
	return report(client.Node()+" maps it, with no copy", mapping.Bytes(), want)
}

func readOverLink(ctx context.Context, client *weft.Client, want [sha256.Size]byte) error {
	program, err := client.Import(ctx, "n1/program", nil)
	if err != nil {
		return err
	}
	defer program.Close()
	buffer, err := program.Alloc(int(program.Size()))
	if err != nil {
		return err
	}
	start := time.Now()
	if err := program.Get(ctx, buffer.Bytes(), 0); err != nil {
		return err
	}
	rate := humanize.Bytes(uint64(float64(program.Size()) / time.Since(start).Seconds()))
	return report(fmt.Sprintf("%s gets it over the link, at %s/s", client.Node(), rate), buffer.Bytes(), want)
}

func report(how string, contents []byte, want [sha256.Size]byte) error {
	got := sha256.Sum256(contents)
	if got != want {
		return fmt.Errorf("%s: sha256 %x does not match", how, got)
	}
	fmt.Printf("%s: sha256 %x matches\n", how, got[:8])
	return nil
}

func call(ctx context.Context, caller, callee *weft.Client) error {
	const echo, calls = 1, 5000
	endpoint, err := callee.Listen(ctx, "echo", &weft.ListenOptions{Handlers: map[uint8]weft.Handler{
		echo: func(_ context.Context, r *weft.Request) { _ = r.Reply(&r.Message) },
	}})
	if err != nil {
		return err
	}
	defer endpoint.Close()
	channel, err := caller.Dial(ctx, endpoint.Name(), nil)
	if err != nil {
		return err
	}
	defer channel.Close()

	request, reply := weft.Message{Type: echo, Words: []uint32{0}}, weft.Message{}
	times := make([]time.Duration, calls)
	for i := range times {
		request.Words[0] = uint32(i)
		start := time.Now()
		if err := channel.Call(ctx, &request, &reply); err != nil {
			return err
		}
		if times[i] = time.Since(start); !slices.Equal(reply.Words, request.Words) {
			return fmt.Errorf("call %d got the reply %v", i, &reply)
		}
	}
	slices.Sort(times)
	fmt.Printf("%s calls %s %d times: round trip p50 %v, p99 %v\n", caller.Node(), endpoint.Name(), calls, times[calls/2], times[calls*99/100])
	return nil
}

// printEvents waits for the last events, the closing of the two endpoints.
func printEvents(ctx context.Context, fabric *dev.Fabric, binary string) error {
	for {
		events, err := command(ctx, fabric, binary, "events").Output()
		if err != nil {
			return fmt.Errorf("weft events: %w", err)
		}
		if strings.Count(string(events), "unpublish") >= 2 {
			fmt.Printf("\nThe controller saw:\n%s", events)
			return nil
		}
	}
}
