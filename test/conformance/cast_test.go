package conformance_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/weftfabric/weft"
)

func TestACastReachesEachEndpointAndNamesTheRest(t *testing.T) {
	everywhere(t, func(w *world) {
		name, endpoints := uniqueName(), map[string]*weft.Endpoint{}
		for _, c := range []*weft.Client{w.owner, w.user} {
			if endpoints[c.Node()] == nil {
				endpoint, err := c.Listen(w.ctx, name, nil)
				w.ok(err)
				endpoints[c.Node()] = endpoint
			}
		}
		for i, size := range []int{0, 100, 100_000, 200_000, 3 << 20} {
			body := noise(i, size)
			var waits []func() error
			for _, endpoint := range endpoints {
				waits = append(waits, background(func() error {
					m, err := endpoint.Recv(w.ctx, weft.Match{Event: 7})
					if err == nil && !bytes.Equal(m.Body, body) {
						err = errors.New("the body differs")
					}
					return err
				}))
			}
			sent, err := w.user.Cast(w.ctx, weft.Selector{}, name, &weft.Message{Event: 7, Body: body}, &weft.CastOptions{Sync: i == 1})
			cast, typed := errors.AsType[*weft.CastError](err)
			if !typed || !errors.Is(err, weft.ErrNotFound) || len(sent) != len(endpoints) || len(sent)+len(cast.Failed) != 3 {
				w.Fatalf("sent to %v with error %v", sent, err)
			}
			for node, cause := range cast.Failed {
				if w.fails(cause, weft.ErrNotFound).Node != node || endpoints[node] != nil {
					w.Fatalf("node %s failed with %v", node, cause)
				}
			}
			for _, wait := range waits {
				w.ok(wait())
			}
		}
		sent, err := w.user.Cast(w.ctx, weft.Selector{Is: weft.TraitSelf}, name, &weft.Message{}, nil)
		if w.ok(err); !slices.Equal(sent, []string{w.user.Node()}) {
			w.Fatalf("a cast to self went to %v", sent)
		}
		_, err = w.user.Cast(w.ctx, weft.Selector{}, "n1/"+name, &weft.Message{}, nil)
		w.fails(err, weft.ErrInvalid)
		_, err = w.user.Cast(w.ctx, weft.Selector{Is: 1 << 20}, name, &weft.Message{}, nil)
		w.fails(err, weft.ErrInvalid)
	})
}
