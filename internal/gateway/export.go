package gateway

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/quota"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func (s *service) Export(stream weftv1.AgentService_ExportServer) error {
	if err := s.own(); err != nil {
		return err
	}
	defer s.owned.Release(1)
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first.GetCreate() == nil {
		return refuse(weft.ErrInvalid, "the first step of an export must be create")
	}
	size := first.GetCreate().GetSize()
	hold, err := s.take(quota.Amounts{quota.Exports: max(size, int64(os.Getpagesize())), quota.Descriptors: 4, quota.Mappings: 2})
	if err != nil {
		return err
	}
	defer hold.Release()
	segment, err := s.client.Create(size, nil)
	if err != nil {
		return err
	}
	defer segment.Close()
	var stepping sync.Mutex
	var heeding sync.WaitGroup
	defer heeding.Wait()
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	heeding.Go(func() { heedRevocations(ctx, segment, &stepping) })

	wasPublished := false
	for response := new(weftv1.ExportResponse); ; {
		if err := stream.Send(response); err != nil {
			return err
		}
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		stepping.Lock()
		data, err := s.exportStep(ctx, segment, request)
		response = &weftv1.ExportResponse{Name: segment.Name(), Data: data}
		stepping.Unlock()
		if wasPublished = wasPublished || response.GetName() != ""; err != nil && !wasPublished {
			return err
		} else if err != nil {
			response.Failure = failureOf(err).proto() // importers must not lose the segment over it
		}
	}
}

// heedRevocations completes each revocation by an admin between two steps, until
// ctx ends. Without room for the move, it tries again each second.
func heedRevocations(ctx context.Context, segment *weft.Segment, stepping *sync.Mutex) {
	for {
		select {
		case <-segment.Revoked():
		case <-ctx.Done():
			return
		}
		_, _ = backoff.Retry(ctx, func() (struct{}, error) {
			stepping.Lock()
			defer stepping.Unlock()
			return struct{}{}, segment.Unpublish(ctx)
		}, backoff.WithBackOff(backoff.NewConstantBackOff(time.Second)))
	}
}

// exportStep returns what a read has read.
func (s *service) exportStep(ctx context.Context, segment *weft.Segment, request *weftv1.ExportRequest) ([]byte, error) {
	part := func(offset, length int64) ([]byte, error) {
		if err := checkRange(offset, length, segment.Size(), s.client.Node()); err != nil {
			return nil, err
		}
		return segment.Bytes()[offset : offset+length], nil
	}
	switch step := request.GetStep().(type) {
	case *weftv1.ExportRequest_Write_:
		memory, err := part(step.Write.GetOffset(), int64(len(step.Write.GetData())))
		copy(memory, step.Write.GetData())
		return nil, err
	case *weftv1.ExportRequest_Read_:
		memory, err := part(step.Read.GetOffset(), step.Read.GetLength())
		return slices.Clone(memory), err
	case *weftv1.ExportRequest_Publish_:
		name, rules := step.Publish.GetName(), rulesOf(step.Publish.GetAllow())
		if segment.Name() == s.client.Node()+"/"+name {
			return nil, segment.Republish(ctx, rules...)
		}
		return nil, segment.Publish(ctx, name, rules...)
	default:
		return nil, refuse(weft.ErrMisuse, "this stream has created its segment: open another for a second")
	}
}
