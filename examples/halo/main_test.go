package main

import (
	"testing"

	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestMain(m *testing.M) {
	fabrictest.Main(m, fabrictest.Suite{Roles: map[string]fabrictest.Role{"halo": run}})
}

func TestProcessesAgreeWithOne(t *testing.T) {
	f := fabrictest.Start(t, fabrictest.Options{Nodes: 2})
	var processes []*fabrictest.Process
	for i := range 5 {
		processes = append(processes, f.Node(i%2+1).StartRole(t, "halo", "-size=5", "-steps=100"))
	}
	var output string
	for _, p := range processes {
		output += p.Succeed(t)
	}
	if want := "5 processes agree with one, bit for bit, after 100 steps\n"; output != want {
		t.Fatalf("the processes printed %q, want %q", output, want)
	}
}
