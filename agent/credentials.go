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

// identify returns the node's credentials, and the loop that looks after them.
// The caller holds the state folder.
func identify(ctx context.Context, config Config) (*pki.Credentials, func(context.Context), error) {
	if config.CredentialsDir == "" {
		source := enrol.Config{
			Dir: filepath.Join(config.StateDir, joinedDir), Node: config.Node, TokenFile: config.TokenFile,
			Controllers: config.Controllers, Log: config.Log,
		}
		credentials, err := enrol.Obtain(ctx, source)
		return credentials, func(ctx context.Context) { enrol.Keep(ctx, source, credentials) }, err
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
	return credentials, func(ctx context.Context) { enrol.Watch(ctx, credentials, config.Log) }, nil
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
