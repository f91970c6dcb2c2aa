package pki

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/weftfabric/weft/internal/textfile"
)

// Roots are the CAs by which a node with no certificate knows a controller.
type Roots struct{ pool *x509.CertPool }

// LoadRoots reads a file of PEM certificates.
func LoadRoots(path string) (Roots, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return Roots{}, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return Roots{}, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return Roots{pool}, nil
}

// VouchFor fails unless the certificate of c is valid, and leads to one of the roots.
func (r Roots) VouchFor(c *Credentials) error {
	chain, err := x509.ParseCertificates(slices.Concat(c.current().cert.Certificate...))
	if err == nil {
		_, err = verify(chain, r.pool, x509.ExtKeyUsageAny)
	}
	return err
}

// ClientTLS returns a configuration that shows no certificate, and accepts a
// controller, of any fabric, that the roots vouch for.
func (r Roots) ClientTLS() *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection checks the chain, and the URI in place of a host name.
		VerifyConnection: func(state tls.ConnectionState) error {
			id, err := PeerIdentity(state)
			if err == nil {
				_, err = vouched(state, id.Fabric, r.pool, x509.ExtKeyUsageServerAuth)
			}
			if err != nil {
				return fmt.Errorf("check --controller and --controller-ca: %w", err)
			}
			return HasRole(RoleController)(id)
		},
	}
}

// FabricOf returns the fabric that the first certificate of a PEM chain names.
func FabricOf(chain []byte) (string, error) {
	block, _ := pem.Decode(chain)
	if block == nil {
		return "", errors.New("the chain holds no PEM certificate")
	}
	cert, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return "", err
	}
	id, err := identityOf(cert)
	return id.Fabric, err
}
