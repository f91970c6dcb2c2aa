package management

import (
	"cmp"
	"context"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/weftfabric/weft/internal/names"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// An announcement is packetAnnouncement, a little-endian u64 incarnation and a
// node's name. It goes to a multicast group.
const (
	announcementBytes = 9
	announceEvery     = 30 * time.Second
	// A neighbour is forgotten after neighbourLife of silence.
	neighbourLife = 3 * announceEvery
	maxNeighbours = 4
)

func announcement(node string, incarnation uint64) []byte {
	return append(binary.LittleEndian.AppendUint64([]byte{byte(packetAnnouncement)}, incarnation), node...)
}

// neighbours are nodes heard on the RDMA network, which sweeps add to their
// sample. Anyone can announce any name, so a name is only a hint: the controller
// gives its addresses, and the node proves itself over TLS like any other.
//
// Each agent ranks names by a hash of its own, so that its choice is stable and
// no node is everyone's neighbour.
type neighbours struct {
	self string
	seed maphash.Seed

	mu    sync.Mutex
	heard []*neighbour // by rank
}

type neighbour struct {
	node        string
	incarnation uint64
	last        time.Time
	// asked is set once the controller has been asked, and addresses if it knew the node.
	asked     bool
	addresses []string
}

func (ns *neighbours) hear(packet []byte) {
	if len(packet) < announcementBytes {
		return
	}
	node, incarnation := string(packet[announcementBytes:]), binary.LittleEndian.Uint64(packet[1:])
	if node == ns.self || names.Check("node", node) != nil {
		return
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	i, found := slices.BinarySearchFunc(ns.heard, node, func(n *neighbour, node string) int {
		return cmp.Compare(maphash.String(ns.seed, n.node), maphash.String(ns.seed, node))
	})
	switch fresh := (&neighbour{node: node, incarnation: incarnation, last: time.Now()}); {
	case !found:
		ns.heard = slices.Insert(ns.heard, i, fresh)
		ns.heard = ns.heard[:min(len(ns.heard), maxNeighbours)]
	case ns.heard[i].incarnation != incarnation:
		ns.heard[i] = fresh
	case ns.heard[i].addresses != nil:
		ns.heard[i].last = fresh.last // A stranger ages out, and is then asked about again.
	}
}

// targets returns the neighbours that are members. It looks up at most one, which
// bounds what forged announcements cost the controller.
func (ns *neighbours) targets(ctx context.Context, lookup func(context.Context, string) ([]string, error)) (targets []*weftv1.ProbeTarget) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	ns.heard = slices.DeleteFunc(ns.heard, func(n *neighbour) bool { return time.Since(n.last) > neighbourLife })
	if i := slices.IndexFunc(ns.heard, func(n *neighbour) bool { return !n.asked }); i >= 0 {
		n := ns.heard[i]
		ns.mu.Unlock()
		ctx, cancel := context.WithTimeout(ctx, answerTime)
		addresses, err := lookup(ctx, n.node)
		cancel()
		ns.mu.Lock()
		if n.asked = true; err == nil {
			n.addresses = addresses
		}
	}
	for _, n := range ns.heard {
		if n.addresses != nil {
			targets = append(targets, &weftv1.ProbeTarget{Node: n.node, Addresses: n.addresses})
		}
	}
	return targets
}
