package pki

import "crypto/x509"

// Root returns the root that vouches for the present certificate, or nil if none does.
func (c *Credentials) Root() *x509.Certificate {
	root, _ := c.current().anchor()
	return root
}
