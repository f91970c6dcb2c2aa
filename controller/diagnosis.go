package controller

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/internal/store"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// sweepPatience allows for a sweep that was running, and then a whole one.
	sweepPatience = 8 * time.Second
	latestSweep   = "latest"
)

// sweeps counts, under latestSweep, the sweeps that operators have asked for.
var sweeps = store.JSONTable[uint64]("sweeps")

// diagnosisService serves operators with what the agents' probes have found.
type diagnosisService struct {
	weftv1.UnimplementedDiagnosisServiceServer
	*replica
}

// findingsOf returns nil unless the node is up and this incarnation has reported.
func findingsOf(v *store.View, name string) *weftv1.ProbeRequest {
	found, _ := findings.Get(v, name)
	if node, ok := v.Node(name); !ok || node.Down || node.Incarnation != found.GetIncarnation() {
		return nil
	}
	return found
}

func (s diagnosisService) ListPaths(_ context.Context, request *weftv1.ListPathsRequest) (*weftv1.ListPathsResponse, error) {
	firstNode, after, _ := strings.Cut(request.GetPageToken(), "/")
	response := &weftv1.ListPathsResponse{}
	s.store.Read(func(v *store.View) {
		response.Paths, response.NextPageToken = listPage(request.GetPageSize(), func(yield func(string, *weftv1.PathStatus) bool) {
			for _, name := range sortedFrom(findings.All(v), firstNode) {
				paths := slices.SortedFunc(slices.Values(findingsOf(v, name).GetPaths()), func(a, b *weftv1.PathStatus) int {
					return strings.Compare(pathKey(a), pathKey(b))
				})
				for _, path := range paths {
					wanted := slices.Contains([]string{"", name, path.GetTo()}, request.GetNode())
					if key := pathKey(path); wanted && (name > firstNode || key > after) && !yield(name+"/"+key, path) {
						return
					}
				}
			}
		})
	})
	return response, nil
}

func (s diagnosisService) Sweep(ctx context.Context, _ *weftv1.SweepRequest) (*weftv1.SweepResponse, error) {
	term := s.store.Term()
	if term == nil {
		return nil, errNoEtcd
	}
	var sweep uint64
	err := s.store.Update(ctx, func(tx *store.Txn) error {
		last, _ := sweeps.Read(tx, latestSweep)
		sweep = last + 1
		sweeps.Put(tx, latestSweep, sweep)
		return nil
	})
	if err != nil {
		return nil, streamError(term, err)
	}
	// Polling costs less than a look at every node for each node's report.
	for deadline := time.Now().Add(sweepPatience); ; {
		select {
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		case <-term.Done():
			return nil, errNoEtcd
		case <-time.After(tendEvery):
		}
		if response := s.sweepProgress(sweep); len(response.GetSilent()) == 0 || time.Now().After(deadline) {
			slices.Sort(response.GetSilent())
			slices.Sort(response.GetDown())
			return response, nil
		}
	}
}

func (s diagnosisService) sweepProgress(sweep uint64) *weftv1.SweepResponse {
	response := &weftv1.SweepResponse{}
	s.store.Read(func(v *store.View) {
		policy := policyOf(v)
		for name, node := range v.Nodes() {
			switch {
			case policy.admit(name) != nil:
			case node.Down:
				response.Down = append(response.Down, name)
			case findingsOf(v, name).GetSweep() < sweep:
				response.Silent = append(response.Silent, name)
			default:
				response.Swept++
			}
		}
	})
	return response
}
