package pki

import (
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
)

// ErrUntrusted marks a handshake that failed over the peer's certificate.
var ErrUntrusted = errors.New("untrusted certificate")

// ServerTLS returns a configuration that admits any identity of this fabric.
// The server learns which from [PeerIdentity].
func (c *Credentials) ServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion:     tls.VersionTLS13,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &c.current().cert, nil },
		// VerifyConnection checks the chain, as the roots can change.
		ClientAuth: tls.RequireAnyClientCert,
		// With no tickets, nothing follows the handshake, so a link can go on
		// in plaintext from there.
		SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := c.fellow(state, x509.ExtKeyUsageClientAuth)
			return err
		},
	}
}

// joinServerName is what a client that has only a [Pin] asks for.
const joinServerName = "join.weft.invalid"

// JoinableTLS is ServerTLS for a controller. It also admits a client with no
// certificate, and sends its root to one that knows only the root's [Pin].
func (c *Credentials) JoinableTLS() *tls.Config {
	config := c.ServerTLS()
	config.ClientAuth = tls.RequestClientCert
	verifyClient := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return nil
		}
		return verifyClient(state)
	}
	config.GetCertificate = func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		m := c.current()
		if hello.ServerName != joinServerName {
			return &m.cert, nil
		}
		root, err := m.anchor()
		if err != nil {
			return nil, err
		}
		cert := m.cert
		cert.Certificate = append(slices.Clip(cert.Certificate), root.Raw)
		return &cert, nil
	}
	return config
}

// ClientTLS returns a configuration that accepts a server of this fabric whose
// identity passes check.
func (c *Credentials) ClientTLS(check func(Identity) error) *tls.Config {
	return &tls.Config{
		MinVersion:           tls.VersionTLS13,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.current().cert, nil },
		InsecureSkipVerify:   true, //nolint:gosec // VerifyConnection checks the chain, and the URI in place of a host name.
		VerifyConnection: func(state tls.ConnectionState) error {
			id, err := c.fellow(state, x509.ExtKeyUsageServerAuth)
			if err != nil {
				return err
			}
			return check(id)
		},
	}
}

// fellow returns the identity of a peer that these credentials trust.
func (c *Credentials) fellow(state tls.ConnectionState, usage x509.ExtKeyUsage) (Identity, error) {
	id, err := vouched(state, c.identity.Fabric, c.current().pool, usage)
	if screen := c.screen.Load(); err == nil && screen != nil {
		err = (*screen)(id, Issued(state.PeerCertificates[0]))
	}
	return id, err
}

// vouched returns the peer's identity if roots vouch for it and it belongs to the
// fabric. One outside CA may sign for several.
func vouched(state tls.ConnectionState, fabric string, roots *x509.CertPool, usage x509.ExtKeyUsage) (Identity, error) {
	id, err := PeerIdentity(state)
	if err != nil {
		return Identity{}, fmt.Errorf("%w: %w", ErrUntrusted, err)
	}
	if id.Fabric != fabric {
		return Identity{}, fmt.Errorf("%w: the peer is %s, outside fabric %s: check its address and credentials", ErrUntrusted, id, fabric)
	}
	if _, err := verify(state.PeerCertificates, roots, usage); err != nil {
		return Identity{}, fmt.Errorf("%w: %s is not vouched for by this fabric's CA: %w", ErrUntrusted, id, err)
	}
	return id, nil
}

// verify returns the root that a chain, leaf first, leads to.
func verify(chain []*x509.Certificate, roots *x509.CertPool, usage x509.ExtKeyUsage) (*x509.Certificate, error) {
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, cert := range chain[1:] {
		options.Intermediates.AddCert(cert)
	}
	paths, err := chain[0].Verify(options)
	if err != nil {
		return nil, err
	}
	return paths[0][len(paths[0])-1], nil
}

// Pin is the SHA-256 of a certificate's public key.
type Pin [sha256.Size]byte

// PinOf returns the pin of a certificate's key.
func PinOf(cert *x509.Certificate) Pin { return sha256.Sum256(cert.RawSubjectPublicKeyInfo) }

// RootPin returns the pin of the root that vouches for the credentials.
func (c *Credentials) RootPin() (Pin, error) {
	root, err := c.current().anchor()
	if err != nil {
		return Pin{}, fmt.Errorf("%s in %q does not vouch for %s: %w", rootsFile, c.dir, certFile, err)
	}
	return PinOf(root), nil
}

// PinnedTLS returns a configuration that shows no certificate, and accepts only a
// controller of the fabric whose chain leads to the pinned root. The client must
// ask for joinServerName.
func PinnedTLS(fabric string, pin Pin) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		ServerName:         joinServerName,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection checks the chain against the pin.
		VerifyConnection: func(state tls.ConnectionState) error {
			// The first is the server's own, which cannot vouch for itself.
			issuers := state.PeerCertificates[1:]
			i := slices.IndexFunc(issuers, func(cert *x509.Certificate) bool { return PinOf(cert) == pin })
			if i < 0 {
				return fmt.Errorf("%w: the server's CA is not the one that the token pins: check --controller, or make a new token", ErrUntrusted)
			}
			roots := x509.NewCertPool()
			roots.AddCert(issuers[i])
			id, err := vouched(state, fabric, roots, x509.ExtKeyUsageServerAuth)
			if err != nil {
				return err
			}
			return HasRole(RoleController)(id)
		},
	}
}
