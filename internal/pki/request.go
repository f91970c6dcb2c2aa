package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Request is a node's proof that it holds a key.
type Request struct {
	key *ecdsa.PublicKey
	// Pin is that of a certificate for the key.
	Pin Pin
}

// NewRequest returns a PKCS #10 request for the key in dir, which it makes first
// if there is none. The key stays the same, so that a new certificate is one
// atomic write, and a join whose answer was lost can be repeated.
func NewRequest(dir string) ([]byte, error) {
	path := filepath.Join(dir, keyFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err = newKey(path); err == nil {
			text, err = os.ReadFile(path)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the node's key: %w", err)
	}
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, fmt.Errorf("%s holds no PEM key: delete %s, and join again", path, dir)
	}
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if err != nil {
		return nil, fmt.Errorf("read %s (delete %s, and join again): %w", path, dir, err)
	}
	return x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
}

// ParseRequest checks a PKCS #10 request. Any names in it are ignored.
func ParseRequest(der []byte) (Request, error) {
	request, err := x509.ParseCertificateRequest(der)
	if err != nil {
		return Request{}, fmt.Errorf("the certificate request is not PKCS #10 in DER: %w", err)
	}
	key, ok := request.PublicKey.(*ecdsa.PublicKey)
	if !ok || key.Curve != elliptic.P256() {
		return Request{}, errors.New("the certificate request has another kind of key: use ECDSA on P-256")
	}
	if err := request.CheckSignature(); err != nil {
		return Request{}, fmt.Errorf("the certificate request is not signed by its key: %w", err)
	}
	return Request{key: key, Pin: sha256.Sum256(request.RawSubjectPublicKeyInfo)}, nil
}

// Install stores the answer to a [NewRequest], if it makes credentials for id.
func Install(dir string, id Identity, chain, roots []byte) error {
	key, err := os.ReadFile(filepath.Join(dir, keyFile))
	if err != nil {
		return err
	}
	if _, err := (files{roots: roots, chain: chain, key: key}).successor(id); err != nil {
		return fmt.Errorf("the controller's certificate for this node will not do (check both clocks): %w", err)
	}
	if err := writeFile(filepath.Join(dir, rootsFile), roots, 0o644); err != nil {
		return err
	}
	return writeFile(filepath.Join(dir, certFile), chain, 0o644)
}
