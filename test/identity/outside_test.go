package identity

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weftfabric/weft/internal/fabrictest"
	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
)

// Leaves share a key, as RSA keys are slow to make.
var leafKey = sync.OnceValue(func() *rsa.PrivateKey { return must.Get(rsa.GenerateKey(rand.Reader, 2048)) })

// outsideCA is an RSA authority that owes nothing to Weft's code.
type outsideCA struct {
	cert *x509.Certificate
	key  *rsa.PrivateKey
	// chain is the PEM of the intermediates from this one up.
	chain string
}

func pemOf(cert *x509.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw}))
}

func keyPEM(key *rsa.PrivateKey) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
}

func (ca *outsideCA) sign(template *x509.Certificate, key crypto.PublicKey) *x509.Certificate {
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Minute), time.Now().Add(time.Hour)
	return must.Get(x509.ParseCertificate(must.Get(x509.CreateCertificate(rand.Reader, template, ca.cert, key, ca.key))))
}

// newOutsideCA returns a root if parent is nil.
func newOutsideCA(name string, parent *outsideCA) *outsideCA {
	ca := &outsideCA{
		cert: &x509.Certificate{Subject: pkix.Name{CommonName: name}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign},
		key:  must.Get(rsa.GenerateKey(rand.Reader, 2048)),
	}
	if parent == nil {
		ca.cert = ca.sign(ca.cert, ca.key.Public())
		return ca
	}
	ca.cert = parent.sign(ca.cert, ca.key.Public())
	ca.chain = pemOf(ca.cert) + parent.chain
	return ca
}

// issue writes a credentials folder. The certificate also serves for loopback.
func (ca *outsideCA) issue(l *lab, dir, roleAndName, roots string) {
	cert := ca.sign(&x509.Certificate{
		URIs: []*url.URL{{Scheme: "weft", Host: fabricName, Path: "/" + roleAndName}}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}, leafKey().Public())
	l.write(dir+"/tls.key", keyPEM(leafKey()))
	l.write(dir+"/tls.crt", pemOf(cert)+ca.chain)
	l.write(dir+"/ca.crt", roots)
}

func TestAnOutsideCAWithIntermediatesIsRotatedWithoutARestart(t *testing.T) {
	l := emptyLab(t)
	root := newOutsideCA("root", nil)
	issuer := newOutsideCA("issuer", root)
	signer := newOutsideCA("signer", issuer)
	l.write("ca/ca.crt", signer.chain)
	l.write("ca/ca.key", keyPEM(signer.key))
	issueAll := func(ca *outsideCA, roots string) {
		ca.issue(l, "controller", "controller/c", roots)
		ca.issue(l, "admin", "admin/alice", roots)
		ca.issue(l, "n1-files", "node/n1", roots)
	}
	issueAll(issuer, pemOf(root.cert))
	l.start()
	n1 := l.agent("n1", "--credentials", l.path("n1-files"))
	l.awaitUp("n1")
	l.join("n2", l.token("token"))
	imported := l.connect("n2", "n1")
	must.OK(t, l.renew("n2"))

	// Files that are half replaced, or somebody else's, are not used.
	admin := must.Get(pki.Load(l.path("admin")))
	handshake := func() {
		conn, err := tls.Dial("tcp", l.address, admin.ClientTLS(pki.HasRole(pki.RoleController)))
		must.OK(t, err)
		must.OK(t, conn.Close())
	}
	for why, spoil := range map[string]func(){
		"PEM":                 func() { must.OK(t, os.Truncate(l.path("controller", "tls.crt"), 10)) },
		"not weft://lab/cont": func() { issuer.issue(l, "controller", "node/n9", pemOf(root.cert)) },
	} {
		spoil()
		fabrictest.Eventually(t, "a warning of "+why, func() bool { handshake(); return strings.Contains(l.controller.Stderr.String(), why) })
	}

	// Nobody trusts the old root after this, and n3 has never heard of it.
	next := newOutsideCA("next", nil)
	issueAll(next, pemOf(next.cert))
	next.issue(l, "n3-files", "node/n3", pemOf(next.cert))
	l.agent("n3", "--credentials", l.path("n3-files"))
	l.awaitUp("n3")
	l.connect("n3", "n1")
	contains(t, n1.Stderr.String(), "credentials reloaded")
	must.OK(t, imported.Put(t.Context(), []byte("still"), 0))
}
