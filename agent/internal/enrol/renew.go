package enrol

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"

	"github.com/weftfabric/weft/internal/pki"
	"github.com/weftfabric/weft/internal/replicas"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// The certificate is looked at many times in its life, within these bounds. A
// timer for the whole wait would miss a step of the clock.
const (
	leastPause = 200 * time.Millisecond
	mostPause  = time.Minute
)

// Keep renews the credentials that Obtain returned, until ctx ends. Connections
// that are open stay as they are. If the certificate expires all the same, Keep
// joins again as soon as the token file allows.
func Keep(ctx context.Context, c Config, held *pki.Credentials) {
	c.Node = held.Identity().Name
	warnings, alarms := rate.Sometimes{Interval: time.Minute}, rate.Sometimes{Interval: time.Minute}
	for {
		cert := held.Certificate()
		due := pki.RenewalTime(cert)
		pause := min(max(cert.NotAfter.Sub(due)/16, leastPause), mostPause)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause/2 + rand.N(pause)): //nolint:gosec // Jitter.
		}
		if expired := held.CheckExpiry(); expired != nil {
			if err := c.rejoin(ctx, held); err != nil {
				alarms.Do(func() {
					c.Log.Error("existing sessions go on, but no new link can be made", "error", c.withRemedy(expired), "join", err)
				})
			}
		} else if time.Now().After(due) {
			if err := c.renew(ctx, held); err != nil && ctx.Err() == nil {
				warnings.Do(func() {
					c.Log.Warn("the certificate was not renewed; trying again", "expires", cert.NotAfter, "error", err)
				})
			}
		}
	}
}

func (c Config) rejoin(ctx context.Context, held *pki.Credentials) error {
	if c.TokenFile == "" {
		return errors.New("there is no --token-file: restart the agent with one")
	}
	defer held.Reload()
	return c.join(ctx)
}

// renew has a connection of its own, as the controller judges the certificate
// that a connection was made with.
func (c Config) renew(ctx context.Context, held *pki.Credentials) error {
	request, err := pki.NewRequest(c.Dir)
	if err != nil {
		return err
	}
	conn, err := replicas.Dial(c.Controllers, held.ClientTLS(pki.HasRole(pki.RoleController)))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err := weftv1.NewIdentityServiceClient(conn).Renew(ctx, &weftv1.RenewRequest{CertificateRequest: request})
	if err != nil {
		return err
	}
	defer held.Reload()
	return pki.Install(c.Dir, held.Identity(), answer.GetChain(), answer.GetRoots())
}

// Watch says, until ctx ends, when credentials that somebody else renews expire.
func Watch(ctx context.Context, held *pki.Credentials, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(mostPause):
		}
		if err := held.CheckExpiry(); err != nil {
			log.Error("existing sessions go on, but no new link can be made: replace the files, which needs no restart", "error", err)
		}
	}
}
