package ring

import (
	"os"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"
)

// These tests pin the order of steps that the model in package doorbell assumes.
// They stop an end at its first touch of a word, by taking the word's page away.

// split returns a ring's memory with a page boundary at offset, and a function
// that runs f until it touches what lies before that.
func split(t *testing.T, offset int) (mem []byte, until func(f func())) {
	page := os.Getpagesize()
	all, err := unix.Mmap(-1, 0, page+Bytes(MinCells), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(all) })
	protect := func(prot int) {
		if err := unix.Mprotect(all[:page], prot); err != nil {
			t.Fatal(err)
		}
	}
	return all[page-offset:], func(f func()) {
		protect(unix.PROT_NONE)
		defer protect(unix.PROT_READ | unix.PROT_WRITE)
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			if recover() == nil {
				t.Error("the word was never touched")
			}
		}()
		f()
	}
}

func TestAWriterPublishesBeforeItLooksAtTheFlag(t *testing.T) {
	for _, length := range []int{0, wordBytes} { // TryWrite has two paths
		mem, until := split(t, cellsOffset)
		w, r := NewWriter(mem, MinCells, nil), NewReader(mem, MinCells, nil)
		until(func() { w.TryWrite(1, 0, make([]byte, length)) })
		if !r.Ready() {
			t.Errorf("a record of %d bytes was not there yet", length)
		}
	}
}

func TestAReaderWipesThenReturnsCreditThenClearsTheFlag(t *testing.T) {
	mem, until := split(t, writerAsleepOffset)
	w, r := NewWriter(mem, MinCells, nil), NewReader(mem, MinCells, nil)
	w.TryWrite(1, 0, make([]byte, w.MaxBody()))
	w.Arm()
	r.Peek()
	until(r.Advance)
	if header := *(*uint64)(r.cell(0)); header != 0 || w.writerAsleep().Load() == 0 {
		t.Errorf("at the return of credit, the header is %#x and the flag %d", header, w.writerAsleep().Load())
	}
}

func TestEachEndClearsTheFlagBeforeItRings(t *testing.T) {
	mem := make([]byte, Bytes(MinCells))
	m, flags := view(mem, MinCells), []uint32(nil)
	w := NewWriter(mem, MinCells, func() { flags = append(flags, m.readerAsleep().Load()) })
	r := NewReader(mem, MinCells, func() { flags = append(flags, m.writerAsleep().Load()) })
	r.Arm()
	w.Arm()
	w.TryWrite(1, 0, make([]byte, w.MaxBody()))
	r.Peek()
	r.Advance()
	if len(flags) != 2 || flags[0]|flags[1] != 0 {
		t.Errorf("the flags at each ring were %v", flags)
	}
}
