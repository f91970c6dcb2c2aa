package controller

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func (s controlService) LookupNode(_ context.Context, request *weftv1.LookupNodeRequest) (*weftv1.LookupNodeResponse, error) {
	response := &weftv1.LookupNodeResponse{}
	s.store.Read(func(v *store.View) {
		if node, ok := v.Node(request.GetName()); ok {
			response.Node = nodeMessage(v, node)
		}
	})
	if response.GetNode() == nil {
		return nil, status.Error(codes.NotFound, unknownNodeText)
	}
	return response, nil
}

func (s controlService) LookupName(_ context.Context, request *weftv1.LookupNameRequest) (*weftv1.LookupNameResponse, error) {
	response := &weftv1.LookupNameResponse{}
	s.store.Read(func(v *store.View) {
		response.Nodes = v.Holders(store.Name(request.GetKind(), request.GetNamespace(), request.GetName()))
	})
	return response, nil
}
