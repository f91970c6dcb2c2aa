package controller

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/pki"
)

const minCertificateLifetime = 3 * time.Second

// authority reads the CA at each use, so a replaced one needs no restart.
func (r *replica) authority() (*pki.Authority, error) {
	if r.config.AuthorityDir == "" {
		return nil, status.Error(codes.FailedPrecondition, "this controller has no CA key, so it cannot certify nodes: start every replica with --ca")
	}
	authority, err := r.config.loadAuthority()
	if err != nil {
		r.config.Log.Error("cannot certify nodes", "error", err)
		return nil, status.Error(codes.Unavailable, "the controller cannot use its CA: see its log")
	}
	return authority, nil
}

func (c Config) loadAuthority() (*pki.Authority, error) {
	authority, err := pki.LoadAuthority(c.AuthorityDir, c.Credentials.Identity().Fabric)
	if err != nil {
		return nil, err
	}
	return authority, authority.TrustedBy(c.Credentials)
}

func (c Config) certificateLifetime() time.Duration {
	return cmp.Or(c.CertificateLifetime, DefaultCertificateLifetime)
}

// checkAuthority finds at the start what would otherwise fail the first join.
func (c Config) checkAuthority() error {
	if c.certificateLifetime() < minCertificateLifetime {
		return fmt.Errorf("certificates would last %v, too short to renew: allow at least %v", c.CertificateLifetime, minCertificateLifetime)
	}
	if c.AuthorityDir == "" {
		return nil
	}
	_, err := c.loadAuthority()
	return err
}
