package controller

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/version"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// A survey is reused for surveyReuse times as long as it took. So a small fabric's
// status is always fresh, and many callers cost a large one no more than one does.
const (
	surveyReuse  = 20
	maxSurveyAge = 3 * time.Second
)

// statusService tells operators how the whole fabric is.
type statusService struct {
	weftv1.UnimplementedStatusServiceServer
	*replica

	mu      sync.Mutex
	latest  *survey
	expires time.Time
}

func (s *statusService) GetStatus(ctx context.Context, _ *weftv1.GetStatusRequest) (*weftv1.GetStatusResponse, error) {
	who, err := caller(ctx)
	if err != nil {
		return nil, err
	}
	found := s.survey()
	response := &weftv1.GetStatusResponse{
		Fabric: who.Fabric, Version: version.String(), Time: timestamppb.Now(), Caller: who.Name, Role: string(who.Role),
		Health: weftv1.Severity_SEVERITY_OK, Counts: found.counts, Rollout: found.rollout,
		Problems: found.problems, ProblemsOmitted: found.omitted,
	}
	if len(found.problems) > 0 {
		response.Health = found.problems[0].GetSeverity()
	}
	return response, nil
}

// survey returns a recent one, which must not be changed.
func (s *statusService) survey() *survey {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now := time.Now(); now.After(s.expires) {
		inStep := s.store.Term() != nil
		s.store.Read(func(v *store.View) { s.latest = surveyFabric(v, inStep, now) })
		s.expires = time.Now().Add(min(surveyReuse*time.Since(now), maxSurveyAge))
	}
	return s.latest
}

func rolloutOf(p policy) *weftv1.Rollout {
	enabled, tally := p.enabled.Config().GetRevision(), p.change.Tally
	rollout := &weftv1.Rollout{
		EnabledRevision: enabled, Revision: p.next.Config().GetRevision(), Phase: p.change.Phase,
		Agents: uint32(tally.Done), Lagging: uint32(tally.Silent + tally.Refused),
	}
	if p.change.Phase == phaseRolledBack {
		rollout.Revision, rollout.Reason = enabled+1, tally.refusals()
	}
	return rollout
}

// refusals says in words why agents refused.
func (t *tally) refusals() string {
	text := strings.Join(t.Reasons, "; ")
	if more := t.Refused - len(t.Reasons); more > 0 {
		text += fmt.Sprintf("; and %d more", more)
	}
	return text
}
