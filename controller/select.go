package controller

import (
	"cmp"
	"context"
	"slices"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// roleLabel sets a node aside from computing, with the value relay or spare.
const roleLabel = "weft/role"

func (s controlService) SelectNodes(_ context.Context, request *weftv1.SelectNodesRequest) (*weftv1.SelectNodesResponse, error) {
	var nodes []store.Node
	s.store.Read(func(v *store.View) {
		enabled := policyOf(v).enabled
		for name, node := range v.Nodes() {
			node.Labels = enabled.Labels(name, node.Labels)
			nodes = append(nodes, node)
		}
	})
	slices.SortFunc(nodes, func(a, b store.Node) int { return cmp.Compare(a.ID, b.ID) })
	response := &weftv1.SelectNodesResponse{}
	for i, node := range nodes {
		if role := node.Labels[roleLabel]; hasLabels(node, request.GetLabels()) {
			response.Nodes = append(response.Nodes, &weftv1.SelectedNode{
				Name: node.Name, Up: !node.Down, Origin: i == 0, Compute: role != "relay" && role != "spare",
			})
		}
	}
	return response, nil
}

func hasLabels(node store.Node, labels map[string]string) bool {
	for key, want := range labels {
		if value, ok := node.Labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}
