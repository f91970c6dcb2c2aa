package agent

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/weftfabric/weft/agent/internal/enrol"
	"github.com/weftfabric/weft/agent/internal/membership"
	"github.com/weftfabric/weft/internal/pki"
)

// joinedDir is where, in the state folder, a node that joined keeps its credentials.
const joinedDir = "identity"

// A keeper looks after the node's credentials until ctx ends.
type keeper func(ctx context.Context, agent enrol.Agent) error

// identify returns the node's credentials, and the loop that looks after them.
// The caller holds the state folder.
func identify(ctx context.Context, config Config) (*pki.Credentials, keeper, error) {
	if config.ServiceAccountTokenFile+config.ControllerCAFile != "" {
		return identifyByAccount(ctx, config)
	}
	if config.CredentialsDir == "" {
		source := enrol.Config{
			Dir: filepath.Join(config.StateDir, joinedDir), Node: config.Node, TokenFile: config.TokenFile,
			Controllers: config.Controllers, Log: config.Log,
		}
		credentials, err := enrol.Obtain(ctx, source)
		return credentials, func(ctx context.Context, _ enrol.Agent) error { enrol.Keep(ctx, source, credentials); return nil }, err
	}
	if config.TokenFile != "" {
		return nil, nil, errors.New("the agent has both --credentials and --token-file: give one (check WEFT_CREDENTIALS too)")
	}
	credentials, err := pki.Load(config.CredentialsDir)
	if err != nil {
		return nil, nil, err
	}
	if err := credentials.CheckExpiry(); err != nil {
		return nil, nil, fmt.Errorf("%w: issue a new one", err)
	}
	return credentials, func(ctx context.Context, _ enrol.Agent) error { enrol.Watch(ctx, credentials, config.Log); return nil }, nil
}

func identifyByAccount(ctx context.Context, config Config) (*pki.Credentials, keeper, error) {
	switch {
	case config.ServiceAccountTokenFile == "" || config.ControllerCAFile == "":
		return nil, nil, errors.New("--service-account-token-file and --controller-ca go together: give both")
	case config.CredentialsDir+config.TokenFile != "":
		return nil, nil, errors.New("the agent has --service-account-token-file as well as --credentials or --token-file: give one")
	}
	account := enrol.Account{
		Dir: filepath.Join(config.StateDir, joinedDir), Node: config.Node, TokenFile: config.ServiceAccountTokenFile,
		RootsFile: config.ControllerCAFile, Controllers: config.Controllers, Log: config.Log,
	}
	credentials, err := account.Obtain(ctx)
	return credentials, func(ctx context.Context, agent enrol.Agent) error { return account.Keep(ctx, credentials, agent) }, err
}

// screenVoid refuses a certificate from before the removal of a node whose name is
// in use again. One that is still shut out gets further, to be told why.
func screenVoid(members *membership.Membership) pki.Screen {
	return func(peer pki.Identity, issued time.Time) error {
		if peer.Role == pki.RoleNode && members.Admit(peer.Name) == nil {
			return members.AdmitIssued(peer.Name, issued)
		}
		return nil
	}
}
