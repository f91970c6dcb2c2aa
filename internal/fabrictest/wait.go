package fabrictest

import (
	"context"
	"testing"
	"time"
)

// Timeout bounds every wait. It is long because only a failing test meets it, even
// in an emulated guest.
const Timeout = 3 * time.Minute

// Context returns a context that ends with the test or after Timeout.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

// Eventually polls until condition holds. what completes "timed out waiting for".
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for", what)
		}
	}
}
