package enrol

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/names"
	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/textfile"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// lookEvery is how soon an agent notices that it has to join again.
const lookEvery = time.Second

// Account joins with a Kubernetes service-account token. The kubelet keeps that
// fresh, so the node joins again where another would renew or give up.
type Account struct {
	// Dir holds the credentials that the controller gave.
	Dir string
	// Node is the name of the Kubernetes node.
	Node string
	// TokenFile and RootsFile are read at each use.
	TokenFile, RootsFile string
	Controllers          []string
	Log                  *slog.Logger
}

// Agent is what [Account.Keep] needs of a running agent.
type Agent struct {
	// ShutOut reports whether a controller has turned the node away.
	ShutOut func() bool
	// Redial makes the agent show the controllers its present certificate.
	Redial func() error
}

// Obtain returns the credentials in Dir if they are this node's, from this CA.
// Otherwise it joins, however long a controller is away or refuses.
func (a Account) Obtain(ctx context.Context) (*pki.Credentials, error) {
	if err := names.Check("node", a.Node); err != nil {
		return nil, fmt.Errorf("give --node the name of the Kubernetes node: %w", err)
	}
	roots, _, err := a.read()
	if err != nil {
		return nil, err
	}
	if held, err := pki.Load(a.Dir); err == nil && held.Identity().Name == a.Node && roots.VouchFor(held) == nil {
		return held, nil
	}
	if _, err := a.joinPatiently(ctx); err != nil {
		return nil, err
	}
	return pki.Load(a.Dir)
}

// Keep looks after the credentials that Obtain returned, until ctx ends. It begins
// with a join, which changes nothing unless the controllers have forgotten the node.
func (a Account) Keep(ctx context.Context, held *pki.Credentials, agent Agent) error {
	for {
		before := held.Certificate()
		id, err := a.joinPatiently(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		case id != held.Identity():
			return fmt.Errorf("this node was %s, and has joined as %s: start the agent again", held.Identity(), id)
		}
		held.Reload()
		if !pki.Issued(held.Certificate()).Equal(pki.Issued(before)) {
			if err := agent.Redial(); err != nil && ctx.Err() == nil {
				return err
			}
		}
		// A join may not cure what shut the node out, so it is not repeated at once.
		for pause := mostJoinPause; ; pause = lookEvery {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(pause):
			}
			if agent.ShutOut() || a.stale(held) {
				break
			}
		}
	}
}

// stale reports whether the certificate is due for renewal, or its CA was replaced.
func (a Account) stale(held *pki.Credentials) bool {
	roots, err := pki.LoadRoots(a.RootsFile)
	return time.Now().After(pki.RenewalTime(held.Certificate())) || err == nil && roots.VouchFor(held) != nil
}

func (a Account) read() (pki.Roots, string, error) {
	roots, err := pki.LoadRoots(a.RootsFile)
	if err != nil {
		return roots, "", fmt.Errorf("give --controller-ca the certificate of the fabric's CA: %w", err)
	}
	token, err := textfile.Read(a.TokenFile)
	if err != nil {
		return roots, "", fmt.Errorf("read --service-account-token-file: %w", err)
	}
	return roots, strings.TrimSpace(string(token)), nil
}

// joinPatiently fails only for what is wrong on this host.
func (a Account) joinPatiently(ctx context.Context) (pki.Identity, error) {
	warnings := rate.Sometimes{First: 3, Interval: 15 * time.Second}
	return backoff.Retry(ctx,
		func() (pki.Identity, error) {
			id, err := a.join(ctx)
			if _, isStatus := status.FromError(err); !isStatus {
				err = backoff.Permanent(err)
			}
			return id, err
		},
		backoff.WithBackOff(joinPauses()), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) {
			warnings.Do(func() { a.Log.Warn("not joined yet; trying again", "error", err) })
		}))
}

func (a Account) join(ctx context.Context) (pki.Identity, error) {
	id := pki.Identity{Role: pki.RoleNode, Name: a.Node}
	roots, token, err := a.read()
	if err != nil {
		return id, err
	}
	answer, err := callJoin(ctx, a.Dir, a.Controllers, roots.ClientTLS(), &weftv1.JoinRequest{
		Kind: weftv1.JoinKind_JOIN_KIND_SERVICE_ACCOUNT, Credential: token, Node: a.Node,
	})
	if err != nil {
		return id, err
	}
	if id.Fabric, err = pki.FabricOf(answer.GetChain()); err != nil {
		return id, errors.Join(errors.New("the controller's certificate for this node will not do"), err)
	}
	a.Log.Info("joined", "node", a.Node, "fabric", id.Fabric)
	return id, pki.Install(a.Dir, id, answer.GetChain(), answer.GetRoots())
}
