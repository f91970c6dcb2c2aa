package controller

import (
	"context"
	"iter"
	"maps"
	"strings"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/apierror"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// fabricService serves operators from the view.
type fabricService struct {
	weftv1.UnimplementedFabricServiceServer
	store *store.Store
}

// passes reports whether a value gets through a filter, which is off if it is zero.
func passes[T comparable](filter, value T) bool {
	var off T
	return filter == off || filter == value
}

func (s fabricService) GetNode(_ context.Context, request *weftv1.GetNodeRequest) (*weftv1.GetNodeResponse, error) {
	response := &weftv1.GetNodeResponse{}
	s.store.Read(func(v *store.View) {
		if node, ok := v.Node(request.GetName()); ok {
			response.Node = nodeMessage(v, node)
		}
	})
	if response.GetNode() == nil {
		return nil, apierror.NotFound(apierror.Node, request.GetName(), "node "+request.GetName()+" is "+unknownNodeText)
	}
	return response, nil
}

func (s fabricService) ListNodes(_ context.Context, request *weftv1.ListNodesRequest) (*weftv1.ListNodesResponse, error) {
	response := &weftv1.ListNodesResponse{}
	s.store.Read(func(v *store.View) {
		enabled := policyOf(v).enabled
		wanted := map[string]store.Node{}
		for name, node := range v.Nodes() {
			if len(request.GetLabels()) > 0 {
				node.Labels = enabled.Labels(name, node.Labels)
			}
			if strings.HasPrefix(name, request.GetNamePrefix()) && passes(request.GetState(), nodeState(enabled, node)) && hasLabels(node, request.GetLabels()) {
				wanted[name] = node
			}
		}
		response.TotalSize = int32(len(wanted))
		response.Nodes, response.NextPageToken = listPage(request.GetPageSize(), func(yield func(string, *weftv1.Node) bool) {
			for _, name := range sortedFrom(maps.All(wanted), request.GetPageToken()+"\x00") {
				if !yield(name, nodeMessage(v, wanted[name])) {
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
		rows := nodeRows[store.Session]{nodes: selectNodes(v, request.GetNode()), row: v.Sessions, wanted: func(node string, session store.Session) bool {
			// The view has each session under both of its nodes.
			return (request.GetNode() != "" || node == session.Sides[0].Node) && passes(request.GetState(), sessionState(v, session))
		}}
		response.TotalSize = rows.count()
		response.Sessions, response.NextPageToken = listPage(request.GetPageSize(), func(yield func(string, *weftv1.Session) bool) {
			for node, peer := range rows.after(request.GetPageToken()) {
				if !yield(node+"/"+peer, sessionMessage(v, v.Session(node, peer))) {
					return
				}
			}
		})
	})
	return response, nil
}

func (s fabricService) ListSegments(_ context.Context, request *weftv1.ListSegmentsRequest) (*weftv1.ListSegmentsResponse, error) {
	response := &weftv1.ListSegmentsResponse{}
	s.store.Read(func(v *store.View) {
		rows := nodeRows[*weftv1.Entry]{nodes: selectNodes(v, request.GetNode()), row: v.Entries, wanted: func(_ string, entry *weftv1.Entry) bool {
			return passes(request.GetNamespace(), entry.GetNamespace()) && passes(request.GetKind(), entry.GetKind()) &&
				strings.HasPrefix(entry.GetName(), request.GetNamePrefix())
		}}
		if request.GetNode()+request.GetNamespace()+request.GetNamePrefix() == "" && request.GetKind() == weftv1.EntryKind_ENTRY_KIND_UNSPECIFIED {
			response.TotalSize = int32(v.CountEntries()) // A walk of the whole directory should not scan it for each page.
		} else {
			response.TotalSize = rows.count()
		}
		response.Entries, response.NextPageToken = listPage(request.GetPageSize(), func(yield func(string, *weftv1.Entry) bool) {
			for node, name := range rows.after(request.GetPageToken()) {
				if !yield(node+"/"+name, withRevocation(v, v.Entry(node, name))) {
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
