package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/agent/simulated"
	"github.com/weftfabric/weft/controller"
	"github.com/weftfabric/weft/internal/dev"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// patience bounds one step.
	patience  = 90 * time.Second
	pollEvery = 20 * time.Millisecond
	// settleFor lets writes that follow a step finish before the idle one.
	settleFor = 3 * time.Second
	idleFor   = 5 * time.Second
	changes   = 3
	// marker is the segment that each agent publishes after it has sent its state.
	marker = "marker"
)

// measurement is the steps of one size of fabric.
type measurement struct {
	fabric
	report func(figure)
}

// measure keeps its folder, with the logs, if it fails.
func measure(ctx context.Context, programs string, size, segments int, report func(figure)) error {
	dir, err := os.MkdirTemp("", "weft-scale-")
	if err != nil {
		return err
	}
	m := &measurement{fabric: fabric{dir: dev.Dir(dir)}, report: report}
	if err := m.run(ctx, programs, size, segments); err != nil {
		return fmt.Errorf("%w (the logs are in %s)", err, dir)
	}
	return os.RemoveAll(dir)
}

func (m *measurement) run(ctx context.Context, programs string, size, segments int) error {
	defer m.stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := m.startServers(ctx, programs); err != nil {
		return err
	}
	if err := m.makeAgents(ctx, size); err != nil {
		return err
	}
	for k := range segments {
		m.agents[k%size].Publish("segment-" + strconv.Itoa(k))
	}
	// The peak is worth knowing after a step has failed, too.
	err := errors.Join(m.steps(ctx), m.notePeakMemory())
	m.report(figure{name: "controller's peak memory", value: float64(m.peakMemory) / (1 << 20), unit: "MiB", limit: new(1024.0)})
	return err
}

