package controller

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/controller/internal/store"
	"github.com/weftfabric/weft/internal/apierror"
	"github.com/weftfabric/weft/internal/fabricconfig"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// maxDifferences bounds the lines of a response.
const maxDifferences = 2000

var (
	errChangeUnderWay = errors.New("another change is under way")
	errOutcomeUnknown = apierror.New(codes.Unavailable, "OUTCOME_UNKNOWN", "the controller lost track of the change, which may yet be enabled: see `weft config get`")
	errNoPrevious     = apierror.NotFound(apierror.Revision, previousKey, fabricconfig.ErrNoPrevious.Error())
)

// configService serves operators.
type configService struct {
	weftv1.UnimplementedConfigServiceServer
	*replica
}

func (s configService) GetConfig(ctx context.Context, request *weftv1.GetConfigRequest) (*weftv1.GetConfigResponse, error) {
	if err := s.catchUp(ctx); err != nil {
		return nil, err
	}
	var revision *fabricconfig.Revision
	s.store.Read(func(v *store.View) {
		if revision = policyOf(v).enabled; request.GetPrevious() {
			revision, _ = revisions.Get(v, previousKey)
		}
	})
	if revision == nil {
		return nil, errNoPrevious
	}
	return &weftv1.GetConfigResponse{Config: revision.Config()}, nil
}

// catchUp lets a caller see a change that it has just made through another replica.
func (r *replica) catchUp(ctx context.Context) error {
	if r.store.Term() == nil || r.store.CatchUp(ctx, changes, latestKey) != nil {
		return errNoEtcd
	}
	return nil
}

func (s configService) ChangeConfig(ctx context.Context, request *weftv1.ChangeConfigRequest) (*weftv1.ChangeConfigResponse, error) {
	action, target := nameChange(request)
	response, err := s.changeConfig(ctx, request, action+" "+target)
	err = configStatus(err, request)
	if !request.GetDryRun() && (err != nil || len(response.GetDifferences()) > 0) {
		s.audit(ctx, action, target, err)
	}
	return response, err
}

func nameChange(request *weftv1.ChangeConfigRequest) (action, target string) {
	switch change := request.GetChange().(type) {
	case *weftv1.ChangeConfigRequest_Rollback:
		return "config.rollback", "fabric"
	case *weftv1.ChangeConfigRequest_AddNode:
		action, target = "node.add", change.AddNode.GetName()
	case *weftv1.ChangeConfigRequest_RemoveNode:
		action, target = "node.remove", change.RemoveNode
	case *weftv1.ChangeConfigRequest_DisableNode:
		action, target = "node.disable", change.DisableNode
	case *weftv1.ChangeConfigRequest_EnableNode:
		action, target = "node.enable", change.EnableNode
	default:
		return "config.apply", "fabric"
	}
	return action, fmt.Sprintf("%.253s", target)
}

