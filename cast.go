package weft

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weftfabric/weft/internal/names"
)

// maxCastChannels is how many nodes a cast sends to at one time.
const maxCastChannels = 64

// CastOptions are the options of [Client.Cast].
type CastOptions struct {
	_ extensible

	// Namespace is the endpoints', if not this client's.
	Namespace string
	// Sync sends as [Channel.SendSync] does. Without it, two casts may arrive in
	// either order.
	Sync bool
}

// CastError says which nodes a cast failed for. [errors.Is] sees each cause.
type CastError struct {
	_ extensible

	// Failed holds the cause by node.
	Failed map[string]error
}

// Error counts the failures and describes the first.
func (e *CastError) Error() string {
	nodes := slices.Sorted(maps.Keys(e.Failed))
	if len(nodes) == 0 {
		return "the cast failed"
	}
	return fmt.Sprintf("the cast failed for %d of its nodes, first for %s: %v", len(nodes), nodes[0], e.Failed[nodes[0]])
}

// Unwrap returns the causes, in order of node name.
func (e *CastError) Unwrap() (causes []error) {
	for _, node := range slices.Sorted(maps.Keys(e.Failed)) {
		causes = append(causes, e.Failed[node])
	}
	return causes
}

// Cast sends a message to the endpoint of that name on every node that the
// selector picks, concurrently, and returns the nodes for which the send
// succeeded. If there are others, the error is a [CastError].
//
// Each cast dials anew. To send often, keep a channel to each of [Client.Nodes].
func (c *Client) Cast(ctx context.Context, selector Selector, endpoint string, m *Message, options *CastOptions) (sent []string, err error) {
	if err := names.Check("endpoint", endpoint); err != nil {
		return nil, wrap(err, "")
	}
	if _, err := m.envelope(); err != nil {
		return nil, err
	}
	nodes, err := c.Nodes(ctx, selector)
	if err != nil {
		return nil, err
	}
	results := make([]error, len(nodes))
	slots := make(gate, maxCastChannels)
	var sends sync.WaitGroup
	for i, node := range nodes {
		if results[i] = slots.enter(ctx); results[i] == nil {
			sends.Go(func() {
				defer slots.leave()
				results[i] = c.sendOnce(ctx, node+"/"+endpoint, m, orZero(options))
			})
		}
	}
	sends.Wait()
	failed := map[string]error{}
	for i, node := range nodes {
		if results[i] == nil {
			sent = append(sent, node)
		} else {
			failed[node] = results[i]
		}
	}
	if len(failed) > 0 {
		return sent, &CastError{Failed: failed}
	}
	return sent, nil
}

func (c *Client) sendOnce(ctx context.Context, name string, m *Message, o CastOptions) error {
	channel, err := c.Dial(ctx, name, &DialOptions{Namespace: o.Namespace})
	if err != nil {
		return err
	}
	defer channel.Close()
	if o.Sync {
		return channel.SendSync(ctx, m)
	}
	return channel.Send(ctx, m)
}
