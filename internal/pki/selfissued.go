package pki

import (
	"bytes"
	"fmt"
	"time"
)

// SelfIssue returns credentials for id that the CA in dir signs, and that are kept
// only in memory. A handshake gets new ones once a third of their life has gone, or
// the CA has been replaced.
func SelfIssue(dir string, id Identity, lifetime time.Duration) (*Credentials, error) {
	if err := id.check(); err != nil {
		return nil, err
	}
	issuer := &selfIssuer{dir: dir, id: id, lifetime: lifetime}
	if _, err := issuer.read(); err != nil {
		return nil, err
	}
	return follow(dir, issuer.issued, issuer.read), nil
}

type selfIssuer struct {
	dir      string
	id       Identity
	lifetime time.Duration

	issued *material
	signer []byte // the certificate that signed issued, in DER
}

func (s *selfIssuer) read() (files, error) {
	authority, err := LoadAuthority(s.dir, s.id.Fabric)
	if err != nil {
		return files{}, err
	}
	ca := authority.pair.Leaf
	if time.Now().After(ca.NotAfter) {
		return files{}, fmt.Errorf("the CA in %q expired at %s: replace it", s.dir, ca.NotAfter.Format(time.RFC3339))
	}
	if bytes.Equal(s.signer, ca.Raw) && time.Now().Before(RenewalTime(s.issued.cert.Leaf)) {
		return s.issued.files, nil
	}
	issued, err := s.issue(authority)
	if err != nil {
		return files{}, fmt.Errorf("issue a certificate for %s from the CA in %q: %w", s.id, s.dir, err)
	}
	s.issued, s.signer = issued, ca.Raw
	return issued.files, nil
}

func (s *selfIssuer) issue(authority *Authority) (*material, error) {
	key, keyText, err := generateKey()
	if err != nil {
		return nil, err
	}
	chain, err := authority.sign(leafTemplate(s.id, time.Now(), s.lifetime), &key.PublicKey)
	if err != nil {
		return nil, err
	}
	return files{roots: authority.root(), chain: chain, key: keyText}.successor(s.id)
}
