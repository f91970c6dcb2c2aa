package management

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/dataplane/fault"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// maxSuspects is the protocol's bound on verdicts.
	maxSuspects = 64
	// A suspect has hearingTime to answer, connecting included, and is asked again
	// after hearingPause.
	hearingTime  = (1 + queryRetries) * queryTimeout
	hearingPause = 500 * time.Millisecond
)

// A hearing probes one suspect until it is stopped.
type hearing struct {
	suspect *weftv1.ProbeTarget
	cancel  context.CancelFunc
	done    chan struct{}
}

// hear returns a hearing for each suspect, keeping those that go on and
// stopping the rest.
func (s *Service) hear(ctx context.Context, running []hearing, suspects []*weftv1.ProbeTarget) (now []hearing) {
	suspects = slices.Clone(suspects[:min(len(suspects), maxSuspects)])
	for _, h := range running {
		if i := slices.IndexFunc(suspects, func(t *weftv1.ProbeTarget) bool { return proto.Equal(t, h.suspect) }); i >= 0 {
			now, suspects = append(now, h), slices.Delete(suspects, i, i+1)
		} else {
			h.cancel()
			<-h.done
		}
	}
	for _, suspect := range suspects {
		ctx, cancel := context.WithCancel(ctx)
		h := hearing{suspect, cancel, make(chan struct{})}
		now = append(now, h)
		go func() {
			defer close(h.done)
			s.witness(ctx, suspect)
		}()
	}
	return now
}

func (s *Service) witness(ctx context.Context, suspect *weftv1.ProbeTarget) {
	node := suspect.GetNode()
	defer s.findings.setVerdict(node, nil)
	for {
		// A suspect that cannot be dialled may have dialled this node.
		heard := s.answers(ctx, suspect) || s.agent.Linked(node)
		if ctx.Err() != nil {
			return
		}
		s.findings.setVerdict(node, &weftv1.Verdict{Node: node, Absence: suspect.GetAbsence(), Heard: heard})
		select {
		case <-ctx.Done():
			return
		case <-time.After(hearingPause):
		}
	}
}

// answers reports whether the suspect's own incarnation answers on any path.
func (s *Service) answers(ctx context.Context, suspect *weftv1.ProbeTarget) bool {
	ctx, cancel := context.WithTimeout(ctx, hearingTime)
	defer cancel()
	paths := append(directPaths(suspect.GetNode(), suspect.GetAddresses()), s.relayedPaths(suspect.GetNode())...)
	found, _ := first(ctx, paths, func(ctx context.Context, path Path) finding {
		var information weftv1.NodeInformation
		err := ask(ctx, s.information, path, nil, &information)
		if err == nil && information.GetIncarnation() != suspect.GetIncarnation() {
			err = fault.New(fault.Stale, "another incarnation answers")
		}
		return finding{path: path, err: err}
	})
	return found != nil
}
