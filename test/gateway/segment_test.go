package gateway_test

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/wefttest"
	pb "github.com/weftfabric/weft/proto/weft/v1"
)

func TestGetAndPutPassGRPCsMessageLimit(t *testing.T) {
	everywhere(t, func(w *world) {
		data := noise(9<<20 + 3)
		segment := w.segment(int64(len(data)) + 10)
		w.ok(w.put(piecesOf(segment.Name(), 7, data)...))
		want := bytes.Join([][]byte{make([]byte, 7), data, make([]byte, 3)}, nil)
		equal(w, "the owner's memory being right", bytes.Equal(segment.Bytes(), want), true)
		for _, request := range []*pb.GetRequest{{}, {Offset: 5}, {Offset: 9, Length: new(int64(1<<20 + 1))}, {Length: new(int64(0))}, {Offset: segment.Size()}} {
			request.Target = to(segment.Name())
			got, err := w.get(request)
			w.ok(err)
			part := want[request.GetOffset():]
			if request.Length != nil {
				part = part[:request.GetLength()]
			}
			equal(w, fmt.Sprint(request, " being right"), bytes.Equal(got, part), true)
		}
	})
}

func TestAtomicsReturnThePreviousWord(t *testing.T) {
	everywhere(t, func(w *world) {
		segment := w.segment(64)
		for bits, top := range map[uint32]uint64{32: math.MaxUint32, 64: math.MaxUint64} {
			for _, step := range []struct {
				operation                   pb.AtomicOperation
				operand, expected, previous uint64
			}{
				{pb.AtomicOperation_ATOMIC_OPERATION_SWAP, top, 0, 0},
				{pb.AtomicOperation_ATOMIC_OPERATION_ADD, 3, 0, top},
				{pb.AtomicOperation_ATOMIC_OPERATION_COMPARE_AND_SWAP, 8, 1, 2},
				{pb.AtomicOperation_ATOMIC_OPERATION_COMPARE_AND_SWAP, 9, 2, 2},
				{pb.AtomicOperation_ATOMIC_OPERATION_LOAD, 0, 0, 9},
			} {
				got, err := w.api.Atomic(w.ctx, &pb.AtomicRequest{
					Target: to(segment.Name()), Offset: int64(bits / 4), Bits: bits, Operation: step.operation, Operand: step.operand, Expected: step.expected,
				})
				w.ok(err)
				equal(w, fmt.Sprint(bits, step), got.GetPrevious(), step.previous)
			}
		}
	})
}

func TestConcurrentFirstCallsShareAHandle(t *testing.T) {
	everywhere(t, func(w *world) {
		segment := w.segment(64)
		word, err := segment.Uint64(0)
		w.ok(err)
		var callers errgroup.Group
		handles := make([]string, 32)
		for i := range handles {
			callers.Go(func() error {
				imported, err := w.api.Import(w.ctx, &pb.ImportRequest{Target: to(segment.Name())})
				if handles[i] = imported.GetHandle(); err != nil {
					return err
				}
				word.Add(1)
				return w.add(&pb.Target{Name: segment.Name(), Handle: handles[i]})
			})
		}
		w.ok(callers.Wait())
		equal(w, "the sum", word.Load(), 64)
		for _, handle := range handles {
			equal(w, "a handle", handle, handles[0])
		}
	})
}

func write(offset int64, text string) *pb.ExportRequest {
	return &pb.ExportRequest{Step: &pb.ExportRequest_Write_{Write: &pb.ExportRequest_Write{Offset: offset, Data: []byte(text)}}}
}

func TestAnExportServesLibraryClients(t *testing.T) {
	everywhere(t, func(w *world) {
		stream, err := w.create(64)
		w.ok(err)
		w.ok(errOf(ask(stream, write(0, "filled"))))
		name := wefttest.UniqueName()
		published, err := ask(stream, publish(name))
		w.ok(err)
		imported, err := w.library.Import(w.ctx, published.GetName(), nil)
		w.ok(err)
		w.ok(imported.Put(w.ctx, []byte(" in"), 6))
		read, err := ask(stream, &pb.ExportRequest{Step: &pb.ExportRequest_Read_{Read: &pb.ExportRequest_Read{Length: 9}}})
		w.ok(err)
		equal(w, "what the owner reads", string(read.GetData()), "filled in")

		for reason, step := range map[string]*pb.ExportRequest{
			"OUT_OF_RANGE": write(math.MaxInt64, "x"), "INVALID": publish(name, "everybody"), "MISUSE": publish("another"),
		} {
			response, err := ask(stream, step)
			w.ok(err)
			equal(w, "the reason", response.GetFailure().GetReason(), reason)
		}

		w.ok(errOf(ask(stream, publish(name, "read:*"))))
		w.is(imported.Put(w.ctx, []byte("x"), 0), weft.ErrRevoked)
		w.ok(errOf(ask(stream, write(7, "up"))))
		got := make([]byte, 9)
		w.ok(imported.Get(w.ctx, got, 0))
		equal(w, "what the importer reads", string(got), "filled up")

		second, err := w.create(64)
		w.ok(err)
		w.fails(errOf(ask(second, publish(name))), codes.AlreadyExists, "NAME_TAKEN")
		finish(w, stream)
		w.is(imported.Get(w.ctx, got, 0), weft.ErrRevoked)
		w.export(name)
	})
}

