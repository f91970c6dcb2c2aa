//go:build lab

// Package chaos injects seeded random faults into a replicated fabric that runs in
// network namespaces under checked traffic. It needs root, ip, nft and nsenter.
package chaos

import (
	"flag"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/test/traffic"
)

var (
	faultCount = flag.Int("faults", 28, "how many faults to inject")
	seedFlag   = flag.Uint64("seed", 0, "the seed of the faults (default: a random one)")
)

const relay = "n4"

// victim is a process through all its runs. It suffers one fault at a time.
type victim struct {
	sync.Mutex
	pid                         func() int
	kill, start, freeze, resume func()
}

type lab struct {
	t       *testing.T
	network *network
	fabric  *fabrictest.Fabric
	load    *traffic.Load
	victims map[string]*victim

	mu      sync.Mutex
	bitten  map[kind]int // faults that met a live process or a packet
	packets int
}

func TestChaos(t *testing.T) {
	seed := *seedFlag
	if seed == 0 {
		seed = 1 + rand.Uint64N(1<<32)
	}
	t.Logf("to replay: make chaos FAULTS=%d SEED=%d", *faultCount, seed)
	l := newLab(t)
	baseline, faults := l.usage(), plan(seed, *faultCount)

	var stormRounds int
	var slowest time.Duration
	for storm := range slices.Chunk(faults, len(allKinds())) {
		before := l.load.Total()
		var running sync.WaitGroup
		for _, f := range storm {
			time.Sleep(f.after)
			running.Go(func() { l.inject(f) })
		}
		running.Wait()
		healed, rounds := time.Now(), l.load.Total().Rounds-before.Rounds
		if stormRounds += rounds; rounds == 0 {
			t.Error("no traffic flowed during the faults")
		}
		if t.Failed() {
			return
		}
		l.load.AwaitFlowing()
		slowest = max(slowest, time.Since(healed))
		l.fabric.AwaitUp(t)
		l.load.AwaitListed(l.fabric)
		l.awaitBaseline(baseline)
		t.Logf("all is well %v after the last fault ended", time.Since(healed).Round(time.Millisecond))
	}

	for _, k := range allKinds() {
		if t.Logf("%v: %d bit", k, l.bitten[k]); l.bitten[k] == 0 {
			t.Errorf("no %v had any effect: inject more faults", k)
		}
	}
	total, usage := l.load.Total(), l.usage()
	if total.Ends == 0 {
		t.Error("no client noticed any fault")
	}
	var logs string
	for _, node := range l.fabric.Nodes {
		logs += node.Log()
	}
	t.Logf("the agents logged %d lost links, %d moves to or from the relay and %d ends of sessions",
		strings.Count(logs, "link lost"), strings.Count(logs, "session moved"), strings.Count(logs, "session down"))
	for _, name := range slices.Sorted(maps.Keys(usage)) {
		t.Logf("%s went from %+v to %+v", name, baseline[name], usage[name])
	}
	t.Logf("seed %d: %d faults caught %d packets and ended %d connections; %d checked rounds, %d of them during faults; traffic was back within %v",
		seed, len(faults), l.packets, total.Ends, total.Rounds, stormRounds, slowest.Round(time.Millisecond))
}

func newLab(t *testing.T) *lab {
	l := &lab{t: t, victims: map[string]*victim{}, bitten: map[kind]int{}}
	l.network = newNetwork(t, slices.Concat(agents, controllers, members)...)
	l.fabric = fabrictest.Start(t, fabrictest.Options{Nodes: len(agents), Controllers: len(controllers), Etcd: len(members), Place: l.network.place})
	for _, d := range l.fabric.Daemons() {
		l.victims[d.Name()] = &victim{pid: d.Pid, kill: d.Kill, start: func() { d.Restart(t) }, freeze: func() { d.Stop(t) }, resume: d.Resume}
	}
	config := filepath.Join(t.TempDir(), "fabric.yaml")
	if err := os.WriteFile(config, []byte("members: [{name: "+relay+", relay: true}]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	l.fabric.Node(1).Run(t, "apply", "-f", config)
	// n1 has two clients, so that some traffic stays on one host.
	l.load = traffic.Start(t, append(slices.Clone(l.fabric.Nodes), l.fabric.Node(1))...)
	for _, w := range l.load.Workers {
		l.victims[w.Name] = &victim{
			pid: func() int { return w.Pid() }, kill: func() { w.Kill() }, start: w.Start,
			freeze: func() { w.Freeze(t) }, resume: func() { w.Signal(syscall.SIGCONT) },
		}
	}
	l.warmUp()
	return l
}

// warmUp shows that the filters and the relay work, and has each flow make the
// buffers of its longest puts before the baseline is taken.
func (l *lab) warmUp() {
	cut := l.network.filter(0, "n1", []string{"n2"}, inward|outward, drop)
	for range 12 {
		l.load.AwaitFlowing()
	}
	if cut.remove() == 0 {
		l.t.Fatal("a cut between n1 and n2 caught no packet")
	}
	l.load.RequireUnbroken()
	l.load.AwaitListed(l.fabric)
}

// inject returns once the fault is over.
func (l *lab) inject(f fault) {
	v := l.victims[f.victim]
	if f.peers == nil {
		v.Lock()
		defer v.Unlock()
		if syscall.Kill(v.pid(), 0) != nil {
			l.t.Errorf("%s has ended by itself", f.victim)
			return
		}
	}
	l.t.Log(time.Now().Format("15:04:05.000"), f)
	packets := 0
	switch f.action {
	case kill:
		v.kill()
		time.Sleep(f.lasts)
		v.start()
	case stop:
		v.freeze()
		time.Sleep(f.lasts)
		v.resume()
	default:
		filter := l.network.filter(f.id, f.victim, f.peers, f.ways, map[action]string{partition: drop, oneWay: drop, resetting: reset}[f.action])
		time.Sleep(f.lasts)
		if packets = filter.remove(); packets == 0 {
			return
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bitten[f.kind]++
	l.packets += packets
}
