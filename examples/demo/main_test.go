package main

import (
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

// The demo checks its own hashes and replies.
func TestDemoRuns(t *testing.T) {
	if err := run(fabrictest.Context(t), fabrictest.Binary(t)); err != nil {
		t.Fatal(err)
	}
}