func (s configService) changeConfig(ctx context.Context, request *weftv1.ChangeConfigRequest, cause string) (*weftv1.ChangeConfigResponse, error) {
	who, err := caller(ctx)
	if err != nil {
		return nil, err
	}
	term := s.store.Term()
	if term == nil || s.catchUp(ctx) != nil {
		return nil, errNoEtcd
	}
	c := change{ID: max(rand.Uint64(), 1), Phase: phaseStage, Origin: replicaKey(term), Cause: cause + " by " + who.String()} //nolint:gosec // An id, not a secret.
	var plan fabricconfig.Plan
	for err = errChangeUnderWay; errors.Is(err, errChangeUnderWay); {
		if _, err = s.awaitPolicy(ctx, term, func(p policy) bool { return !p.change.underWay() }); err != nil {
			return nil, err
		}
		err = s.store.Update(ctx, func(tx *store.Txn) (err error) {
			plan, err = stage(tx, request, c)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	config := plan.Next.Config()
	response := &weftv1.ChangeConfigResponse{Revision: config.GetRevision(), Cookie: config.GetCookie(), Differences: plan.Differences}
	if more := len(plan.Differences) - maxDifferences; more > 0 {
		response.Differences = append(plan.Differences[:maxDifferences], fmt.Sprintf("and %d more", more))
	}
	if request.GetDryRun() || len(plan.Differences) == 0 {
		return response, nil
	}
	agents, err := s.outcome(ctx, term, c, config)
	if err != nil {
		return nil, err
	}
	response.Agents, response.Lagging = uint32(agents.Done), uint32(agents.Silent+agents.Refused)
	return response, nil
}

// stage plans a change and, unless it is a dry run or changes nothing, begins it.
func stage(tx *store.Txn, request *weftv1.ChangeConfigRequest, c change) (fabricconfig.Plan, error) {
	p := readPolicy(tx)
	if p.change.underWay() {
		return fabricconfig.Plan{}, errChangeUnderWay
	}
	fabric := fabricconfig.Fabric{Enabled: p.enabled, IDs: map[string]uint32{}, LastID: tx.LastNodeID(), Now: time.Now()}
	fabric.Previous, _ = revisions.Get(tx.View(), previousKey)
	for name, node := range tx.View().Nodes() {
		fabric.IDs[name] = node.ID
	}
	plan, err := fabric.Plan(request)
	if err == nil && !request.GetDryRun() && len(plan.Differences) > 0 {
		if name := request.GetRemoveNode(); name != "" {
			enrolments.Read(tx, name) // If a join comes first, the removal gets a later time.
		}
		p.change.Before = nil
		c.Before, c.Began = &p.change, fabric.Now
		tx.PutLastNodeID(plan.LastID)
		revisions.Put(tx, nextKey, plan.Next)
		changes.Put(tx, latestKey, c)
	}
	return plan, err
}

// outcome waits for the end of a change, and returns how agents took its last phase.
func (r *replica) outcome(ctx context.Context, term *store.Term, c change, config *weftv1.Configuration) (tally, error) {
	p, err := r.awaitPolicy(ctx, term, func(p policy) bool { return p.change.ID != c.ID || !p.change.underWay() })
	ended := p.change
	if ended.ID != c.ID && ended.Before != nil {
		ended = *ended.Before
	}
	switch {
	case err != nil || ended.ID != c.ID:
		return tally{}, errOutcomeUnknown
	case ended.Phase == phaseRolledBack:
		return tally{}, apierror.New(codes.FailedPrecondition, "ROLLED_BACK",
			fmt.Sprintf("revision %d was refused and rolled back, so nothing has changed: %s", config.GetRevision(), ended.Tally.refusals()))
	}
	return ended.Tally, nil
}

func (r *replica) awaitPolicy(ctx context.Context, term *store.Term, reached func(policy) bool) (p policy, err error) {
	for {
		var moved <-chan struct{}
		r.store.Read(func(v *store.View) { p, moved = policyOf(v), changes.Changed(v) })
		if reached(p) {
			return p, nil
		}
		select {
		case <-moved:
		case <-term.Done():
			return p, errNoEtcd
		case <-ctx.Done():
			return p, status.FromContextError(ctx.Err()).Err()
		}
	}
}

// changeStatus is for a transaction that fails with a status, or for etcd's sake.
func changeStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	return status.Error(codes.Unavailable, err.Error())
}

// configStatus is changeStatus for the errors of a plan too.
func configStatus(err error, request *weftv1.ChangeConfigRequest) error {
	problems, invalid := errors.AsType[fabricconfig.Problems](err)
	switch {
	case invalid:
		return apierror.New(codes.InvalidArgument, "INVALID_CONFIGURATION", problems.Error(),
			&weftv1.ConfigProblems{Problems: problems}, violationsOf(problems, request))
	case errors.Is(err, fabricconfig.ErrStale):
		return apierror.New(codes.Aborted, "STALE_REVISION", err.Error())
	case errors.Is(err, fabricconfig.ErrNoSuchNode):
		_, node := nameChange(request)
		return apierror.NotFound(apierror.Node, node, err.Error())
	case errors.Is(err, fabricconfig.ErrNoPrevious):
		return errNoPrevious
	default:
		return changeStatus(err)
	}
}

// violationsOf names the fields of a request that problems are in. Their paths lead
// through the configuration, which only an apply holds.
func violationsOf(problems fabricconfig.Problems, request *weftv1.ChangeConfigRequest) *errdetails.BadRequest {
	message := request.ProtoReflect()
	change := string(message.WhichOneof(message.Descriptor().Oneofs().ByName("change")).Name())
	bad := &errdetails.BadRequest{}
	for _, problem := range problems {
		field := change
		if request.GetApply() != nil {
			field = strings.Join(append([]string{change}, problem.GetPath()...), ".")
		}
		bad.FieldViolations = append(bad.FieldViolations, &errdetails.BadRequest_FieldViolation{Field: field, Description: problem.GetMessage()})
	}
	return bad
}
