package controller

import (
	"context"
	"errors"
	"net"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"
)

// It is not parallel, as it starves the whole process.
func TestALongQueueForTheCPUIsFelt(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	var s strain
	running.Go(func() { s.measure(ctx) })
	for range 100 {
		running.Go(func() {
			for s.last().IsZero() && ctx.Err() == nil {
				for began := time.Now(); time.Since(began) < 5*time.Millisecond; {
					continue
				}
				runtime.Gosched()
			}
			cancel()
		})
	}
	if <-ctx.Done(); !errors.Is(ctx.Err(), context.Canceled) {
		t.Error("half a second of queued work was not felt")
	}
}

func TestAnOverloadExcusesAnAbsenceOnlyForSoLong(t *testing.T) {
	t.Parallel()
	now := time.Now()
	absent := map[string]absence{"lately": {deadline: now.Add(-time.Second)}, "long": {deadline: now.Add(-maxExcuse - time.Second)}}
	due := hold{strained: now.Add(time.Second)}.overdue(absent, now)
	if _, long := due["long"]; !long || len(due) != 1 {
		t.Errorf("due: %v", due)
	}
}

func TestHandshakesTakeTurnsAndAnIdleOneHoldsNone(t *testing.T) {
	t.Parallel()
	turns, s := make(chan struct{}, 1), &strain{}
	open := func(wait time.Duration) *pacedConn {
		near, far := net.Pipe()
		t.Cleanup(func() { _ = far.Close() })
		go func() { _, _ = far.Write([]byte{1}) }()
		return &pacedConn{Conn: near, turns: turns, strain: s, deadline: time.Now().Add(wait)}
	}
	read := func(c *pacedConn) error {
		_, err := c.Read(make([]byte, 1))
		return err
	}
	first := open(time.Minute)
	if err := read(first); err != nil {
		t.Fatal(err)
	}
	if err := read(open(2 * strainDelay)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("while another computes: %v", err)
	}
	go func() { _ = read(first) }() // Its caller sends no more.
	third := open(30 * time.Second)
	if err := read(third); err != nil {
		t.Errorf("while another waits for its caller: %v", err)
	}
	if third.finish(); len(turns) != 0 {
		t.Error("a finished handshake keeps its turn")
	}
}