func TestAccessRulesHold(t *testing.T) {
	everywhere(t, func(w *world) {
		stranger := weft.Rule(fmt.Sprint("rw:uid=", os.Getuid()+1))
		closed := w.segment(64, stranger)
		info := w.fails(errOf(w.get(&pb.GetRequest{Target: to(closed.Name())})), codes.PermissionDenied, "PERMISSION")
		equal(w, "the node", info["node"], w.library.Node())
		equal(w, "uncertain", info["uncertain"], "false")

		for _, readable := range []*weft.Segment{w.segment(64, "read:*"), w.segment(64, "read:*", stranger)} {
			w.ok(errOf(w.get(&pb.GetRequest{Target: to(readable.Name())})))
			w.fails(w.put(&pb.PutRequest{Target: to(readable.Name()), Data: []byte{1}}), codes.PermissionDenied, "PERMISSION")
			w.fails(w.add(to(readable.Name())), codes.PermissionDenied, "PERMISSION")
			equal(w, "the first byte", readable.Bytes()[0], 0)
		}

		endpoint, err := w.library.Listen(w.ctx, wefttest.UniqueName(), &weft.ListenOptions{Allow: []weft.Rule{stranger}})
		w.ok(err)
		w.fails(errOf(w.api.Send(w.ctx, &pb.SendRequest{Target: to(endpoint.Name()), Message: &pb.Message{}})), codes.PermissionDenied, "PERMISSION")

		_, name := w.export(wefttest.UniqueName(), string(stranger))
		w.is(errOf(w.library.Import(w.ctx, name, nil)), weft.ErrPermission)
		_, name = w.listen(&pb.ListenRequest_Open{Name: wefttest.UniqueName(), Allow: []string{string(stranger)}})
		w.is(errOf(w.library.Dial(w.ctx, name, nil)), weft.ErrPermission)
	})
}

func TestAnEndedImportStaysEndedUntilReleased(t *testing.T) {
	everywhere(t, func(w *world) {
		name := wefttest.UniqueName()
		old, err := w.library.Export(w.ctx, name, 64)
		w.ok(err)
		address := old.Name()
		imported, err := w.api.Import(w.ctx, &pb.ImportRequest{Target: to(address)})
		w.ok(err)
		equal(w, "the size", imported.GetSize(), 64)
		w.ok(old.Close())
		next, err := w.library.Export(w.ctx, name, 64)
		w.ok(err)
		for range 3 {
			w.fails(w.add(to(address)), codes.FailedPrecondition, "REVOKED")
		}
		w.releaseSegment(address)
		w.ok(w.add(to(address)))
		w.fails(w.add(&pb.Target{Name: address, Handle: imported.GetHandle()}), codes.FailedPrecondition, "STALE")
		equal(w, "the new segment's count", next.Bytes()[0], 1)
	})
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	w := onOneHost(t, 1)
	segment := w.segment(64)
	target, load := to(segment.Name()), pb.AtomicOperation_ATOMIC_OPERATION_LOAD
	get := func(r *pb.GetRequest) error { return errOf(w.get(r)) }
	atomic := func(r *pb.AtomicRequest) error { return errOf(w.api.Atomic(w.ctx, r)) }
	send := func(m *pb.Message) error {
		return errOf(w.api.Send(w.ctx, &pb.SendRequest{Target: to("n1/e"), Message: m}))
	}
	exporting, err := w.api.Export(w.ctx)
	w.ok(err)
	listening, err := w.api.Listen(w.ctx)
	w.ok(err)
	for _, err := range []error{
		get(&pb.GetRequest{}),
		get(&pb.GetRequest{Target: to("a/b/c")}),
		get(&pb.GetRequest{Target: target, Offset: -1}),
		w.put(),
		w.put(&pb.PutRequest{Data: []byte{1}}),
		w.put(&pb.PutRequest{Target: target, Length: new(int64(1)), Data: []byte{1, 2}}),
		atomic(&pb.AtomicRequest{Target: target}),
		atomic(&pb.AtomicRequest{Target: target, Operation: load, Bits: 16}),
		atomic(&pb.AtomicRequest{Target: target, Operation: load, Offset: 3}),
		atomic(&pb.AtomicRequest{Target: target, Operation: load, Bits: 32, Operand: 1 << 32}),
		send(&pb.Message{Words: make([]uint32, 17)}),
		send(&pb.Message{Body: make([]byte, maxBodyBytes+1)}),
		errOf(w.create(0)),
		errOf(ask(exporting, publish("early"))),
		errOf(ask(listening, receive(&pb.ListenRequest_Receive{}))),
	} {
		equal(w, "uncertain", w.fails(err, codes.InvalidArgument, "INVALID")["uncertain"], "false")
	}
	w.fails(get(&pb.GetRequest{Target: to("n1/absent")}), codes.NotFound, "NOT_FOUND")
	w.fails(get(&pb.GetRequest{Target: to("nowhere/x")}), codes.NotFound, "UNKNOWN_NODE")
	w.fails(get(&pb.GetRequest{Target: target, Offset: 1, Length: new(int64(math.MaxInt64))}), codes.OutOfRange, "OUT_OF_RANGE")
	w.fails(w.put(piecesOf(segment.Name(), 1, noise(64))...), codes.OutOfRange, "OUT_OF_RANGE")
	equal(w, "the segment", string(segment.Bytes()), string(make([]byte, 64)))

	// A put that fails after its first piece says that it has had an effect.
	first := &pb.PutRequest{Target: target, Data: []byte{1}}
	for _, info := range []map[string]string{
		w.fails(w.put(first, &pb.PutRequest{Data: noise(64)}), codes.OutOfRange, "OUT_OF_RANGE"),
		w.fails(w.put(first, &pb.PutRequest{Offset: -1}), codes.InvalidArgument, "INVALID"),
		w.fails(w.put(first, first), codes.InvalidArgument, "INVALID"),
		w.fails(w.put(&pb.PutRequest{Target: target, Length: new(int64(2)), Data: []byte{1}}), codes.InvalidArgument, "INVALID"),
	} {
		equal(w, "uncertain", info["uncertain"], "true")
	}
}
