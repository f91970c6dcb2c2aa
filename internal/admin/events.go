package admin

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const retryDelay = 200 * time.Millisecond

// EventFilter picks events. Its zero value picks all.
type EventFilter struct {
	Types []weftv1.EventType
	Node  string
	// Last, unless it is zero, keeps only so many of the history's newest.
	Last uint16
}

// Events lists the history, oldest first.
func (c *Client) Events(ctx context.Context) ([]*weftv1.Event, error) {
	return c.EventsWhere(ctx, EventFilter{})
}

// EventsWhere lists a part of the history, oldest first.
func (c *Client) EventsWhere(ctx context.Context, filter EventFilter) ([]*weftv1.Event, error) {
	events, _, err := c.history(ctx, filter)
	return events, err
}

// history also returns the cursor from which a watch brings what follows.
func (c *Client) history(ctx context.Context, filter EventFilter) (events []*weftv1.Event, cursor string, err error) {
	backwards, wanted := filter.Last > 0, int32(filter.Last)
	events, err = pages(ctx, c, func(ctx context.Context, token string) ([]*weftv1.Event, string, error) {
		page, err := c.api.ListEvents(ctx, &weftv1.ListEventsRequest{
			PageToken: token, PageSize: wanted, Types: filter.Types, Node: filter.Node, NewestFirst: backwards,
		})
		if !backwards || token == "" {
			cursor = cmp.Or(page.GetCursor(), cursor)
		}
		if backwards {
			if wanted -= int32(len(page.GetEvents())); wanted <= 0 {
				return page.GetEvents(), "", err
			}
		}
		return page.GetEvents(), page.GetNextPageToken(), err
	})
	if backwards {
		slices.Reverse(events)
	}
	return events, cursor, err
}

// Follow calls each with the history and then with new events, until ctx ends
// or each fails. Once it has reached a controller it waits out any outage, and
// goes on where it was.
func (c *Client) Follow(ctx context.Context, filter EventFilter, each func(*weftv1.Event) error) error {
	history, cursor, err := c.history(ctx, filter)
	if err != nil {
		return err
	}
	deliver := func(events []*weftv1.Event) error {
		for _, event := range events {
			if err := each(event); err != nil {
				return err
			}
		}
		return nil
	}
	if err := deliver(history); err != nil {
		return err
	}
	for {
		stream, err := c.api.WatchEvents(ctx, &weftv1.WatchEventsRequest{Cursor: cursor, Types: filter.Types, Node: filter.Node}, grpc.WaitForReady(true))
		for err == nil {
			var batch *weftv1.WatchEventsResponse
			batch, err = stream.Recv()
			if err := deliver(batch.GetEvents()); err != nil {
				return err
			}
			cursor = cmp.Or(batch.GetCursor(), cursor)
		}
		if _, isStatus := status.FromError(err); isStatus && status.Code(err) != codes.Unavailable {
			return c.explain(err)
		}
		time.Sleep(retryDelay)
	}
}
