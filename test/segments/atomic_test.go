package segments_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sys/unix"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/dataplane/shm"
	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
)

// The words that the tests use.
const (
	narrowOffset  = 4
	wideOffset    = 8
	barrierOffset = 16
)

// recorderNodes has two processes beside the owner, and three on other hosts.
var recorderNodes = []int{1, 1, 2, 2, 3}

// step is one atomic, as its caller saw it.
type step struct {
	Wide                      bool
	Op                        shm.AtomicOp
	Operand, Expected, Result uint64
	Call, Return              int64
}

// word is what weft.Atomic and the owner's CPU have in common.
type word[T uint32 | uint64] interface {
	Load(context.Context) (T, error)
	Store(context.Context, T) error
	Add(context.Context, T) (T, error)
	Swap(context.Context, T) (T, error)
	CompareAndSwap(ctx context.Context, expected, value T) (T, error)
}

type cpuWord[T uint32 | uint64] struct {
	word interface {
		Load() T
		Store(T)
		Add(T) T
		Swap(T) T
		CompareAndSwap(expected, value T) bool
	}
}

func (c cpuWord[T]) Load(context.Context) (T, error)        { return c.word.Load(), nil }
func (c cpuWord[T]) Store(_ context.Context, v T) error     { c.word.Store(v); return nil }
func (c cpuWord[T]) Add(_ context.Context, v T) (T, error)  { return c.word.Add(v), nil }
func (c cpuWord[T]) Swap(_ context.Context, v T) (T, error) { return c.word.Swap(v), nil }
func (c cpuWord[T]) CompareAndSwap(_ context.Context, expected, v T) (T, error) {
	for {
		if old := c.word.Load(); old != expected || c.word.CompareAndSwap(expected, v) {
			return old, nil
		}
	}
}

// now is a clock that all processes share.
func now() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t)
	return t.Nano()
}

// perform does a random atomic. It expects last, which it updates.
func perform[T uint32 | uint64](ctx context.Context, w word[T], random *rand.Rand, last *T) (s step, err error) {
	operand, result := T(random.Uint64()), T(0)
	s = step{Op: shm.Load + shm.AtomicOp(random.IntN(5)), Operand: uint64(operand), Expected: uint64(*last), Call: now()}
	switch s.Op {
	case shm.Load:
		result, err = w.Load(ctx)
	case shm.Store:
		err = w.Store(ctx, operand)
	case shm.Add:
		result, err = w.Add(ctx, operand)
	case shm.Swap:
		result, err = w.Swap(ctx, operand)
	case shm.CompareAndSwap:
		result, err = w.CompareAndSwap(ctx, *last, operand)
	}
	s.Return, s.Result, *last = now(), uint64(result), result
	return s, err
}

// record does atomics in rounds. One who is early goes on while it waits for
// the rest, so that fast and slow callers meet.
func record(ctx context.Context, seed uint64, narrow word[uint32], wide, barrier word[uint64]) (steps []step, err error) {
	const rounds, least, most = 15, 16, 128
	random := rand.New(rand.NewPCG(seed, 0))
	var lastNarrow uint32
	var lastWide uint64
	some := func() {
		for i := 0; i < least/2 && err == nil; i++ {
			a, errA := perform(ctx, narrow, random, &lastNarrow)
			b, errB := perform(ctx, wide, random, &lastWide)
			b.Wide = true
			steps, err = append(steps, a, b), errors.Join(errA, errB)
		}
	}
	for round := uint64(1); round <= rounds; round++ {
		if some(); err != nil {
			return nil, err
		}
		arrived, barrierErr := barrier.Add(ctx, 1)
		for done := least; arrived < round*uint64(len(recorderNodes)+1); done += least {
			if err = errors.Join(err, barrierErr, ctx.Err()); err != nil {
				return nil, err
			}
			if time.Sleep(200 * time.Microsecond); done < most {
				some()
			}
			arrived, barrierErr = barrier.Load(ctx)
		}
	}
	return steps, err
}

func recorder(args []string) error {
	m, err := importAsRole(args[0])
	if err != nil {
		return err
	}
	seed, _ := strconv.ParseUint(args[1], 10, 64)
	steps, err := record(context.Background(), seed, m.Uint32(narrowOffset), m.Uint64(wideOffset), m.Uint64(barrierOffset))
	return errors.Join(err, json.NewEncoder(os.Stdout).Encode(steps))
}

