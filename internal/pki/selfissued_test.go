package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func orFail[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// writeIntermediate writes a secret as cert-manager does for a CA that another issues.
func writeIntermediate(t *testing.T, dir string, end time.Time) {
	t.Helper()
	root := orFail(OpenAuthority(t.TempDir(), "outside"))
	key := orFail(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	chain := orFail(root.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "weft"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: end,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, &key.PublicKey))
	keyText := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: orFail(x509.MarshalECPrivateKey(key))})
	for name, content := range map[string][]byte{rootsFile: root.root(), certFile: chain, keyFile: keyText} {
		if err := writeFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

var selfIssuedID = Identity{Fabric: "f", Role: RoleController, Name: "c"}

func TestSelfIssuedCredentialsFollowTheirCA(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var held *Credentials
	for range 2 {
		writeIntermediate(t, dir, time.Now().Add(24*time.Hour))
		if held == nil {
			held = orFail(SelfIssue(dir, selfIssuedID, time.Hour))
		}
		held.Reload()
		for _, file := range []string{rootsFile, certFile} {
			if err := orFail(LoadRoots(filepath.Join(dir, file))).VouchFor(held); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
		before := held.Certificate()
		if held.Reload(); !held.Certificate().Equal(before) {
			t.Error("the certificate was replaced before it was due")
		}
	}
}

func TestSelfIssuedCredentialsAreRenewed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	orFail(OpenAuthority(dir, "f"))
	held := orFail(SelfIssue(dir, selfIssuedID, 6*time.Second))
	first := held.Certificate()
	time.Sleep(time.Until(RenewalTime(first)) + reloadEvery)
	if now := held.Certificate(); !now.NotAfter.After(first.NotAfter) {
		t.Errorf("the certificate still ends at %v", now.NotAfter)
	}
}

func TestAnExpiredCAIssuesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeIntermediate(t, dir, time.Now().Add(-time.Minute))
	if _, err := SelfIssue(dir, selfIssuedID, time.Hour); err == nil || !strings.Contains(err.Error(), "replace it") {
		t.Errorf("got %v", err)
	}
}
