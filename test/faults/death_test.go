package faults

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/dataplane/wire"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

func TestRestartedExporterLeavesTheOldHandleStale(t *testing.T) {
	eachPlace(t, func(t *testing.T, user, owner *fabrictest.Node, name string) {
		ctx, client, first := fabrictest.Context(t), wefttest.Attach(t, user), startServer(t, owner, name)
		old, err := client.Import(ctx, owner.Name()+"/"+name, nil)
		must.OK(t, err)
		must.OK(t, old.Put(ctx, wefttest.Noise(1, 64), 0))
		first.Kill()
		second := startServer(t, owner, name)

		await(t, "the old import to end", old.Done())
		wefttest.Fails(t, old.Put(ctx, wefttest.Noise(2, 64), 0), weft.ErrStale)
		_, err = old.Uint64(0).Add(ctx, 1)
		wefttest.Fails(t, err, weft.ErrStale)
		second.holds(t, wefttest.Noise(0, segmentBytes))

		fresh, err := client.Import(ctx, owner.Name()+"/"+name, nil)
		must.OK(t, err)
		must.OK(t, fresh.Put(ctx, wefttest.Noise(3, segmentBytes), 0))
		second.holds(t, wefttest.Noise(3, segmentBytes))
	})
}

// quitterRole sets up by hand towards the server args[1] on node args[0]. It names
// each step that it has taken, and waits for a line before the next.
func quitterRole(args []string) error {
	lines := bufio.NewScanner(os.Stdin)
	reached := func(step string) {
		if fmt.Println(step); !lines.Scan() {
			os.Exit(1)
		}
	}
	b := connectBare(os.Getenv("WEFT_AGENT"), func(err error) {
		if err != nil {
			panic(err)
		}
	})
	reached("connected")
	greeting := hello()
	b.write(append([]byte("WEFT"), greeting[:9]...))
	reached("half a hello")
	b.must(greeting[9:])
	reached("attached")

	b.must(frame(`{"id":2,"op":"publish","kind":"segment","name":"quitter","publication":{"id":1,"generation":1}}`),
		b.memfd(4096, nil, sizeSeals), b.memfd(4096, []byte{1}, sizeSeals|unix.F_SEAL_FUTURE_WRITE))
	reached("published")
	b.write(request("import", args[0], args[1]))
	reached("an import asked for")
	b.read()
	b.write(frame(`{"id":4,"op":"dial","node":%q,"name":"absent","wait":true}`, args[0]), b.portMemory(sizeSeals))
	reached("a dial that waits")

	dial, memory := request("dial", args[0], args[1]), b.portMemory(sizeSeals)
	b.write(dial[:9], memory)
	reached("half a dial")
	b.write(dial[9:])
	reached("a dial asked for")
	_, fds := b.read()
	p := b.openPort(fds[0], memory)
	reached("dialled")

	p.prepare(requestLane, wire.Datagram, 1000, 0, whole(1000)[:500])
	p.bell()
	reached("half a record")
	p.send(requestLane, wire.Message, 0, (&wire.Envelope{Flags: wire.Streamed, ID: 1, Length: 1 << 20}).Append(nil))
	reached("the envelope of a long body")
	kind, transfer := p.receive()
	if kind != wire.Pull {
		return fmt.Errorf("got kind %d, not a pull", kind)
	}
	p.send(controlLane, wire.Piece, le.Uint64(transfer), whole(1 << 20)[:4096])
	reached(lastStep)
	return nil
}

const lastStep = "one piece of a long body"

func TestKilledWriterLeavesNoPartialMessageAndLeaksNothing(t *testing.T) {
	t.Parallel()
	fabric := fabrictest.Start(t, fabrictest.Options{})
	ctx, user := fabrictest.Context(t), fabric.Node(1)
	client := wefttest.Attach(t, user)
	for _, owner := range fabric.Nodes {
		s, name := startServer(t, owner, "sink"), owner.Name()+"/sink"
		bystander, err := client.Dial(ctx, name, nil)
		must.OK(t, err)
		must.OK(t, call(ctx, bystander))
		pids := []int{fabric.Node(1).Pid(), fabric.Node(2).Pid(), s.Pid()}
		baseline := holdingsOf(t, pids...)
		recovers := func(after string) {
			fabrictest.Eventually(t, fmt.Sprintf("holdings of %v after a death at %q towards %s", baseline, after, name), func() bool {
				return slices.EqualFunc(holdingsOf(t, pids...), baseline, func(now, then holdings) bool {
					return now.descriptors <= then.descriptors && now.mappings <= then.mappings
				})
			})
			must.OK(t, call(ctx, bystander))
		}

		for steps, step := 0, ""; step != lastStep; steps++ {
			quitter := user.StartRole(t, "quitter", owner.Name(), "sink")
			fmt.Fprint(quitter.Stdin, strings.Repeat("\n", steps))
			for range steps + 1 {
				step = quitter.Stdout.Line(t)
			}
			if step == lastStep && slices.Equal(holdingsOf(t, pids...), baseline) {
				t.Fatal("a live writer does not show in the holdings")
			}
			quitter.Kill()
			recovers(step)
		}
		must.OK(t, bystander.SendSync(ctx, &weft.Message{Body: whole(8)}))
		s.awaitReceived(t, 1)

		for i := range 5 {
			flood := user.StartRole(t, "flood", name)
			flood.Stdout.Expect(t, "ready")
			time.Sleep(time.Duration(i) * 700 * time.Microsecond) // to vary the point of death
			flood.Kill()
			recovers("full speed")
		}
		if n, _ := strconv.Atoi(s.ask(t, "received")); n < 5 {
			t.Errorf("only %d messages came from the floods", n)
		}
	}
}