// steps leaves the agents running until ctx ends.
func (m *measurement) steps(ctx context.Context) error {
	join := func(step context.Context) error {
		for _, a := range m.agents {
			a.PublishAfterState(marker + "1")
			m.running.Go(func() { a.Run(ctx) })
		}
		return m.awaitMarkers(step, marker+"1")
	}
	if err := m.timed(ctx, "first join of all", nil, join); err != nil {
		return err
	}
	if err := m.timed(ctx, "sessions granted", nil, m.startSessions); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{m.checkDirectory, m.idle, m.watched, m.configure, m.restart, m.silence} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// timed reports how long a step takes, and what it costs.
func (m *measurement) timed(ctx context.Context, name string, limit *float64, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	spent, writes, took, err := m.cost(ctx, step)
	if err != nil {
		m.report(figure{name: name, value: math.Inf(1), unit: "s", limit: limit, note: "it did not finish"})
		return fmt.Errorf("%s: %w", name, err)
	}
	m.report(figure{name: name, value: took.Seconds(), unit: "s", limit: limit, note: fmt.Sprintf("%v; %d etcd writes", spent, writes)})
	return nil
}

func (m *measurement) cost(ctx context.Context, step func(context.Context) error) (spent cpu, writes int64, took time.Duration, err error) {
	first, unread := m.etcdRevision(ctx)
	before, unmetered := m.cpu()
	if err := errors.Join(unread, unmetered); err != nil {
		return spent, 0, 0, err
	}
	run, began := m.controllerRun, time.Now()
	if err := step(ctx); err != nil {
		return spent, 0, 0, err
	}
	took = time.Since(began)
	if m.controllerRun != run {
		before.controller = 0
	}
	after, unmetered := m.cpu()
	last, unread := m.etcdRevision(ctx)
	return after.since(before), last - first, took, errors.Join(unread, unmetered)
}

// poll calls check until it returns nil.
func poll(ctx context.Context, every time.Duration, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		if ended := pause(ctx, every); ended != nil {
			return errors.Join(err, ended)
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *measurement) awaitAgents(ctx context.Context, what string, holds func(*simulated.Agent) bool) error {
	rest := slices.Clone(m.agents)
	return poll(ctx, pollEvery, func() error {
		if rest = slices.DeleteFunc(rest, holds); len(rest) > 0 {
			return fmt.Errorf("%d agents lack %s", len(rest), what)
		}
		return nil
	})
}

// awaitMarkers waits until the controller has stored every agent's backlog and
// state, which go ahead of the marker on its stream.
func (m *measurement) awaitMarkers(ctx context.Context, name string) error {
	return poll(ctx, 5*pollEvery, func() error {
		holders, err := m.agents[1].Holders(ctx, name)
		if err == nil && len(holders) != len(m.agents) {
			err = fmt.Errorf("the directory has the state of %d agents", len(holders))
		}
		return err
	})
}

func (m *measurement) startSessions(ctx context.Context) error {
	for i, a := range m.agents {
		for k := range sessionsStarted {
			a.Connect(m.agents[(i+1+k)%len(m.agents)].Name())
		}
	}
	return m.awaitAgents(ctx, "their sessions", func(a *simulated.Agent) bool { return a.Sessions() == 2*sessionsStarted })
}

// checkDirectory compares the directory with the agents' own entries. A node that
// was marked down sends its marker again ahead of its state, so a shortage is
// reported and then waited out.
func (m *measurement) checkDirectory(ctx context.Context) error {
	var lacking int
	list := func(ctx context.Context) (err error) {
		lacking, err = m.countLacking(ctx)
		return err
	}
	if err := m.timed(ctx, "directory listed", nil, list); err != nil || lacking == 0 {
		return err
	}
	m.report(figure{name: "missing from the directory", value: float64(lacking), unit: "entries", limit: new(0.0)})
	return m.timed(ctx, "directory whole again", nil, func(ctx context.Context) error {
		return poll(ctx, time.Second, func() error {
			if err := list(ctx); err != nil || lacking == 0 {
				return err
			}
			return fmt.Errorf("it lacks %d entries", lacking)
		})
	})
}

// countLacking fails if the directory has an entry that its agent does not.
func (m *measurement) countLacking(ctx context.Context) (int, error) {
	want := map[string]*weftv1.Entry{}
	for _, a := range m.agents {
		for _, entry := range a.Entries() {
			want[a.Name()+"/"+entry.GetName()] = entry
		}
	}
	for request := (&weftv1.ListSegmentsRequest{PageSize: 1000}); ; {
		page, err := weftv1.NewFabricServiceClient(m.operator).ListSegments(ctx, request)
		if err != nil {
			return 0, err
		}
		for _, entry := range page.GetEntries() {
			key := entry.GetNode() + "/" + entry.GetName()
			if !proto.Equal(entry, want[key]) {
				return 0, fmt.Errorf("it has %v where the agent has %v", entry, want[key])
			}
			delete(want, key)
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return len(want), nil
		}
	}
}

func (m *measurement) idle(ctx context.Context) error {
	if err := pause(ctx, settleFor); err != nil {
		return err
	}
	spent, writes, took, err := m.cost(ctx, func(ctx context.Context) error { return pause(ctx, idleFor) })
	if err != nil {
		return err
	}
	m.report(figure{name: "idle controller", value: 100 * spent.controller / took.Seconds(), unit: "% of a CPU", note: spent.String()})
	m.report(figure{name: "idle writes to etcd", value: float64(writes), unit: "in " + idleFor.String(), limit: new(0.0)})
	return nil
}

// configure lists every node, and then changes a label of each, more than once.
func (m *measurement) configure(ctx context.Context) error {
	for round := range changes {
		config := &weftv1.Configuration{}
		for _, a := range m.agents {
			config.Members = append(config.Members, &weftv1.Member{Name: a.Name(), Labels: map[string]string{"round": strconv.Itoa(round)}})
		}
		err := m.timed(ctx, "configuration enabled", new(2.0), func(ctx context.Context) error {
			request := &weftv1.ChangeConfigRequest{Change: &weftv1.ChangeConfigRequest_Apply{Apply: config}}
			response, err := weftv1.NewConfigServiceClient(m.operator).ChangeConfig(ctx, request)
			if err != nil {
				return err
			}
			return m.awaitAgents(ctx, "the new revision", func(a *simulated.Agent) bool {
				return a.Revision() == response.GetRevision() && a.Labels()["round"] == strconv.Itoa(round)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// restart counts from kill -9. While the controller is away, each agent withdraws
// a segment.
func (m *measurement) restart(ctx context.Context) error {
	if err := m.notePeakMemory(); err != nil {
		return err
	}
	began := time.Now()
	err := m.timed(ctx, "all back after kill -9", new(10.0), func(ctx context.Context) (err error) {
		m.controllerRun.Kill()
		for i, a := range m.agents {
			a.Unpublish("segment-" + strconv.Itoa(i))
			a.PublishAfterState(marker + "2")
		}
		if m.controllerRun, err = m.controller.Start(ctx); err != nil {
			return err
		}
		return m.awaitMarkers(ctx, marker+"2")
	})
	if err != nil {
		return err
	}
	if err := m.checkDirectory(ctx); err != nil {
		return err
	}
	// Let the grace after the restart pass, which holds back any report of silence.
	if err := pause(ctx, controller.DefaultGrace); err != nil {
		return err
	}
	return m.countExpired(ctx, began)
}

func (m *measurement) countExpired(ctx context.Context, since time.Time) error {
	expired := 0
	for request := (&weftv1.ListNodesRequest{PageSize: 1000}); ; {
		page, err := weftv1.NewFabricServiceClient(m.operator).ListNodes(ctx, request)
		if err != nil {
			return err
		}
		for _, node := range page.GetNodes() {
			if node.GetState() != weftv1.NodeState_NODE_STATE_UP || node.GetSince().AsTime().After(since) {
				expired++
			}
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			m.report(figure{name: "marked down meanwhile", value: float64(expired), unit: "nodes", limit: new(0.0)})
			return nil
		}
	}
}

// silence cuts off an agent that has sessions, and waits for an operator's watch
// to bring the news.
func (m *measurement) silence(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	watch, err := weftv1.NewFabricServiceClient(m.operator).WatchEvents(ctx, &weftv1.WatchEventsRequest{})
	if err != nil {
		return err
	}
	until := func(wanted func(*weftv1.Event) bool) error {
		for {
			page, err := watch.Recv()
			if err != nil || slices.ContainsFunc(page.GetEvents(), wanted) {
				return err
			}
		}
	}
	victim := m.agents[0]
	victim.Publish("last-words")
	if err := until(func(e *weftv1.Event) bool { return e.GetEntry().GetName() == "last-words" }); err != nil {
		return err
	}
	return m.timed(ctx, "silent node reported", new(3.0), func(context.Context) error {
		m.wire.cut.Store(true)
		m.network.Silence(victim.Name())
		return until(func(e *weftv1.Event) bool {
			return e.GetType() == weftv1.EventType_EVENT_TYPE_NODE_DOWN && e.GetNode() == victim.Name()
		})
	})
}
