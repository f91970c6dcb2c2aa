package agent

import (
	"context"

	"github.com/weftfabric/weft/agent/internal/host"
	"github.com/weftfabric/weft/internal/local"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func (f *fabric) JoinGroup(ctx context.Context, namespace, name string, join *local.Join) (*local.Roster, error) {
	m := join.Member
	response, err := f.uplink.JoinGroup(ctx, &weftv1.JoinGroupRequest{
		Namespace: namespace, Name: name, Size: join.Size, Rank: join.Rank,
		Member: &weftv1.GroupMember{Barrier: m.Barrier, Endpoint: m.Endpoint, Segment: m.Segment, SegmentSize: m.SegmentSize},
	})
	if err != nil {
		return nil, err
	}
	roster := &local.Roster{ID: response.GetId()}
	for _, m := range response.GetMembers() {
		roster.Members = append(roster.Members, local.Member{
			Node: m.GetNode(), Barrier: m.GetBarrier(), Endpoint: m.GetEndpoint(), Segment: m.GetSegment(), SegmentSize: m.GetSegmentSize(),
		})
	}
	return roster, nil
}

func (f *fabric) Nodes(ctx context.Context, labels map[string]string) ([]host.Node, error) {
	selected, err := f.uplink.SelectNodes(ctx, labels)
	var nodes []host.Node
	for _, n := range selected {
		node := host.Node{Name: n.GetName()}
		if n.GetUp() {
			node.Traits |= local.Up
		}
		if n.GetOrigin() {
			node.Traits |= local.Origin
		}
		if n.GetCompute() {
			node.Traits |= local.Compute
		}
		nodes = append(nodes, node)
	}
	return nodes, err
}
