package pki

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
)

// The files of a credentials folder, named as in a Kubernetes TLS secret.
const (
	rootsFile = "ca.crt"
	certFile  = "tls.crt"
	keyFile   = "tls.key"
)

// Credentials are one party's certificate and key, and the roots it trusts.
type Credentials struct {
	identity Identity
	cert     tls.Certificate
	roots    *x509.CertPool
}

// Load reads ca.crt, tls.crt and tls.key from dir.
func Load(dir string) (*Credentials, error) {
	c, err := load(dir)
	if err != nil {
		return nil, fmt.Errorf("load credentials from %q (the folder needs %s, %s and %s from one CA): %w", dir, rootsFile, certFile, keyFile, err)
	}
	return c, nil
}

func load(dir string) (*Credentials, error) {
	cert, err := tls.LoadX509KeyPair(filepath.Join(dir, certFile), filepath.Join(dir, keyFile))
	if err != nil {
		return nil, err
	}
	rootsPEM, err := os.ReadFile(filepath.Join(dir, rootsFile))
	if err != nil {
		return nil, err
	}
	c := &Credentials{cert: cert, roots: x509.NewCertPool()}
	if !c.roots.AppendCertsFromPEM(rootsPEM) {
		return nil, fmt.Errorf("%s holds no PEM certificate", rootsFile)
	}
	c.identity, err = identityOf(cert.Leaf)
	return c, err
}

// Identity returns whom the credentials name.
func (c *Credentials) Identity() Identity { return c.identity }

// ServerTLS returns a configuration that admits any identity of this fabric.
// The server learns which from [PeerIdentity].
func (c *Credentials) ServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{c.cert},
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    c.roots,
		// With no tickets, nothing follows the handshake, so a link can go on
		// in plaintext from there.
		SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			_, err := c.fellow(state)
			return err
		},
	}
}

// ClientTLS returns a configuration that accepts a server of this fabric whose
// identity passes check.
func (c *Credentials) ClientTLS(check func(Identity) error) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		Certificates:       []tls.Certificate{c.cert},
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection checks the chain, and the URI in place of a host name.
		VerifyConnection: func(state tls.ConnectionState) error {
			id, err := c.fellow(state)
			if err != nil {
				return err
			}
			options := x509.VerifyOptions{Roots: c.roots, Intermediates: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(cert)
			}
			if _, err := state.PeerCertificates[0].Verify(options); err != nil {
				return fmt.Errorf("%s is not vouched for by this fabric's CA: %w", id, err)
			}
			return check(id)
		},
	}
}

// fellow returns the peer's identity if it belongs to the same fabric. One
// outside CA may sign for several.
func (c *Credentials) fellow(state tls.ConnectionState) (Identity, error) {
	id, err := PeerIdentity(state)
	if err == nil && id.Fabric != c.identity.Fabric {
		return Identity{}, fmt.Errorf("the peer is %s, outside fabric %s: check its address and credentials", id, c.identity.Fabric)
	}
	return id, err
}
