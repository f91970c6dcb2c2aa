//go:build lab

package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

var (
	agents      = []string{"n1", "n2", "n3", "n4"}
	controllers = []string{"controller", "controller2", "controller3"}
	members     = []string{"etcd1", "etcd2", "etcd3"}
	clients     = []string{"w1", "w2", "w3", "w4", "w5"}
	// spared are never killed, so that whatever they leak adds up.
	spared = []string{"n2", "controller3", "w2"}
)

type action string

const (
	kill      action = "kill"
	stop      action = "stop"
	partition action = "partition"
	oneWay    action = "one-way partition"
	resetting action = "reset"
)

type subject string

const (
	agent        subject = "agent"
	controller   subject = "controller"
	etcd         subject = "etcd member"
	client       subject = "client"
	links        subject = "links"
	controlPlane subject = "control plane"
)

var processes = map[subject][]string{agent: agents, controller: controllers, etcd: members, client: clients}

type kind struct {
	action  action
	subject subject
}

func (k kind) String() string { return fmt.Sprintf("%s of %s", k.action, k.subject) }

func allKinds() (kinds []kind) {
	for _, s := range []subject{agent, controller, etcd, client} {
		kinds = append(kinds, kind{kill, s}, kind{stop, s})
	}
	for _, s := range []subject{links, controlPlane} {
		kinds = append(kinds, kind{partition, s}, kind{oneWay, s}, kind{resetting, s})
	}
	return kinds
}

type fault struct {
	kind
	id int
	// after is the time since the fault before began, so faults overlap.
	after, lasts time.Duration
	victim       string
	// The rest is for faults of the network.
	peers []string
	ways  direction
}

func (f fault) String() string {
	return fmt.Sprintf("fault %d, %v: %s %v for %v", f.id, f.kind, f.victim, f.peers, f.lasts)
}

// plan depends only on its arguments, and a longer one begins as a shorter does.
// A storm has one fault of each kind. Few sessions survive that, so every third
// storm strikes only links, and mostly for less than a session can bear.
func plan(seed uint64, count int) (faults []fault) {
	random := rand.New(rand.NewPCG(seed, 0))
	between := func(least, most int) time.Duration {
		return time.Duration(least+random.IntN(most-least)) * time.Millisecond
	}
	pick := func(names []string, but ...string) string {
		names = without(names, but...)
		return names[random.IntN(len(names))]
	}
	deck := allKinds()
	for id := range count {
		if id%len(deck) == 0 {
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		f := fault{kind: deck[id%len(deck)], id: id, after: between(0, 1000), lasts: between(300, 2500), ways: inward | outward}
		if id/len(deck)%3 == 1 {
			f.kind, f.lasts = kind{[]action{partition, oneWay, resetting}[random.IntN(3)], links}, between(100, 1800)
		} else if random.IntN(4) == 0 && f.action != resetting {
			f.lasts = between(3000, 8000) // beyond the time-outs of links, nodes and leases
		}
		switch f.subject {
		case links:
			f.victim = pick(agents)
			if f.peers = without(agents, f.victim); random.IntN(4) != 0 {
				f.peers = []string{pick(f.peers)}
			}
		case controlPlane:
			sides := [][2][]string{{agents, controllers}, {controllers, agents}, {controllers, members}, {members, members}}[random.IntN(4)]
			f.victim = pick(sides[0])
			f.peers = without(sides[1], f.victim)
		default:
			if f.victim = pick(processes[f.subject]); f.action == kill {
				f.victim = pick(processes[f.subject], spared...)
			}
		}
		switch f.action {
		case oneWay:
			f.ways = []direction{inward, outward}[random.IntN(2)]
		case resetting:
			f.ways = inward
		}
		faults = append(faults, f)
	}
	return faults
}

func without(names []string, unwanted ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}
