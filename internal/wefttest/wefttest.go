// Package wefttest serves tests that use package weft on a test fabric. It is apart
// from fabrictest, which the tests inside package weft import.
package wefttest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

// Attach returns a client of a node's agent, which is closed when the test ends.
func Attach(t testing.TB, node *fabrictest.Node) *weft.Client {
	t.Helper()
	client, err := weft.Attach(fabrictest.Context(t), &weft.AttachOptions{Socket: node.Socket})
	must.OK(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Fails returns the weft.Error in err, and ends the test unless it has one of the causes.
func Fails(t testing.TB, err error, causes ...error) weft.Error {
	t.Helper()
	failure, typed := errors.AsType[*weft.Error](err)
	if !typed || !slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) }) {
		t.Fatalf("got error %v, want a *weft.Error caused by %q", err, causes)
	}
	return *failure
}

var lastName atomic.Int64

// UniqueName returns a name that no other test or role has on a shared fabric.
func UniqueName() string { return fmt.Sprintf("name-%d-%d", os.Getpid(), lastName.Add(1)) }

// Noise returns n random bytes, the same for the same seed.
func Noise(seed byte, n int) []byte {
	p := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(p) // never fails
	return p
}
