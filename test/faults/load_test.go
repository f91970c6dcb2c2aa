package faults

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/wefttest"
)

func TestExportOfMoreThanTheMachineHasIsRefusedWithTheSizes(t *testing.T) {
	t.Parallel()
	var machine unix.Sysinfo_t
	must.OK(t, unix.Sysinfo(&machine))
	size := 2 * (machine.Totalram + machine.Totalswap) * uint64(machine.Unit)
	refusal := fabrictest.Shared().Node(1).StartRole(t, "glutton", fmt.Sprint(size)).Succeed(t)
	if !strings.Contains(refusal, humanize.IBytes(size)) || !strings.Contains(refusal, "iB is available") {
		t.Errorf("the error lacks a size: %s", refusal)
	}
}

func TestHundredIdleChannelsUseAlmostNoCPUAndDeliverPromptly(t *testing.T) {
	t.Parallel()
	fabric := fabrictest.Start(t, fabrictest.Options{})
	pids := []int{fabric.Node(1).Pid(), fabric.Node(2).Pid()}
	var idlers []*fabrictest.Process
	for _, owner := range fabric.Nodes {
		s := startServer(t, owner, "quiet")
		idler := fabric.Node(1).StartRole(t, "idler", slices.Repeat([]string{owner.Name() + "/quiet"}, 100)...)
		idler.Stdout.Expect(t, "ready")
		idlers, pids = append(idlers, idler), append(pids, s.Pid(), idler.Pid())
	}

	// One goroutine that spins, or a nap for each channel, costs several times this.
	const idle, budget = 2 * time.Second, 100 * time.Millisecond
	before := cpuTime(t, pids...)
	time.Sleep(idle)
	used := cpuTime(t, pids...) - before
	if t.Logf("six processes used %v of CPU in %v", used, idle); used > budget {
		t.Errorf("that is more than %v", budget)
	}
	for _, idler := range idlers {
		must.OK(t, idler.Stdin.Close())
		median, err := time.ParseDuration(idler.Stdout.Line(t))
		must.OK(t, err)
		if t.Logf("the median first call took %v", median); median > 100*time.Millisecond {
			t.Error("that is not prompt")
		}
	}
}

func TestStoppedReceiverSlowsOnlyItsOwnSenders(t *testing.T) {
	t.Parallel()
	fabric := fabrictest.Start(t, fabrictest.Options{})
	ctx, client, m := fabrictest.Context(t), wefttest.Attach(t, fabric.Node(1)), &weft.Message{Body: whole(4096)}
	stopped, running := startServer(t, fabric.Node(2), "stopped"), startServer(t, fabric.Node(2), "running")
	blocked, err := client.Dial(ctx, "n2/stopped", nil)
	must.OK(t, err)
	free, err := client.Dial(ctx, "n2/running", nil)
	must.OK(t, err)
	delivered := 0
	burst := func() time.Duration {
		start := time.Now()
		for range 1000 {
			must.OK(t, free.Send(ctx, m))
		}
		must.OK(t, free.SendSync(ctx, m))
		delivered += 1001
		return time.Since(start)
	}
	usual := max(burst(), burst(), burst())
	agents := []int{fabric.Node(1).Pid(), fabric.Node(2).Pid()}
	before := residentBytes(t, agents...)

	stopped.Freeze(t)
	queued := 0
	// A session outlasts a silent link by 3 s, so this is long enough to end one.
	for end := time.Now().Add(4 * time.Second); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		for err = blocked.TrySend(m); err == nil; err = blocked.TrySend(m) {
			if queued++; queued*len(m.Body) > 4<<20 {
				t.Fatal("a stopped receiver takes messages without bound")
			}
		}
		if !errors.Is(err, weft.ErrWouldBlock) {
			t.Fatal(err)
		}
	}
	fabrictest.Eventually(t, "the other receiver to reach half its rate", func() bool { return burst() < 2*usual })
	if grown := residentBytes(t, agents...) - before; grown > 64<<20 {
		t.Errorf("the agents grew by %d bytes", grown)
	}
	running.awaitReceived(t, delivered)

	stopped.Signal(syscall.SIGCONT)
	stopped.awaitReceived(t, queued)
	must.OK(t, call(ctx, blocked))
}

func TestPutOverADelayedLinkIsAllThereWhenItReturns(t *testing.T) {
	t.Parallel()
	fabric := fabrictest.Start(t, fabrictest.Options{Proxied: true})
	ctx, writer := fabrictest.Context(t), wefttest.Attach(t, fabric.Node(1))
	startServer(t, fabric.Node(2), "target")
	remote, err := writer.Import(ctx, "n2/target", nil)
	must.OK(t, err)
	beside, err := wefttest.Attach(t, fabric.Node(2)).Import(ctx, "n2/target", nil)
	must.OK(t, err)
	target, err := beside.Map(ctx)
	must.OK(t, err)

	const delay = 20 * time.Millisecond
	for _, node := range fabric.Nodes {
		node.Proxy.Delay(delay)
	}
	for i, size := range []int{8, 2048, 2049, 300_000, segmentBytes} {
		data, start := wefttest.Noise(byte(i+1), size), time.Now()
		must.OK(t, remote.Put(ctx, data, int64(segmentBytes-size)))
		// The end is the last to land, so look there first.
		if got := target.Bytes()[segmentBytes-size:]; !slices.Equal(got[size-8:], data[size-8:]) || !slices.Equal(got, data) {
			t.Errorf("a put of %d bytes returned before it had landed", size)
		}
		if time.Since(start) < 2*delay {
			t.Error("the link was not delayed")
		}
	}
}
