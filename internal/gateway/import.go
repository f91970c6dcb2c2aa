package gateway

import (
	"context"
	"errors"
	"io"

	"github.com/weftfabric/weft"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func (s *service) openImport(ctx context.Context, target *weftv1.Target) (*weft.Import, error) {
	return s.client.Import(ctx, target.GetName(), &weft.ImportOptions{Namespace: target.GetNamespace(), Wait: target.GetWait()})
}

func (s *service) Import(ctx context.Context, request *weftv1.ImportRequest) (*weftv1.ImportResponse, error) {
	h, err := s.imports.get(ctx, request.GetTarget())
	if err != nil {
		return nil, err
	}
	return &weftv1.ImportResponse{Handle: h.id, Node: h.to.Node(), Epoch: h.to.Epoch(), Size: h.to.Size()}, nil
}

// checkRange takes an offset and a length that are not negative.
func checkRange(offset, length, size int64, node string) error {
	if offset > size || length > size-offset {
		return refuse(weft.ErrOutOfRange, "%d bytes at offset %d lie outside a segment of %d bytes", length, offset, size).at(node)
	}
	return nil
}

func (s *service) Get(request *weftv1.GetRequest, stream weftv1.AgentService_GetServer) error {
	h, err := s.imports.get(stream.Context(), request.GetTarget())
	if err != nil {
		return err
	}
	offset, end := request.GetOffset(), h.to.Size()
	if err := checkRange(offset, request.GetLength(), end, h.to.Node()); err != nil {
		return err
	}
	if request.Length != nil {
		end = offset + request.GetLength()
	}
	for ; offset < end; offset += pieceBytes {
		piece := make([]byte, min(pieceBytes, end-offset))
		if err := h.to.Get(stream.Context(), piece, offset); err != nil {
			return err
		}
		if err := stream.Send(&weftv1.GetResponse{Data: piece}); err != nil {
			return err
		}
	}
	return nil
}

func (s *service) Put(stream weftv1.AgentService_PutServer) error {
	written, err := s.put(stream)
	switch {
	case err == nil:
		return stream.SendAndClose(&weftv1.PutResponse{Length: written})
	case written > 0:
		f := failureOf(err)
		f.uncertain = true
		return f
	default:
		return err
	}
}

func (s *service) put(stream weftv1.AgentService_PutServer) (written int64, err error) {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if first.GetTarget() == nil {
		return 0, refuse(weft.ErrInvalid, "the first piece of a put needs a target")
	}
	h, err := s.imports.get(stream.Context(), first.GetTarget())
	if err != nil {
		return 0, err
	}
	if err := checkRange(first.GetOffset(), first.GetLength(), h.to.Size(), h.to.Node()); err != nil {
		return 0, err
	}
	for data := first.GetData(); ; {
		if first.Length != nil && int64(len(data)) > first.GetLength()-written {
			return written, refuse(weft.ErrInvalid, "the pieces have more than the put's length of %d bytes", first.GetLength())
		}
		if err := h.to.Put(stream.Context(), data, first.GetOffset()+written); err != nil {
			return written, err
		}
		written += int64(len(data))
		switch next, err := stream.Recv(); {
		case errors.Is(err, io.EOF) && written < first.GetLength():
			return written, refuse(weft.ErrInvalid, "the pieces ended after %d of the put's %d bytes", written, first.GetLength())
		case errors.Is(err, io.EOF):
			return written, nil
		case err != nil:
			return written, err
		case next.GetTarget() != nil || next.GetOffset() != 0 || next.Length != nil:
			return written, refuse(weft.ErrInvalid, "only the first piece of a put may have a target, an offset or a length")
		default:
			data = next.GetData()
		}
	}
}

func (s *service) Atomic(ctx context.Context, request *weftv1.AtomicRequest) (*weftv1.AtomicResponse, error) {
	h, err := s.imports.get(ctx, request.GetTarget())
	if err != nil {
		return nil, err
	}
	if request.GetBits() == 32 {
		return apply(ctx, h.to.Uint32(request.GetOffset()), request)
	}
	return apply(ctx, h.to.Uint64(request.GetOffset()), request)
}

func apply[T uint32 | uint64](ctx context.Context, word weft.Atomic[T], request *weftv1.AtomicRequest) (*weftv1.AtomicResponse, error) {
	var previous T
	var err error
	switch operand := T(request.GetOperand()); request.GetOperation() {
	case weftv1.AtomicOperation_ATOMIC_OPERATION_LOAD:
		previous, err = word.Load(ctx)
	case weftv1.AtomicOperation_ATOMIC_OPERATION_SWAP:
		previous, err = word.Swap(ctx, operand)
	case weftv1.AtomicOperation_ATOMIC_OPERATION_ADD:
		previous, err = word.Add(ctx, operand)
		previous -= operand
	case weftv1.AtomicOperation_ATOMIC_OPERATION_COMPARE_AND_SWAP:
		previous, err = word.CompareAndSwap(ctx, T(request.GetExpected()), operand)
	default:
		err = refuse(weft.ErrInvalid, "there is no atomic operation %v", request.GetOperation())
	}
	if err != nil {
		return nil, err
	}
	return &weftv1.AtomicResponse{Previous: uint64(previous)}, nil
}
