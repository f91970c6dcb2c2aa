package conformance_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
)

func TestEachLimitCanBeMetButNotPassed(t *testing.T) {
	everywhere(t, func(w *world) {
		limits, err := w.user.Limits(w.ctx)
		w.ok(err)
		endpoint, channel := w.connected(&weft.ListenOptions{Handlers: map[uint8]weft.Handler{1: echo}}, nil)
		export := func(name string, rules int) error {
			segment, err := w.user.Export(w.ctx, name, 1, slices.Repeat([]weft.Rule{"read:*"}, rules)...)
			if err != nil {
				return err
			}
			return segment.Close()
		}
		for name, try := range map[string]func(over int) error{
			"NameBytes": func(over int) error { return export(strings.Repeat("l", limits.NameBytes+over), 1) },
			"Rules":     func(over int) error { return export(uniqueName(), limits.Rules+over) },
			"Words": func(over int) error {
				return channel.Call(w.ctx, &weft.Message{Type: 1, Words: make([]uint32, limits.Words+over)}, nil)
			},
			"RequestBytes": func(over int) error {
				return channel.Request(w.ctx, &weft.Message{Type: 1, Body: make([]byte, limits.RequestBytes+over)})
			},
			"MinDepth": func(over int) error {
				_, err := w.user.Dial(w.ctx, endpoint.Name(), &weft.DialOptions{Depth: limits.MinDepth >> over})
				return err
			},
		} {
			if at, past := try(0), try(1); at != nil || past == nil {
				w.Errorf("%s: got %v at the limit and %v past it", name, at, past)
			}
		}

		// The room changes with every allocation on the machine, so stay far from it.
		_, err = w.user.Create(min(limits.SegmentBytes/2, 8<<20), nil)
		w.ok(err)
		_, err = w.user.Create(limits.SegmentBytes+1<<40, nil)
		w.fails(err, weft.ErrNoMemory)

		w.ok(w.user.Close())
		_, err = w.user.Limits(w.ctx)
		w.fails(err, weft.ErrClosed)
	})
}
