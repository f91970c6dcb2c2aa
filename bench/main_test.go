package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/weftfabric/weft/internal/fabrictest"
)

func TestMain(m *testing.M) { fabrictest.Main(m, fabrictest.Suite{}) }

func briefPrograms(t *testing.T) programs {
	return programs{weft: fabrictest.Binary(t), duration: 5 * time.Millisecond, rounds: 1}
}

func TestUnknownCase(t *testing.T) {
	for want, err := range map[string]error{
		`"stream": choose from shm-latency,`: runTargets(t.Context(), io.Discard, programs{}, []string{"agent-idle", "stream"}),
		`"agent-idle": choose from stream,`:  runGrowth(t.Context(), io.Discard, programs{}, []string{"agent-idle", "stream"}, ""),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
