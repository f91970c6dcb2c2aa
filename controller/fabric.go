package controller

import (
	"context"
	"errors"
	"iter"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// fabricService serves operators from the view.
type fabricService struct {
	weftv1.UnimplementedFabricServiceServer
	store *store.Store
}

func (s fabricService) ListNodes(_ context.Context, request *weftv1.ListNodesRequest) (*weftv1.ListNodesResponse, error) {
	response := &weftv1.ListNodesResponse{}
	s.store.Read(func(v *store.View) {
		response.Nodes, response.NextPageToken = listPage(request.GetPageSize(), func(yield func(string, *weftv1.Node) bool) {
			for _, name := range sortedFrom(v.Nodes(), request.GetPageToken()+"\x00") {
				if node, _ := v.Node(name); !yield(name, nodeMessage(v, node)) {
					return
				}
			}
		})
	})
	return response, nil
}

func (s fabricService) ListSessions(_ context.Context, request *weftv1.ListSessionsRequest) (*weftv1.ListSessionsResponse, error) {
	response := &weftv1.ListSessionsResponse{}
	s.store.Read(func(v *store.View) {
		response.Sessions, response.NextPageToken = listPage(request.GetPageSize(), func(yield func(string, *weftv1.Session) bool) {
			for node, peer := range nodeRows(selectNodes(v, request.GetNode()), v.Sessions, request.GetPageToken()) {
				// The view has each session under both of its nodes.
				if (request.GetNode() != "" || node < peer) && !yield(node+"/"+peer, sessionMessage(v, v.Session(node, peer))) {
					return
				}
			}
		})
	})
	return response, nil
}

func (s fabricService) ListSegments(_ context.Context, request *weftv1.ListSegmentsRequest) (*weftv1.ListSegmentsResponse, error) {
	wanted := func(entry *weftv1.Entry) bool {
		return (request.GetNamespace() == "" || request.GetNamespace() == entry.GetNamespace()) &&
			(request.GetKind() == weftv1.EntryKind_ENTRY_KIND_UNSPECIFIED || request.GetKind() == entry.GetKind())
	}
	response := &weftv1.ListSegmentsResponse{}
	s.store.Read(func(v *store.View) {
		response.Entries, response.NextPageToken = listPage(request.GetPageSize(), func(yield func(string, *weftv1.Entry) bool) {
			for node, name := range nodeRows(selectNodes(v, request.GetNode()), v.Entries, request.GetPageToken()) {
				if entry := v.Entry(node, name); wanted(entry) && !yield(node+"/"+name, entry) {
					return
				}
			}
		})
	})
	return response, nil
}

// selectNodes yields the member of that name or, for no name, all of them.
func selectNodes(v *store.View, name string) iter.Seq2[string, store.Node] {
	if name == "" {
		return v.Nodes()
	}
	return func(yield func(string, store.Node) bool) {
		if node, ok := v.Node(name); ok {
			yield(name, node)
		}
	}
}

func (s fabricService) ListEvents(ctx context.Context, request *weftv1.ListEventsRequest) (*weftv1.ListEventsResponse, error) {
	after, err := s.cursor(ctx, request.GetPageToken())
	if err != nil {
		return nil, err
	}
	page, err := s.eventsAfter(after, request.GetPageSize())
	if err != nil {
		return nil, err
	}
	response := &weftv1.ListEventsResponse{Events: page.events, Cursor: page.last.String()}
	if page.more {
		response.NextPageToken = response.GetCursor()
	}
	return response, nil
}

// WatchEvents reads the shared history at the watcher's own pace, so a slow
// watcher has no queue: it falls off the end and is told so.
func (s fabricService) WatchEvents(request *weftv1.WatchEventsRequest, stream weftv1.FabricService_WatchEventsServer) error {
	ctx := stream.Context()
	term := s.store.Term()
	if term == nil {
		return errNoEtcd
	}
	after, err := s.cursor(ctx, request.GetCursor())
	if err != nil {
		return err
	}
	for term.Err() == nil {
		page, err := s.eventsAfter(after, maxPageItems)
		if err != nil {
			return err
		}
		after = page.last
		if len(page.events) > 0 {
			if err := stream.Send(&weftv1.WatchEventsResponse{Events: page.events}); err != nil {
				return err
			}
			continue
		}
		select {
		case <-page.changed:
		case <-term.Done():
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
	return errNoEtcd
}

func (s fabricService) cursor(ctx context.Context, text string) (store.Cursor, error) {
	cursor, err := store.ParseCursor(text)
	if err != nil {
		return cursor, status.Error(codes.InvalidArgument, err.Error())
	}
	switch err := s.store.AwaitCursor(ctx, cursor); {
	case errors.Is(err, store.ErrCursorGone):
		return cursor, status.Error(codes.OutOfRange, err.Error())
	case err != nil:
		return cursor, status.Error(codes.Unavailable, err.Error())
	}
	return cursor, nil
}

type eventPage struct {
	events []*weftv1.Event
	// last is where the next page goes on from.
	last store.Cursor
	more bool
	// changed is closed when there may be newer events.
	changed <-chan struct{}
}

func (s fabricService) eventsAfter(after store.Cursor, size int32) (page eventPage, err error) {
	page.changed = s.store.Read(func(v *store.View) {
		events, gone := v.EventsAfter(after)
		if gone != nil {
			err = status.Error(codes.OutOfRange, gone.Error())
			return
		}
		page.events, page.last, page.more = fillPage(size, events)
	})
	if len(page.events) == 0 {
		page.last = after
	}
	return page, err
}
