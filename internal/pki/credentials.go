package pki

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/weftfabric/weft/internal/textfile"
)

// The files of a credentials folder, named as in a Kubernetes TLS secret.
const (
	rootsFile = "ca.crt"
	certFile  = "tls.crt"
	keyFile   = "tls.key"
)

// reloadEvery is how stale the files may be at a handshake.
const reloadEvery = time.Second

// Credentials are one party's certificate and key, and the roots it trusts. They
// follow their folder: a handshake uses what is there, if that is a whole set for
// the same identity, and otherwise the last set that was.
type Credentials struct {
	dir      string
	read     func() (files, error) // called with mu held
	identity Identity
	present  atomic.Pointer[material]
	log      atomic.Pointer[slog.Logger]
	screen   atomic.Pointer[Screen]
	polls    rate.Sometimes

	mu        sync.Mutex // makes reloads come one at a time
	complaint string     // the last failure that was logged
}

// A Screen may refuse a peer whose chain is good. issued is as in [Issued].
type Screen func(peer Identity, issued time.Time) error

// files is the content of a credentials folder.
type files struct{ roots, chain, key []byte }

// material is one version of the files, parsed. It never changes.
type material struct {
	files
	identity Identity
	cert     tls.Certificate
	pool     *x509.CertPool
}

// Load reads ca.crt, tls.crt and tls.key from dir.
func Load(dir string) (*Credentials, error) {
	f, err := readFiles(dir)
	var m *material
	if err == nil {
		m, err = f.parse()
	}
	if err != nil {
		return nil, fmt.Errorf("load credentials from %q (the folder needs %s, %s and %s from one CA): %w", dir, rootsFile, certFile, keyFile, err)
	}
	return follow(dir, m, func() (files, error) { return readFiles(dir) }), nil
}

// follow returns credentials that begin as m, and become what read returns.
func follow(dir string, m *material, read func() (files, error)) *Credentials {
	c := &Credentials{dir: dir, read: read, identity: m.identity, polls: rate.Sometimes{Interval: reloadEvery}}
	c.present.Store(m)
	c.log.Store(slog.Default())
	return c
}

// LoadKeyPair is [tls.LoadX509KeyPair] for files that may have a byte order mark.
func LoadKeyPair(certPath, keyPath string) (tls.Certificate, error) {
	chain, err := textfile.Read(certPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := textfile.Read(keyPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
}

func readFiles(dir string) (f files, err error) {
	if f.chain, err = textfile.Read(filepath.Join(dir, certFile)); err != nil {
		return f, err
	}
	if f.key, err = textfile.Read(filepath.Join(dir, keyFile)); err != nil {
		return f, err
	}
	f.roots, err = textfile.Read(filepath.Join(dir, rootsFile))
	return f, err
}

func (f files) equal(g files) bool {
	return bytes.Equal(f.roots, g.roots) && bytes.Equal(f.chain, g.chain) && bytes.Equal(f.key, g.key)
}

func (f files) parse() (*material, error) {
	cert, err := tls.X509KeyPair(f.chain, f.key)
	if err != nil {
		return nil, err
	}
	m := &material{files: f, cert: cert, pool: x509.NewCertPool()}
	if !m.pool.AppendCertsFromPEM(f.roots) {
		return nil, fmt.Errorf("%s holds no PEM certificate", rootsFile)
	}
	m.identity, err = identityOf(cert.Leaf)
	return m, err
}

// anchor returns the root that vouches for the material's own certificate.
func (m *material) anchor() (*x509.Certificate, error) {
	chain, err := x509.ParseCertificates(slices.Concat(m.cert.Certificate...))
	if err != nil {
		return nil, err
	}
	return verify(chain, m.pool, x509.ExtKeyUsageAny)
}

// successor parses files that are to replace those of id.
func (f files) successor(id Identity) (*material, error) {
	m, err := f.parse()
	if err != nil {
		return nil, err
	}
	if m.identity != id {
		return nil, fmt.Errorf("the certificate is for %s, not %s", m.identity, id)
	}
	if _, err := m.anchor(); err != nil {
		return nil, fmt.Errorf("%s does not vouch for %s: %w", rootsFile, certFile, err)
	}
	return m, nil
}

// Identity returns whom the credentials name.
func (c *Credentials) Identity() Identity { return c.identity }

// Certificate returns the present certificate.
func (c *Credentials) Certificate() *x509.Certificate { return c.current().cert.Leaf }

// Roots returns the present ca.crt.
func (c *Credentials) Roots() []byte { return c.current().roots }

// LogTo says where to report replaced files.
func (c *Credentials) LogTo(log *slog.Logger) { c.log.Store(log) }

// SetScreen adds a check to every later handshake.
func (c *Credentials) SetScreen(screen Screen) { c.screen.Store(&screen) }

func (c *Credentials) current() *material {
	c.polls.Do(c.Reload)
	return c.present.Load()
}

// Reload looks at the folder now.
func (c *Credentials) Reload() {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, err := c.read()
	if err == nil && f.equal(c.present.Load().files) {
		c.complaint = ""
		return
	}
	var m *material
	if err == nil {
		m, err = f.successor(c.identity)
	}
	if err == nil {
		c.present.Store(m)
		c.log.Load().Info("credentials reloaded", "folder", c.dir, "expires", m.cert.Leaf.NotAfter)
	} else if err.Error() != c.complaint {
		c.complaint = err.Error()
		c.log.Load().Warn("keeping the credentials in use, as those on disk will not do", "folder", c.dir, "error", err)
	}
}

// ErrExpired says that a party's own certificate is past its end.
var ErrExpired = errors.New("the certificate expired")

// CheckExpiry fails with [ErrExpired] once no peer would accept the certificate.
func (c *Credentials) CheckExpiry() error {
	if end := c.Certificate().NotAfter; time.Now().After(end) {
		return fmt.Errorf("%w at %s (%s, in %s)", ErrExpired, end.Format(time.RFC3339), c.identity, c.dir)
	}
	return nil
}
