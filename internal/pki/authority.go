package pki

import (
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
	"net/url"
	"os"
	"path/filepath"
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
)

// Authority is a fabric's certificate authority.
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
	certPath, keyPath := filepath.Join(dir, rootsFile), filepath.Join(dir, authorityKeyFile)
	if _, err := os.Stat(certPath); errors.Is(err, fs.ErrNotExist) {
		template := &x509.Certificate{
			Subject:               pkix.Name{CommonName: "Weft CA", Organization: []string{fabric}},
			NotAfter:              time.Now().Add(authorityLifetime),
			KeyUsage:              x509.KeyUsageCertSign,
			IsCA:                  true,
			BasicConstraintsValid: true,
		}
		if err := mint(template, nil, certPath, keyPath); err != nil {
			return nil, fmt.Errorf("create a CA in %q: %w", dir, err)
		}
	}
	pair, err := tls.LoadX509KeyPair(certPath, keyPath)
	if err != nil {
		return nil, fmt.Errorf("open the CA in %q: %w", dir, err)
	}
	return &Authority{fabric: fabric, pair: pair}, nil
}

// Issue writes new credentials into dir, replacing any that are there.
func (a *Authority) Issue(dir string, role Role, name string) error {
	id := Identity{Fabric: a.fabric, Role: role, Name: name}
	if err := id.check(); err != nil {
		return err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: []string{a.fabric}},
		URIs:        []*url.URL{id.uri()},
		NotAfter:    time.Now().Add(leafLifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if role == RoleNode || role == RoleController {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	err := mint(template, &a.pair, filepath.Join(dir, certFile), filepath.Join(dir, keyFile))
	if err == nil {
		err = writePEM(filepath.Join(dir, rootsFile), "CERTIFICATE", a.pair.Leaf.Raw, 0o644)
	}
	if err != nil {
		return fmt.Errorf("issue credentials for %s into %q: %w", id, dir, err)
	}
	return nil
}

// mint makes a key and its certificate, self-signed if issuer is nil. The key
// is stored first, so a certificate on disk never lacks one.
func mint(template *x509.Certificate, issuer *tls.Certificate, certPath, keyPath string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-clockSkew)
	certDER, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(keyPath), 0o700); err != nil {
		return err
	}
	if err := writePEM(keyPath, "PRIVATE KEY", keyDER, 0o600); err != nil {
		return err
	}
	return writePEM(certPath, "CERTIFICATE", certDER, 0o644)
}

func writePEM(path, kind string, der []byte, mode fs.FileMode) error {
	return renameio.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), mode, renameio.WithStaticPermissions(mode))
}