var register = porcupine.Model{
	Init: func() any { return uint64(0) },
	Step: func(state, input, _ any) (bool, any) {
		old, s := state.(uint64), input.(step)
		switch {
		case s.Op == shm.Store:
			return true, s.Operand
		case s.Op == shm.Add && s.Wide:
			return s.Result == old+s.Operand, s.Result
		case s.Op == shm.Add:
			return s.Result == uint64(uint32(old+s.Operand)), s.Result
		case s.Op == shm.Swap, s.Op == shm.CompareAndSwap && old == s.Expected:
			return s.Result == old, s.Operand
		default:
			return s.Result == old, old
		}
	},
}

func ownWords(t *testing.T, segment *weft.Segment) (*atomic.Uint32, *atomic.Uint64) {
	t.Helper()
	narrow, errNarrow := segment.Uint32(narrowOffset)
	wide, errWide := segment.Uint64(wideOffset)
	must.OK(t, errors.Join(errNarrow, errWide))
	return narrow, wide
}

func TestAtomicsAreLinearizable(t *testing.T) {
	t.Parallel()
	segment := export(t, node(1), pageBytes)
	var processes []*fabrictest.Process
	for i, k := range recorderNodes {
		processes = append(processes, node(k).StartRole(t, "recorder", segment.Name(), strconv.Itoa(i+1)))
	}
	narrow, wide := ownWords(t, segment)
	barrier, err := segment.Uint64(barrierOffset)
	must.OK(t, err)
	all, err := record(fabrictest.Context(t), 0, cpuWord[uint32]{narrow}, cpuWord[uint64]{wide}, cpuWord[uint64]{barrier})
	must.OK(t, err)
	for _, p := range processes {
		var steps []step
		must.OK(t, json.Unmarshal([]byte(p.Succeed(t)), &steps))
		all = append(all, steps...)
	}
	histories := map[bool][]porcupine.Operation{}
	for _, s := range all {
		histories[s.Wide] = append(histories[s.Wide], porcupine.Operation{Input: s, Call: s.Call, Return: s.Return})
	}
	for wide, history := range histories {
		t.Logf("%d atomics (64 bits: %v)", len(history), wide)
		if result := porcupine.CheckOperationsTimeout(register, history, fabrictest.Timeout); result != porcupine.Ok {
			t.Errorf("the history (64 bits: %v) is %s", wide, result)
		}
		// The check must notice an add that was applied twice.
		for i, operation := range history {
			if s := operation.Input.(step); s.Op == shm.Add {
				s.Result += s.Operand
				history[i].Input = s
				break
			}
		}
		if result := porcupine.CheckOperationsTimeout(register, history, fabrictest.Timeout); result != porcupine.Illegal {
			t.Errorf("a falsified history is %s", result)
		}
	}
}

// adder adds to both words as fast as it can, until it is told to print how often.
func adder(args []string) error {
	m, err := importAsRole(args[0])
	if err != nil {
		return err
	}
	var stop atomic.Bool
	count := 0
	for ; !stop.Load(); count++ {
		_, errNarrow := m.Uint32(narrowOffset).Add(context.Background(), 1)
		_, errWide := m.Uint64(wideOffset).Add(context.Background(), 1)
		if err := errors.Join(errNarrow, errWide); err != nil {
			return err
		}
		if count == 100 {
			go func() { pause("adding"); stop.Store(true) }()
		}
	}
	fmt.Println(count)
	return nil
}

func startAdders(t *testing.T, segment *weft.Segment, nodes ...int) (adders []*fabrictest.Process) {
	t.Helper()
	for _, k := range nodes {
		adders = append(adders, node(k).StartRole(t, "adder", segment.Name()))
	}
	for _, p := range adders {
		p.Stdout.Expect(t, "adding")
	}
	return adders
}

func stopAdders(t *testing.T, adders []*fabrictest.Process) (sum uint64) {
	t.Helper()
	for _, p := range adders {
		proceed(t, p)
		count, err := strconv.ParseUint(p.Stdout.Line(t), 10, 64)
		must.OK(t, err)
		sum += count
	}
	return sum
}

func requireSums(t *testing.T, segment *weft.Segment, want uint64) {
	t.Helper()
	if narrow, wide := ownWords(t, segment); narrow.Load() != uint32(want) || wide.Load() != want {
		t.Errorf("after %d adds the words are %d and %d", want, narrow.Load(), wide.Load())
	}
}

// A history is too sparse to catch a race of a few instructions; full speed is not.
func TestNoAddIsLostAtFullSpeed(t *testing.T) {
	const own = 2_000_000
	segment := export(t, node(1), pageBytes)
	adders := startAdders(t, segment, 1, 2, 3)
	narrow, wide := ownWords(t, segment)
	for range own {
		narrow.Add(1)
		wide.Add(1)
	}
	requireSums(t, segment, own+stopAdders(t, adders))
}
