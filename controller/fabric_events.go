package controller

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/apierror"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

var errCursorGone = apierror.New(codes.OutOfRange, "CURSOR_GONE", store.ErrCursorGone.Error())

// eventFilter is the part that the requests of a list and of a watch share.
type eventFilter interface {
	GetTypes() []weftv1.EventType
	GetNode() string
}

func wantsEvent(filter eventFilter, event *weftv1.Event) bool {
	types := filter.GetTypes()
	return (len(types) == 0 || slices.Contains(types, event.GetType())) && (filter.GetNode() == "" || concerns(event, filter.GetNode()))
}

func concerns(event *weftv1.Event, node string) bool {
	switch node {
	case event.GetNode(), event.GetSession().GetPeer(), event.GetTrap().GetPeer(), event.GetClient().GetNode():
		return true
	}
	// Only the targets of these actions are, or begin with, the names of nodes.
	switch kind, _, _ := strings.Cut(event.GetAudit().GetAction(), "."); kind {
	case "node", "session":
		return slices.Contains(strings.Fields(event.GetAudit().GetTarget()), node)
	case "segment":
		return strings.HasPrefix(event.GetAudit().GetTarget(), node+"/")
	default:
		return false
	}
}

func (s fabricService) ListEvents(ctx context.Context, request *weftv1.ListEventsRequest) (*weftv1.ListEventsResponse, error) {
	from, err := s.cursor(ctx, "page_token", request.GetPageToken())
	if err != nil {
		return nil, err
	}
	order := (*store.View).EventsAfter
	if request.GetNewestFirst() {
		order = (*store.View).EventsBefore
	}
	page, err := s.readEvents(order, from, request, request.GetPageSize())
	if err != nil {
		return nil, err
	}
	response := &weftv1.ListEventsResponse{Events: page.events, Cursor: page.passed.String()}
	if page.more {
		response.NextPageToken = page.passed.String()
	}
	if request.GetNewestFirst() {
		response.Cursor = page.newest.String()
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
	after, err := s.cursor(ctx, "cursor", request.GetCursor())
	if err != nil {
		return err
	}
	// The caller learns that its watch is open, though no event may come for long.
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	for term.Err() == nil {
		page, err := s.readEvents((*store.View).EventsAfter, after, request, maxPageItems)
		if err != nil {
			return err
		}
		if page.passed != after {
			after = page.passed
			if err := stream.Send(&weftv1.WatchEventsResponse{Events: page.events, Cursor: after.String()}); err != nil {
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

// cursor reads the cursor in a field of a request.
func (s fabricService) cursor(ctx context.Context, field, text string) (store.Cursor, error) {
	cursor, err := store.ParseCursor(text)
	if err != nil {
		return cursor, apierror.Invalid(field, err.Error())
	}
	switch err := s.store.AwaitCursor(ctx, cursor); {
	case errors.Is(err, store.ErrCursorGone):
		return cursor, errCursorGone
	case err != nil:
		return cursor, status.Error(codes.Unavailable, err.Error())
	}
	return cursor, nil
}

type eventPage struct {
	events []*weftv1.Event
	// passed is where the next page goes on from: the last event that this page
	// holds or left out.
	passed store.Cursor
	more   bool
	// newest is the end of the history.
	newest store.Cursor
	// changed is closed when there may be newer events.
	changed <-chan struct{}
}

// eventOrder walks the history one way from a cursor.
type eventOrder func(*store.View, store.Cursor) (iter.Seq2[store.Cursor, *weftv1.Event], error)

func (s fabricService) readEvents(order eventOrder, from store.Cursor, filter eventFilter, size int32) (page eventPage, err error) {
	page.passed = from
	page.changed = s.store.Read(func(v *store.View) {
		events, gone := order(v, from)
		if gone != nil {
			err = errCursorGone
			return
		}
		page.newest = v.NewestCursor()
		page.events, _, page.more = fillPage(size, func(yield func(store.Cursor, *weftv1.Event) bool) {
			for at, event := range events {
				if wantsEvent(filter, event) && !yield(at, event) {
					return
				}
				page.passed = at
			}
		})
	})
	return page, err
}
