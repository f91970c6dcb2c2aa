package pki

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/weftfabric/weft/internal/names"
)

const (
	authorityKeyFile  = "ca.key"
	authorityLifetime = 10 * 365 * 24 * time.Hour
	leafLifetime      = 365 * 24 * time.Hour
	// clockSkew backdates certificates for hosts whose clocks are behind.
	clockSkew = time.Hour
	// joinedUnit is the organizational unit of a certificate that came of a join.
	joinedUnit = "joined"
)

// Authority is a fabric's certificate authority: a root, or an intermediate whose
// ca.crt goes on with its issuers.
type Authority struct {
	fabric string
	pair   tls.Certificate
}

// OpenAuthority opens the CA in dir (ca.crt and ca.key), and creates it first
// if dir holds none.
func OpenAuthority(dir, fabric string) (*Authority, error) {
	if err := names.Check("fabric", fabric); err != nil {
		return nil, err
	}
	if lacks(dir, rootsFile) && lacks(dir, certFile) {
		if err := createAuthority(dir, fabric); err != nil {
			return nil, fmt.Errorf("create a CA in %q: %w", dir, err)
		}
	}
	return LoadAuthority(dir, fabric)
}

func lacks(dir, file string) bool {
	_, err := os.Stat(filepath.Join(dir, file))
	return errors.Is(err, fs.ErrNotExist)
}

func createAuthority(dir, fabric string) error {
	key, err := newKey(filepath.Join(dir, authorityKeyFile))
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Weft CA", Organization: []string{fabric}},
		NotBefore:             time.Now().Add(-clockSkew),
		NotAfter:              time.Now().Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(dir, rootsFile), certificatePEM(der), 0o644)
}

// LoadAuthority opens the CA in dir, which must be there: as ca.crt and ca.key, or
// as the tls.crt and tls.key of a Kubernetes TLS secret.
func LoadAuthority(dir, fabric string) (*Authority, error) {
	cert, key := rootsFile, authorityKeyFile
	if lacks(dir, key) {
		cert, key = certFile, keyFile
	}
	pair, err := LoadKeyPair(filepath.Join(dir, cert), filepath.Join(dir, key))
	if err == nil && !pair.Leaf.IsCA {
		err = errors.New("the first certificate is not a CA's")
	}
	if err != nil {
		return nil, fmt.Errorf("open the CA in %q (the folder needs %s and %s, or %s and %s): %w", dir, rootsFile, authorityKeyFile, certFile, keyFile, err)
	}
	return &Authority{fabric: fabric, pair: pair}, nil
}

// TrustedBy fails unless the holder of c would accept what the authority signs.
func (a *Authority) TrustedBy(c *Credentials) error {
	chain, err := x509.ParseCertificates(slices.Concat(a.pair.Certificate...))
	if err == nil {
		_, err = verify(chain, c.current().pool, x509.ExtKeyUsageAny)
	}
	if err != nil {
		return fmt.Errorf("%s in %q does not vouch for the signing CA (add its root there): %w", rootsFile, c.dir, err)
	}
	return nil
}

// Issue writes new credentials into dir, replacing any that are there. hosts are
// DNS names and IP addresses, for clients such as curl that check one.
func (a *Authority) Issue(dir string, role Role, name string, hosts ...string) error {
	id := Identity{Fabric: a.fabric, Role: role, Name: name}
	if err := id.check(); err != nil {
		return err
	}
	if err := a.issue(dir, id, hosts); err != nil {
		return fmt.Errorf("issue credentials for %s into %q: %w", id, dir, err)
	}
	return nil
}

func (a *Authority) issue(dir string, id Identity, hosts []string) error {
	template := leafTemplate(id, time.Now(), leafLifetime)
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else if err := names.Check("host", host); err != nil {
			return err
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	// The key is stored first, so a certificate on disk never lacks one.
	key, err := newKey(filepath.Join(dir, keyFile))
	if err != nil {
		return err
	}
	chain, err := a.sign(template, &key.PublicKey)
	if err != nil {
		return err
	}
	if err := writeFile(filepath.Join(dir, certFile), chain, 0o644); err != nil {
		return err
	}
	return writeFile(filepath.Join(dir, rootsFile), a.root(), 0o644)
}

// root returns, in PEM, the last certificate of the authority's chain.
func (a *Authority) root() []byte {
	return certificatePEM(a.pair.Certificate[len(a.pair.Certificate)-1])
}

// SignNode returns, in PEM, the chain of a [Renewable] certificate for a node.
func (a *Authority) SignNode(name string, request Request, issued time.Time, lifetime time.Duration) ([]byte, error) {
	id := Identity{Fabric: a.fabric, Role: RoleNode, Name: name}
	if err := id.check(); err != nil {
		return nil, err
	}
	template := leafTemplate(id, issued, lifetime)
	template.Subject.OrganizationalUnit = []string{joinedUnit}
	return a.sign(template, request.key)
}

// Renewable reports whether a controller issued the certificate, and so may
// issue its successor.
func Renewable(cert *x509.Certificate) bool {
	return slices.Contains(cert.Subject.OrganizationalUnit, joinedUnit)
}

// Issued returns when a certificate's holder was given its name, which is what
// a node's removal is compared with. Renewal does not change it. Weft writes it
// in the subject, since NotBefore is backdated; of an outside CA's certificate
// only NotBefore is known.
func Issued(cert *x509.Certificate) time.Time {
	if issued, err := time.Parse(time.RFC3339Nano, cert.Subject.SerialNumber); err == nil {
		return issued
	}
	return cert.NotBefore
}

// RenewalTime returns when a third of a [Renewable] certificate's life has gone.
// The rest is how long an outage of the controllers it can outlast.
func RenewalTime(cert *x509.Certificate) time.Time {
	signed := cert.NotBefore.Add(clockSkew)
	return signed.Add(cert.NotAfter.Sub(signed) / 3)
}

func leafTemplate(id Identity, issued time.Time, lifetime time.Duration) *x509.Certificate {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: id.Name, Organization: []string{id.Fabric}, SerialNumber: issued.UTC().Format(time.RFC3339Nano)},
		URIs:        []*url.URL{id.uri()},
		NotBefore:   time.Now().Add(-clockSkew),
		NotAfter:    time.Now().Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if id.Role == RoleNode || id.Role == RoleController {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	return template
}

// sign returns a new certificate and the intermediates above it, in PEM.
func (a *Authority) sign(template *x509.Certificate, key *ecdsa.PublicKey) ([]byte, error) {
	if end := a.pair.Leaf.NotAfter; template.NotAfter.After(end) {
		template.NotAfter = end
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, key, a.pair.PrivateKey)
	if err != nil {
		return nil, err
	}
	issuers, err := x509.ParseCertificates(slices.Concat(a.pair.Certificate...))
	if err != nil {
		return nil, err
	}
	chain := certificatePEM(der)
	for _, issuer := range issuers {
		if !bytes.Equal(issuer.RawSubject, issuer.RawIssuer) {
			chain = append(chain, certificatePEM(issuer.Raw)...)
		}
	}
	return chain, nil
}

// newKey makes a key and stores it.
func newKey(path string) (*ecdsa.PrivateKey, error) {
	key, text, err := generateKey()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return key, writeFile(path, text, 0o600)
}

// generateKey returns a new key, and the same in PEM.
func generateKey() (*ecdsa.PrivateKey, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

func certificatePEM(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

func writeFile(path string, content []byte, mode fs.FileMode) error {
	return renameio.WriteFile(path, content, mode, renameio.WithStaticPermissions(mode))
}
