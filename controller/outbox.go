package controller

import (
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// maxRefusals bounds the refusals that wait for an agent that does not read.
const maxRefusals = 16_384

// news says what an agent has yet to hear, about one peer or about the
// configuration.
type news uint8

const (
	nodeNews news = 1 << iota
	sessionNews
	phaseNews
	relayNews
)

// outbox is what one stream has yet to send. It notes which peers have changed,
// not how, so it stays as small as the agent's sessions however slow the agent
// is, and what goes out is never stale.
type outbox struct {
	wake chan struct{}

	mu       sync.Mutex
	acked    uint64 // zero if there is nothing to acknowledge
	config   news
	peers    map[string]news
	refusals []*weftv1.SessionRefusal
}

func newOutbox() *outbox { return &outbox{wake: make(chan struct{}, 1), peers: map[string]news{}} }

func (o *outbox) change(change func()) {
	o.mu.Lock()
	change()
	o.mu.Unlock()
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

func (o *outbox) note(peer string, n news) { o.change(func() { o.peers[peer] |= n }) }

func (o *outbox) noteConfig(n news) { o.change(func() { o.config |= n }) }

func (o *outbox) acknowledge(sequence uint64) { o.change(func() { o.acked = sequence }) }

func (o *outbox) refuse(refusal *weftv1.SessionRefusal) (err error) {
	o.change(func() {
		if len(o.refusals) == maxRefusals {
			err = status.Error(codes.ResourceExhausted, "the agent asks for sessions and does not read the answers")
			return
		}
		o.refusals = append(o.refusals, refusal)
	})
	return err
}

func (o *outbox) take() (acked uint64, config news, peers map[string]news, refusals []*weftv1.SessionRefusal) {
	o.mu.Lock()
	defer o.mu.Unlock()
	acked, config, peers, refusals = o.acked, o.config, o.peers, o.refusals
	o.acked, o.config, o.peers, o.refusals = 0, 0, map[string]news{}, nil
	return acked, config, peers, refusals
}
