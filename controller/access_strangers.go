package controller

import (
	"context"
	"hash/maphash"
	"sync"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	// Source addresses are hashed into joinBuckets, each with this allowance, so
	// that memory is bounded and one address cannot use up everybody's.
	joinBuckets    = 64
	joinsPerSecond = 10
	joinBurst      = 40
)

// guard is a replica's defence against callers that it refuses or paces. The zero
// value is ready.
type guard struct {
	strangers, known damper
	signIns          signInPace

	once  sync.Once
	seed  maphash.Seed
	joins [joinBuckets]*rate.Limiter
}

func (g *guard) allowJoin(host string) bool {
	g.once.Do(func() {
		g.seed = maphash.MakeSeed()
		for i := range g.joins {
			g.joins[i] = rate.NewLimiter(joinsPerSecond, joinBurst)
		}
	})
	return g.joins[maphash.String(g.seed, host)%joinBuckets].Allow()
}

// screenStrangers runs before a call gets a goroutine or its body is read, and
// must not block. It limits joins, and refuses a stranger everything else.
func (r *replica) screenStrangers(ctx context.Context, info *tap.Info) (context.Context, error) {
	if info.FullMethodName != weftv1.IdentityService_Join_FullMethodName {
		_, err := caller(ctx)
		if err != nil {
			r.audit(ctx, "call", "", status.Errorf(codes.Unauthenticated, "no certificate for %s", info.FullMethodName))
		}
		return ctx, err
	}
	if p, ok := peer.FromContext(ctx); ok && r.guard.allowJoin(hostOf(p.Addr)) {
		return ctx, nil
	}
	err := status.Errorf(codes.ResourceExhausted, "over %d joins a second from this address: try again shortly", joinsPerSecond)
	r.audit(ctx, actionJoin, "", err)
	return ctx, err
}
