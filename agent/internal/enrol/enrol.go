// Package enrol gets a node its certificate from a controller, and renews it.
package enrol

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/names"
	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/replicas"
	"github.com/weftfabric/weft/internal/textfile"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

const (
	callTimeout   = 8 * time.Second
	mostJoinPause = 5 * time.Second
	// startTimeout is how long an agent with a certificate puts off its start to
	// hear whether that is void.
	startTimeout = 2 * time.Second
	// refusalsBelieved is above one, as a replica may have yet to hear of a token.
	refusalsBelieved = 3
)

// Config says where a node's credentials come from.
type Config struct {
	// Dir holds the credentials that the controller gave.
	Dir string
	// Node is the name to ask for if Dir has none. Empty means the host's.
	Node string
	// TokenFile may be empty once the node has joined. It is read at each use.
	TokenFile   string
	Controllers []string
	Log         *slog.Logger
}

// Obtain returns the credentials in Dir, and joins first if there are none that a
// controller would accept. Only then does it wait for one.
func Obtain(ctx context.Context, c Config) (*pki.Credentials, error) {
	held, err := pki.Load(c.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && c.TokenFile == "":
		return nil, errors.New("this agent has no certificate: give --token-file a token from `weft token create`, or --credentials a node's folder")
	case errors.Is(err, fs.ErrNotExist):
		host, _ := os.Hostname()
		c.Node = cmp.Or(c.Node, host)
	case err != nil:
		return nil, err
	default:
		c.Node = held.Identity().Name
		if err = c.checkHeld(ctx, held); err == nil {
			return held, nil
		}
		if c.TokenFile == "" {
			return nil, c.withRemedy(err)
		}
		c.Log.Warn("joining again", "cause", err)
	}
	if err := c.joinPatiently(ctx); err != nil {
		return nil, err
	}
	return pki.Load(c.Dir)
}

// checkHeld fails if the certificate is known to be of no more use.
func (c Config) checkHeld(ctx context.Context, held *pki.Credentials) error {
	if err := held.CheckExpiry(); err != nil || c.TokenFile == "" {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := c.renew(ctx, held); status.Code(err) == codes.PermissionDenied {
		return err
	}
	return nil
}

func (c Config) withRemedy(err error) error {
	return fmt.Errorf("%w: put a token from `weft token create --node %s` in the agent's --token-file", err, c.Node)
}

func (c Config) joinPatiently(ctx context.Context) error {
	refusals, logged := 0, ""
	attempt := func() (struct{}, error) {
		err := c.join(ctx)
		refusal, isStatus := status.FromError(err)
		switch refusal.Code() {
		case codes.OK, codes.Unavailable, codes.DeadlineExceeded, codes.ResourceExhausted:
			return struct{}{}, err
		default:
			if refusals++; isStatus && refusals < refusalsBelieved {
				return struct{}{}, err
			}
			return struct{}{}, backoff.Permanent(fmt.Errorf("join as node %s: %s", c.Node, refusal.Message()))
		}
	}
	_, err := backoff.Retry(ctx, attempt,
		backoff.WithBackOff(joinPauses()),
		backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			if err.Error() != logged {
				logged = err.Error()
				c.Log.Warn("not joined yet; trying again", "error", err)
			}
		}))
	return err
}

// join returns a gRPC status if the call failed, and another error if this host did.
func (c Config) join(ctx context.Context) error {
	if err := names.Check("node", c.Node); err != nil {
		return err
	}
	text, err := textfile.Read(c.TokenFile)
	if err != nil {
		return fmt.Errorf("read --token-file: %w", err)
	}
	token, err := pki.ParseToken(string(text))
	if err != nil {
		return fmt.Errorf("%s: %w", c.TokenFile, err)
	}
	answer, err := callJoin(ctx, c.Dir, c.Controllers, pki.PinnedTLS(token.Fabric, token.Root), &weftv1.JoinRequest{
		Kind: weftv1.JoinKind_JOIN_KIND_TOKEN, Credential: token.Text(), Node: c.Node,
	})
	if err != nil {
		return err
	}
	c.Log.Info("joined", "node", c.Node, "fabric", token.Fabric, "token", token.ID)
	return pki.Install(c.Dir, pki.Identity{Fabric: token.Fabric, Role: pki.RoleNode, Name: c.Node}, answer.GetChain(), answer.GetRoots())
}

// callJoin completes a request with the key in dir, and sends it.
func callJoin(ctx context.Context, dir string, controllers []string, trust *tls.Config, request *weftv1.JoinRequest) (_ *weftv1.JoinResponse, err error) {
	if request.CertificateRequest, err = pki.NewRequest(dir); err != nil {
		return nil, err
	}
	conn, err := replicas.Dial(controllers, trust)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return weftv1.NewIdentityServiceClient(conn).Join(ctx, request)
}

// joinPauses are jittered, so that a crowd which a controller turned away spreads out.
func joinPauses() backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: mostJoinPause}
}
