package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/weftfabric/weft"
)

// A segment is a note that importers write, then contents that never change.
const noteBytes = 64

const (
	// typeTurn has the owner reply with the note, and then reverse it in place.
	typeTurn = iota + 1
	// typeAllow has the rules of the segment's new access list, with spaces between.
	typeAllow
)

func fill(contents []byte) {
	_, _ = mathrand.NewChaCha8([32]byte{}).Read(contents) // never fails
}

func export(ctx context.Context, client *weft.Client, name, sizeText string) error {
	size, err := strconv.ParseInt(sizeText, 10, 64)
	if err != nil {
		return err
	}
	segment, err := client.Create(size, nil)
	if err != nil {
		return err
	}
	fill(segment.Bytes()[noteBytes:])
	if err := segment.Publish(ctx, name); err != nil {
		return err
	}
	_, err = client.Listen(ctx, name, &weft.ListenOptions{Handlers: map[uint8]weft.Handler{
		typeTurn: func(_ context.Context, r *weft.Request) {
			note := segment.Bytes()[:noteBytes]
			found := slices.Clone(note)
			slices.Reverse(note)
			_ = r.Reply(&weft.Message{Body: found}) // The caller sees any failure.
		},
		typeAllow: func(ctx context.Context, r *weft.Request) {
			var rules []weft.Rule
			for rule := range strings.FieldsSeq(string(r.Body)) {
				rules = append(rules, weft.Rule(rule))
			}
			if err := segment.Republish(ctx, rules...); err != nil {
				_ = r.Fail(err) // The caller sees any failure.
			}
		},
	}})
	if err != nil {
		return err
	}
	fmt.Println("exported")
	select {}
}

func call(ctx context.Context, client *weft.Client, name, namespace string, request *weft.Message) ([]byte, error) {
	channel, err := client.Dial(ctx, name, &weft.DialOptions{Namespace: namespace})
	if err != nil {
		return nil, err
	}
	var reply weft.Message
	err = channel.Call(ctx, request, &reply)
	return reply.Body, err
}

func allow(ctx context.Context, client *weft.Client, name string, rules []string) error {
	_, err := call(ctx, client, name, "", &weft.Message{Type: typeAllow, Body: []byte(strings.Join(rules, " "))})
	return err
}

// memory is a way to reach a segment's bytes.
type memory interface {
	Get(ctx context.Context, p []byte, offset int64) error
	Put(ctx context.Context, p []byte, offset int64) error
}

// mapped is memory that is reached by loads and stores.
type mapped []byte

func (m mapped) Get(_ context.Context, p []byte, offset int64) error {
	copy(p, m[offset:])
	return nil
}

func (m mapped) Put(_ context.Context, p []byte, offset int64) error {
	copy(m[offset:], p)
	return nil
}

func use(ctx context.Context, client *weft.Client, name, namespace string) error {
	segment, err := client.Import(ctx, name, &weft.ImportOptions{Namespace: namespace})
	if err != nil {
		return fmt.Errorf("at import: %w", err)
	}
	return exchange(ctx, client, name, namespace, segment, segment.Size())
}

func useMapped(ctx context.Context, client *weft.Client, name string) error {
	segment, err := client.Import(ctx, name, nil)
	if err != nil {
		return fmt.Errorf("at import: %w", err)
	}
	mapping, err := segment.Map(ctx)
	if err != nil {
		return fmt.Errorf("at map: %w", err)
	}
	return exchange(ctx, client, name, "", mapped(mapping.Bytes()), segment.Size())
}

// exchange checks the contents, and that each side sees what the other writes. Its
// error names the step that failed.
func exchange(ctx context.Context, client *weft.Client, name, namespace string, m memory, size int64) error {
	got, want := make([]byte, size-noteBytes), make([]byte, size-noteBytes)
	if err := m.Get(ctx, got, noteBytes); err != nil {
		return fmt.Errorf("at get: %w", err)
	}
	if fill(want); !bytes.Equal(got, want) {
		return errors.New("the contents are damaged")
	}
	note := make([]byte, noteBytes)
	rand.Read(note)
	if err := m.Put(ctx, note, 0); err != nil {
		return fmt.Errorf("at put: %w", err)
	}
	found, err := call(ctx, client, name, namespace, &weft.Message{Type: typeTurn})
	if err != nil {
		return fmt.Errorf("at call: %w", err)
	}
	if !bytes.Equal(found, note) {
		return errors.New("the owner does not see what was written")
	}
	if err := m.Get(ctx, found, 0); err != nil {
		return fmt.Errorf("at get: %w", err)
	}
	if slices.Reverse(note); !bytes.Equal(found, note) {
		return errors.New("what the owner wrote is not seen")
	}
	return nil
}

// hold closes neither import nor mapping, so the library alone must let the memory go.
func hold(ctx context.Context, client *weft.Client, name string) error {
	segment, err := client.Import(ctx, name, &weft.ImportOptions{Wait: true})
	if err != nil {
		return err
	}
	if err := segment.Get(ctx, make([]byte, noteBytes), 0); err != nil {
		return err
	}
	if segment.Node() == client.Node() {
		if _, err := segment.Map(ctx); err != nil {
			return err
		}
	}
	fmt.Println("holding")
	<-segment.Done()
	fmt.Println("ended:", withCause(segment.Err()))
	select {}
}
